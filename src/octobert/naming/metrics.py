"""The second paper's metrics. `scores` and `gold` are (regions, words)."""

import numpy as np

from octobert.naming.models import Array, top_k


def gold_rank(scores: Array, gold: Array) -> Array:
    """The rank of each region's best gold name. Ties count against it."""
    best_gold = np.where(gold, scores, -np.inf).max(axis=1, keepdims=True)
    return ((scores >= best_gold) & ~gold).sum(axis=1) + 1


def hits(scores: Array, gold: Array, k: int) -> Array:
    """Whether any gold name is among the k best."""
    return gold_rank(scores, gold) <= k


def similarity_among(scores: Array, similarity: Array, k: int) -> Array:
    """The mean similarity of two different words among the k best."""
    best = top_k(scores, k)
    first, second = np.triu_indices(best.shape[1], 1)
    return similarity[best[:, first], best[:, second]].mean(axis=1)


def similarity_to_gold(scores: Array, gold: Array, similarity: Array, k: int) -> Array:
    """The mean similarity of a gold name and one of the k best, which may be that name itself."""
    to_gold = gold @ similarity / gold.sum(axis=1, keepdims=True)
    return np.take_along_axis(to_gold, top_k(scores, k), axis=1).mean(axis=1)


def similarity_of_errors(scores: Array, gold: Array, similarity: Array, k: int) -> Array:
    """The same for the k best *wrong* words, so that a model gains nothing by being right."""
    k = min(k, int((~gold).sum(axis=1).min()))
    return similarity_to_gold(np.where(gold, -np.inf, scores), gold, similarity, k)
