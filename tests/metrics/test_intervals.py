"""Intervals cover the truth about 95 times in 100, on simulated studies."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from octobert import Prediction, estimate, score
from octobert.metrics import seed_interval
from octobert.report import as_outcomes

WORDS, TESTS, IMAGES = 30, 12, 120


def simulated(rng, seeds, by_seed, by_word, by_image):
    """A study whose true log PPL is 8 and whose true All-IoU is a half."""
    word = np.tile(np.repeat(np.arange(WORDS), TESTS), seeds)
    image = np.tile(rng.integers(IMAGES, size=WORDS * TESTS), seeds)
    seed = np.repeat(np.arange(seeds), WORDS * TESTS)
    luck = rng.normal(0, by_word, WORDS)[word] + rng.normal(0, by_image, IMAGES)[image]
    luck += rng.normal(0, by_seed, seeds)[seed] + rng.normal(0, 0.5, len(word))
    scores = {"rank": 1, "log_prob": -8 - luck, "iou_all": expit(-luck)}
    return pd.DataFrame({"seed": seed, "word": word, "image": image} | scores)


@pytest.mark.parametrize(
    "study", [(1, 0, 1, 0.1), (1, 0, 0.1, 1), (3, 0.5, 0.1, 0.1), (3, 0.15, 0.7, 0.7)]
)
def test_coverage_whichever_kind_of_luck_is_largest(study):
    rng, truth = (
        np.random.default_rng(0),
        pd.Series({"log_ppl": 8, "log_g_ppl_all": 8 + math.log(2)}),
    )
    tables = [estimate(simulated(rng, *study)).loc[truth.index] for _ in range(100)]
    covered = np.mean([(own["low"] < truth) & (truth < own["high"]) for own in tables], axis=0)
    assert (covered >= 0.9).all()
    # And not by being wide: Student's t on three seeds is itself 2.2 times the normal's.
    spread = np.std([own["value"] for own in tables], axis=0)
    width = np.mean([own["high"] - own["low"] for own in tables], axis=0)
    assert (width < (1.25 if study[0] == 1 else 2.3) * 2 * 1.96 * spread).all()


def test_a_paired_difference_cancels_shared_luck_and_uses_the_shared_seeds():
    first = simulated(np.random.default_rng(0), 3, 1, 1, 1)
    second = first.assign(log_prob=first["log_prob"] - 0.3).query("seed < 2")
    assert estimate(first, second).loc["log_ppl"].tolist() == pytest.approx([-0.3] * 3)


def test_the_values_are_the_scorers():
    gold = [(0, 0, 4, 4)]
    predictions = [
        Prediction(word=f"w{n % 3}", rank=n, log_prob=-n, gold_boxes=gold, boxes=[(0, 0, n, 4)])
        for n in range(1, 8)
    ]
    assert estimate(as_outcomes(predictions))["value"].to_dict() == pytest.approx(
        score(predictions)
    )


def test_weights_give_each_fold_the_same_say():
    rows = {"seed": 0, "word": [*"abcd"], "image": [*"abcd"], "hit": [1, 0, 0, 0]}
    table = pd.DataFrame(rows | {"weight": [3, 1, 1, 1]})
    assert estimate(table, columns=["hit"]).loc["hit", "value"] == pytest.approx(0.5)


def test_an_interval_over_seeds_joins_both_kinds_of_luck():
    half = math.hypot(3, 4.3027 / math.sqrt(3))
    assert seed_interval([4, 5, 6], 3).tolist() == pytest.approx([5, 5 - half, 5 + half], abs=1e-3)
    assert seed_interval([4]).isna().tolist() == [False, True, True]
