from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from conftest import fresh_model

from octobert import FewShotLearner, Lesson, TrainingError, first_pairs, score, teach
from octobert.model import saved_weights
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
        "octobert.pipeline.learner.teach", lambda model, lesson, *_: lessons.append(lesson) or model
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
