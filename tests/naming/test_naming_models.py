"""The naming estimators against scikit-learn word by word, and the metrics against sums by hand."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

from octobert.naming import (
    Combination,
    Projection,
    SimWap,
    Transfer,
    Wac,
    gold_rank,
    similarity_among,
    similarity_of_errors,
    similarity_to_gold,
)
from octobert.naming.models import MostFrequent, Namer

rng = np.random.default_rng(0)
X = rng.random((150, 12)) + rng.random((150, 1))  # positive and correlated, as real features are
NOISY = X @ rng.normal(size=(12, 6)) + rng.normal(size=(150, 6))
Y = np.argsort(np.argsort(-(NOISY - NOISY.mean(axis=0)))) == 0
Y[:20, 1] = True  # some regions have two names
Y = np.hstack([Y, np.zeros((150, 1), bool)])  # and the last word has no region
VECTORS = normalize(rng.normal(size=(7, 5)))


class Fixed(Namer):
    def __init__(self, scores):
        self.scores = scores

    def fit(self, X, Y):
        return self

    def decision_function(self, X):
        return np.array([self.scores])


@pytest.mark.parametrize("C", [0.3, 1, 10])
def test_wac_agrees_with_one_logistic_regression_for_each_word(C):
    wac = Wac(C, tol=1e-5).fit(X, Y)
    quick = Wac(C).fit(X.astype(np.float32), Y).decision_function(X)
    for word in range(6):
        alone = LogisticRegression(
            C=C, l1_ratio=1, solver="saga", tol=1e-9, max_iter=100_000, random_state=0
        ).fit(X - X.mean(axis=0), Y[:, word])
        probs = alone.predict_proba(X - X.mean(axis=0))[:, 1]
        assert wac.coef_[word] == pytest.approx(alone.coef_[0], abs=1e-3)
        assert ((wac.coef_[word] == 0) == (alone.coef_[0] == 0)).all()
        assert wac.decision_function(X)[:, word] == pytest.approx(probs, abs=1e-3)
        assert quick[:, word] == pytest.approx(probs, abs=0.02)
    assert not wac.decision_function(X)[:, 6].any()


def test_wac_says_when_it_stops_early():
    with pytest.warns(ConvergenceWarning):
        Wac(tol=1e-9, max_iter=40).fit(X, Y)


@pytest.mark.parametrize("standardise", [False, True])
def test_sim_wap_agrees_with_one_ridge_for_each_word(standardise):
    scores = SimWap(VECTORS, standardise=standardise).fit(X, Y).decision_function(X)
    for word in range(7):
        target = np.array([max(VECTORS[word] @ v for v in VECTORS[names]) for names in Y])
        if standardise:
            target = (target - target.mean()) / target.std()
        assert scores[:, word] == pytest.approx(Ridge(0.5).fit(X, target).predict(X))


def test_transfer_agrees_with_one_ridge_for_each_dimension():
    pairs = [(x, VECTORS[w]) for x, names in zip(X, Y, strict=True) for w in range(7) if names[w]]
    inputs, targets = map(np.array, zip(*pairs, strict=True))
    mapped = np.transpose([Ridge(0.5).fit(inputs, column).predict(X) for column in targets.T])
    scores = clone(Transfer(VECTORS)).fit(X, Y).decision_function(X)
    assert scores == pytest.approx(normalize(mapped) @ VECTORS.T)


def test_projection_can_land_on_a_word_with_no_classifier():
    vectors = np.array([[1, 0], [0, 1], [0.8, 0.6], [-1, 0]])
    projection = Projection(Fixed([0.4, 0.3, 0, 0.2]), vectors, top=2).fit(X, Y)
    assert projection.decision_function(X)[0] == pytest.approx([0.8, 0.6, 1, -0.8])


def test_a_combination_adds_each_models_shares():
    voters = [Fixed([3.0, 1, 0.5]), Fixed([0.1, 0.2, 0.6])]
    vote = Combination(voters, top=2).fit(X, Y)
    assert vote.decision_function(X)[0] == pytest.approx([0.75, 0.5, 0.75])


def test_a_frozen_model_is_not_fitted_again():
    frozen = FrozenEstimator(MostFrequent().fit(X[:3], np.array([[0, 1], [0, 1], [1, 0]], bool)))
    vote = Combination([frozen]).fit(X, Y)
    assert vote.score(X[:2], np.array([[0, 1], [1, 0]], bool)) == 0.5


def test_metrics_by_hand():
    scores = np.array([[0.9, 0.5, 0.1], [0.2, 0.2, 0.2], [0.1, 0.8, 0.9]])
    gold = np.array([[0, 1, 0], [1, 0, 0], [0, 1, 1]], bool)
    assert gold_rank(scores, gold).tolist() == [2, 3, 1]
    similarity = np.array([[1, 0.6, 0.2], [0.6, 1, 0.4], [0.2, 0.4, 1]])
    assert similarity_among(scores, similarity, 2) == pytest.approx([0.6, 0.6, 0.4])
    assert similarity_among(scores, similarity, 5) == pytest.approx([0.4] * 3)
    assert similarity_to_gold(scores, gold, similarity, 2) == pytest.approx([0.8, 0.8, 0.7])


def test_errors_leave_the_gold_name_out():
    similarity = np.array([[1, 0.6, 0.2], [0.6, 1, 0.4], [0.2, 0.4, 1]])
    scores, gold = np.array([[0.9, 0.1, 0.5]]), np.array([[True, False, False]])
    assert similarity_to_gold(scores, gold, similarity, 1) == pytest.approx([1])
    assert similarity_of_errors(scores, gold, similarity, 1) == pytest.approx([0.2])
