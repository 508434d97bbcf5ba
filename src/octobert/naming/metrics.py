"""The naming paper's metrics, each with one value for each region.

`scores` and `gold` are (regions, words) arrays, and `gold` is True at a region's correct names.
`similarity` is the (words, words) matrix of cosines between word vectors.
"""

import numpy as np

from octobert.naming.models import Array, top_k


def gold_rank(scores: Array, gold: Array) -> Array:
    """Return the rank, from 1, of each region's highest-scoring gold name.

    A wrong word with an equal score ranks above the gold name. hit@k is the fraction of regions
    whose rank is at most k.
    """
    best_gold = np.where(gold, scores, -np.inf).max(axis=1, keepdims=True)
    return ((scores >= best_gold) & ~gold).sum(axis=1) + 1


def similarity_among(scores: Array, similarity: Array, k: int) -> Array:
    """Return the mean cosine among each region's k best words."""
    best = top_k(scores, k)
    first, second = np.triu_indices(best.shape[1], 1)
    return similarity[best[:, first], best[:, second]].mean(axis=1)


def similarity_to_gold(scores: Array, gold: Array, similarity: Array, k: int) -> Array:
    """Return the mean cosine between each region's k best words and its gold names."""
    to_gold = gold @ similarity / gold.sum(axis=1, keepdims=True)
    return np.take_along_axis(to_gold, top_k(scores, k), axis=1).mean(axis=1)


def similarity_of_errors(scores: Array, gold: Array, similarity: Array, k: int) -> Array:
    """Return the mean cosine between each region's k best wrong words and its gold names."""
    k = min(k, int((~gold).sum(axis=1).min()))
    return similarity_to_gold(np.where(gold, -np.inf, scores), gold, similarity, k)
