from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from conftest import fresh_model

from octobert import FewShotLearner, Lesson, TrainingError, first_pairs, score, teach
from octobert.experiments import few_shot_controls, few_shot_search, multi_class_learning
from octobert.experiments.few_shot_search import Hyperparameters
from octobert.model.files import saved_weights
from octobert.pipeline.measurement import Measurement
from octobert.training import Trainer


def taught(study, model, shots, steps=3, rate=3e-3):
    lesson = Lesson(first_pairs(shots, study.gova.unseen, 4), steps, rate, 0.4)
    return teach(model, lesson, study.profile, study.features)


def test_few_shot_training_reads_no_box_and_no_span(either_study, monkeypatch):
    """Shots that have no annotations at all, where reading one would raise, teach the same."""
    model, shots = fresh_model(either_study), either_study.gova.shots
    bare = [
        SimpleNamespace(
            word=s.word, picture=s.picture, caption=SimpleNamespace(text=s.caption.text)
        )
        for s in shots
    ]
    batches, accumulate = [], Trainer.accumulate

    def watched(learner, own, *rest):
        batches.extend(own)
        return accumulate(learner, own, *rest)

    monkeypatch.setattr(Trainer, "accumulate", watched)
    ours, theirs = (saved_weights(taught(either_study, model, own)) for own in (shots, bare))
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    assert len(batches) == 6
    assert not any(batch.boxes.numel() or batch.box_tokens.numel() for batch in batches)


def test_a_lesson_teaches_a_copy_and_leaves_the_model_alone(smoke):
    model = fresh_model(smoke)
    before = {name: tensor.clone() for name, tensor in saved_weights(model).items()}
    after = taught(smoke, model, smoke.gova.shots, steps=30)
    torch.testing.assert_close(saved_weights(model), before, atol=0, rtol=0)
    old, new = (score(smoke.test(m, smoke.gova.unseen_tests))["log_ppl"] for m in (model, after))
    assert new < old - 0.5


def test_a_lesson_that_diverges_says_so(smoke):
    with pytest.raises(TrainingError, match="few_shot.rates"):
        taught(smoke, fresh_model(smoke), smoke.gova.shots, rate=1e30)


def test_more_shots_extend_fewer(smoke):
    word = smoke.gova.unseen[0]
    two, four = (first_pairs(smoke.gova.shots, [word], count) for count in (2, 4))
    assert four[:2] == two and len({pair.picture for pair in four}) == 4
    assert all(word in pair.text.split() for pair in four)


def test_a_lesson_is_taken_once_until_it_or_the_tests_change(new_study, monkeypatch):
    study, lessons = new_study({"training.steps": 2}), []
    monkeypatch.setattr(
        "octobert.pipeline.few_shot_learner.teach",
        lambda model, lesson, *_: lessons.append(lesson) or model,
    )
    tests = study.gova.unseen_tests
    lesson = Lesson(first_pairs(study.gova.shots, study.gova.unseen, 2), 2, 1e-3, 0.4)
    first = FewShotLearner(study, "octobert").after(lesson, tests)
    assert FewShotLearner(study, "octobert").after(lesson, tests) == first and len(lessons) == 1
    own = FewShotLearner(study, "octobert")
    for change in ({"rate": 0.1}, {"mask_rate": 0.1}, {"steps": 3}, {"pairs": lesson.pairs[1:]}):
        own.after(lesson._replace(**change), tests)
    own.after(lesson, [replace(tests[0], boxes=((0, 0, 1, 1),)), *tests[1:]])
    assert len(lessons) == 6


def test_a_model_chooses_once_for_all_seeds_on_a_lesson_of_the_real_size(new_study, monkeypatch):
    study = new_study({"seeds": [0, 1, 2], "few_shot.rates": [0.1, 0.2, 0.3]})
    taught = []
    losses = {0.1: [1, 5, 5], 0.2: [2, 2, 2], 0.3: [3, 0, 0]}  # by seed

    def run_trial(seeded, groups, choice):
        taught.extend(groups)
        return {"tuning": losses[choice.rate][seeded.profile.seed], "seen": 1.0}

    monkeypatch.setattr(few_shot_search, "FewShotLearner", lambda seeded, _: seeded)
    monkeypatch.setattr(few_shot_search, "_run_trial", run_trial)
    trials = few_shot_search.search_learning_rates.function(study, "octobert")
    assert trials.groupby("trial_seed")["rate"].apply(set).tolist()[1:] == [{0.1, 0.2}] * 2
    assert few_shot_search.best_hyperparameters(trials).rate == 0.2
    assert {len(words) for words in taught} == {len(study.gova.unseen)}
    assert {*study.gova.tuning} < {*taught[0]}


def test_each_seed_draws_other_shots(smoke):
    first, second = (
        few_shot_search.lesson_for(
            study, smoke.gova.unseen[:1], 2, Hyperparameters(1, 1e-3, 0.4)
        ).pairs
        for study in (smoke, smoke.changed({"seed": 1}))
    )
    assert len({pair.picture for pair in first + second}) == 4


def test_more_seeds_renew_the_lessons_that_they_tune_within_the_same_study(smoke):
    for experiment in (multi_class_learning, few_shot_controls):
        few, more = (
            Measurement(smoke.changed({"seeds": seeds}), experiment, "octobert", 0)
            for seeds in ([0], [0, 1])
        )
        assert few.settings_hash == more.settings_hash and str(few.key) != str(more.key)
