"""Naming metrics, region by region. `scores` and `gold` are (regions, words)."""

import numpy as np

from octobert.naming.models import Array, top_k


def hits(scores: Array, gold: Array, k: int) -> Array:
    """Whether any gold name is among the k best. Ties count against it."""
    best_gold = np.where(gold, scores, -np.inf).max(axis=1, keepdims=True)
    return ((scores >= best_gold) & ~gold).sum(axis=1) < k


def similarity_among(scores: Array, similarity: Array, k: int) -> Array:
    """The mean similarity of two different words among the k best."""
    best = top_k(scores, k)
    first, second = np.triu_indices(best.shape[1], 1)
    return similarity[best[:, first], best[:, second]].mean(axis=1)


def similarity_to_gold(scores: Array, gold: Array, similarity: Array, k: int) -> Array:
    """The mean similarity of a gold name and one of the k best, which may be that name itself."""
    to_gold = gold @ similarity / gold.sum(axis=1, keepdims=True)
    return np.take_along_axis(to_gold, top_k(scores, k), axis=1).mean(axis=1)
