"""The experiment on finding taught words, against the public `learn` and `ground`."""

import pytest

from octobert import load_model
from octobert.checkpoints.loading import SHIPPED, weights_hash
from octobert.comprehension import CachedPredictor, ComprehensionTest, forced_choice
from octobert.core.storage import RECORDED
from octobert.inference.answers import Answer
from octobert.learn import learn
from octobert.metrics.outcomes import origin_of, outcome_file
from octobert.predict import ground


def answer(*scores):
    return Answer([], [], None, "", list(scores))


def test_a_tie_is_a_guess_and_no_box_scores_nothing():
    assert forced_choice(answer(0.1, 0.6), [answer(0.5), answer()]) == 1
    assert forced_choice(answer(0.5), [answer(0.6), answer()]) == 0
    assert forced_choice(answer(), [answer(), answer(), answer()]) == 0.25


def test_the_experiment_teaches_and_asks_as_learn_and_ground_do(new_study, monkeypatch):
    monkeypatch.setattr("octobert.comprehension.TRIALS_PER_WORD", 1)
    monkeypatch.setattr("octobert.comprehension.MOST_SHOTS", 2)
    monkeypatch.setattr("octobert.inference.predictor.MIN_TAUGHT_PRESENCE", 0)
    study, model = new_study({"gova.unseen": {"count": 6, "pool": 12}}), load_model()
    experiment = ComprehensionTest(study, model)
    _, test, other_pictures, other_nouns = experiment.trials[0]
    assert test.picture not in other_pictures and test.word not in other_nouns

    name, shots = experiment.names[test.word], experiment.shots[test.word]
    taught = learn(model, name, [(s.picture.path, s.filled(name).caption.text) for s in shots])
    (public,) = ground(taught, test.picture.path, f"a {name}", [f"a {name}"])
    predictor = CachedPredictor(experiment.teach(experiment.shots, 2), experiment.cache)
    assert predictor.find(test.picture, name).scores == pytest.approx(public.scores, abs=0.01)

    control = experiment.mismatched_shots()[test.word]
    assert [shot.prompt for shot in control] == [shot.prompt for shot in shots]
    assert {shot.picture for shot in control} != {shot.picture for shot in shots}


def test_the_precomputed_results_are_those_of_the_shipped_model():
    origin = origin_of(outcome_file(RECORDED, "comprehension", "shipped", 0))
    assert origin.weights == weights_hash(SHIPPED)
