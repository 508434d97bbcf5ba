"""The paper's naming models (section 4), as estimators in scikit-learn's style.

`X` is (regions, features). `Y` is (regions, words), True where the word names the region. A word
whose column is all False is a zero-shot name. `vectors` is (words, dimensions), with each word's
vector in its row.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize, scale

from octobert.naming.lasso import fit_logistic_lasso

Array = NDArray[Any]


def top_k(scores: Array, k: int) -> Array:
    """Return the (regions, k) indices of each region's highest-scoring words, best first."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :k]


def top_shares(scores: Array, k: int) -> Array:
    """Keep each region's k best scores, scaled to sum to 1. Other and negative scores become 0."""
    best, kept = top_k(scores, k), np.zeros_like(scores)
    np.put_along_axis(kept, best, np.take_along_axis(scores, best, axis=1).clip(min=0), axis=1)
    return normalize(kept, "l1")


class Namer(BaseEstimator):
    """The base class of the naming models. A subclass defines `fit` and `decision_function`."""

    def decision_function(self, X: Array) -> Array:
        """Return (regions, words) scores of how well each word would name each region."""
        raise NotImplementedError

    def predict(self, X: Array) -> Array:
        """Return the index of each region's best word."""
        return self.decision_function(X).argmax(axis=1)

    def score(self, X: Array, Y: Array) -> float:
        """Return hit@1, the fraction of regions whose best word is one of their names."""
        return float(Y[np.arange(len(Y)), self.predict(X)].mean())


class Transfer(Namer):
    """TRANSFER: a ridge regression from a region's features to the vector of its name.

    A word's score is the cosine between its vector and the predicted vector.

    Args:
        vectors: The (words, dimensions) word vectors.
        alpha: The strength of the ridge penalty.
    """

    def __init__(self, vectors: Array, alpha: float = 0.5) -> None:
        self.vectors, self.alpha = vectors, alpha

    def fit(self, X: Array, Y: Array) -> Self:
        regions, words = Y.nonzero()  # a region with two names is two examples
        self.ridge_ = Ridge(self.alpha).fit(X[regions].astype(float), self.vectors[words])
        return self

    def decision_function(self, X: Array) -> Array:
        return cosine_similarity(self.ridge_.predict(X), self.vectors)


class Wac(Namer):
    """WAC, or words as classifiers: one logistic regression with an L1 penalty for each word.

    A word's classifier separates the regions that have this name from all other regions.

    Args:
        C: The inverse strength of the penalty, as in scikit-learn's `LogisticRegression`.
        tol: A classifier has converged once no subgradient exceeds `tol / C`.
        max_iter: The largest number of optimisation steps.
    """

    def __init__(self, C: float = 1.0, tol: float = 0.1, max_iter: int = 4000) -> None:
        self.C, self.tol, self.max_iter = C, tol, max_iter

    def fit(self, X: Array, Y: Array) -> Self:
        mixed = Y.any(axis=0) & ~Y.all(axis=0)
        features = torch.tensor(X, dtype=torch.float64 if X.dtype == float else torch.float32)
        labels = torch.from_numpy(np.ascontiguousarray(Y[:, mixed].T)).to(features.dtype)
        weights, intercepts = fit_logistic_lasso(
            features, labels, 1 / self.C, self.tol, self.max_iter
        )
        self.coef_ = np.zeros((Y.shape[1], X.shape[1]))
        self.intercept_ = np.where(Y.any(axis=0), np.inf, -np.inf)  # if it has one class
        self.coef_[mixed], self.intercept_[mixed] = weights.numpy(), intercepts.numpy()
        return self

    def decision_function(self, X: Array) -> Array:
        """Return each classifier's probability. A region's probabilities need not sum to 1."""
        return expit(X @ self.coef_.T + self.intercept_)


class SimWap(Namer):
    """SIM-WAP: for each word, a ridge regression that predicts its cosine with the region's name.

    If a region has several names, the target is the highest of those cosines.

    Args:
        vectors: The (words, dimensions) word vectors.
        alpha: The strength of the ridge penalty.
        standardise: Scale each word's targets to mean 0 and variance 1. The authors' code does this
            for zero-shot naming, although their paper does not mention it.
    """

    def __init__(self, vectors: Array, alpha: float = 0.5, standardise: bool = False) -> None:
        self.vectors, self.alpha, self.standardise = vectors, alpha, standardise

    def fit(self, X: Array, Y: Array) -> Self:
        similarity = cosine_similarity(self.vectors.astype(float))
        targets = np.stack([similarity[names].max(axis=0) for names in Y.astype(bool)])
        targets = scale(targets) if self.standardise else targets
        self.ridge_ = Ridge(self.alpha).fit(X.astype(float), targets)
        return self

    def decision_function(self, X: Array) -> Array:
        return self.ridge_.predict(X)


class Projection(Namer):
    """Project a model's best words into the space of word vectors (section 4.2).

    The vectors of the best words are averaged, weighted by their scores. Every word is then scored
    by its cosine with that average, which lets WAC predict a zero-shot name.

    Args:
        estimator: The naming model. `fit` fits a copy of it. To reuse a model that is already
            fitted, wrap it in scikit-learn's `FrozenEstimator`.
        vectors: The (words, dimensions) word vectors.
        top: The number of best words to average.
    """

    def __init__(self, estimator: Any, vectors: Array, top: int = 5) -> None:
        self.estimator, self.vectors, self.top = estimator, vectors, top

    def fit(self, X: Array, Y: Array) -> Self:
        self.estimator_ = clone(self.estimator).fit(X, Y)
        return self

    def decision_function(self, X: Array) -> Array:
        shares = top_shares(self.estimator_.decision_function(X), self.top)
        return cosine_similarity(shares @ self.vectors, self.vectors)


class Combination(Namer):
    """Combine several naming models by adding their normalised scores (section 5.2).

    Args:
        estimators: The naming models. `fit` fits a copy of each.
        top: Each model contributes the scores of this many best words, scaled to sum to 1.
    """

    def __init__(self, estimators: Sequence[Any], top: int = 10) -> None:
        self.estimators, self.top = estimators, top

    def fit(self, X: Array, Y: Array) -> Self:
        self.estimators_ = [clone(estimator).fit(X, Y) for estimator in self.estimators]
        return self

    def decision_function(self, X: Array) -> Array:
        return np.sum([top_shares(e.decision_function(X), self.top) for e in self.estimators_], 0)


class MostFrequent(Namer):
    """A control that ignores the region, and ranks the names by their frequency in training."""

    def fit(self, X: Array, Y: Array) -> Self:
        self.shares_ = Y.mean(axis=0)
        return self

    def decision_function(self, X: Array) -> Array:
        return np.tile(self.shares_, (len(X), 1))
