"""95% confidence intervals that cover the variation between seeds, test words and test images.

A table of results has a row for each test example and seed, and columns `seed`, `word` and `image`.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from octobert.metrics.scores import item_metrics, with_log_g_ppl

CLUSTERS = ["seed", "word", "image"]


def seed_interval(values: ArrayLike, margin: float = np.nan) -> pd.Series:
    """Average one value for each seed, with a 95% confidence interval.

    Args:
        values: One number for each seed. Missing values are dropped.
        margin: The half-width that is due to the choice of test examples. It is added in quadrature
            to the half-width of Student's t interval over the seeds.

    Returns:
        The mean as `value`, with `low` and `high`. These are NaN with one seed and no margin.
    """
    seeds = pd.Series(values, dtype=float).dropna()
    margins = pd.Series([margin, scipy.stats.t.ppf(0.975, len(seeds) - 1) * seeds.sem()])
    mean, half = seeds.mean(), np.sqrt((margins**2).sum(min_count=1))
    return pd.Series({"value": mean, "low": mean - half, "high": mean + half})


def shared_seeds(*sides: pd.DataFrame) -> list[pd.DataFrame]:
    """Restrict several tables of results to the seeds that all of them have."""
    seeds = set.intersection(*(set(side["seed"]) for side in sides))
    return [side[side["seed"].isin(seeds)] for side in sides]


def estimate(
    outcomes: pd.DataFrame, less: pd.DataFrame | None = None, columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Estimate metrics, or their difference between two models, with 95% confidence intervals.

    Args:
        outcomes: One model's results, with a row for each test example and seed. If it has a column
            `weight`, the means are weighted.
        less: Another model's results, to be subtracted. Only the seeds that both have are used.
        columns: Columns to average, in place of GOVA's metrics.

    Returns:
        A row for each metric, with the columns `value`, `low` and `high`.
    """
    sides = [outcomes] if less is None else shared_seeds(outcomes, less)
    (means, influence), *rest = (_linearised(side, columns) for side in sides)
    for other_means, other in rest:
        shared = means.columns.intersection(other_means.columns)
        means = means[shared] - other_means[shared]
        influence = pd.concat([influence[shared], -other[shared]])

    def variance(*levels: str) -> pd.Series:
        sums = influence.groupby(list(levels), sort=False).sum()
        return (sums**2).sum() * len(sums) / (len(sums) - 1 or np.nan)

    # Two-way clustered variance, by word and by image (Cameron, Gelbach and Miller, 2011).
    words, images = variance("word"), variance("image")
    both = np.fmax(np.fmax(words, images), words + images - variance("word", "image"))
    counts = [influence.index.unique(level).size for level in ("word", "image")]
    margin = scipy.stats.t.ppf(0.975, min((n for n in counts if n > 1), default=1) - 1) * np.sqrt(
        both
    )
    with np.errstate(invalid="ignore"):
        table = pd.DataFrame({name: seed_interval(means[name], margin[name]) for name in means}).T
    if less is None and not columns:
        table = table.clip(lower=0)
        table[~table.index.str.startswith("log")] = table.clip(upper=1)
    return table


def _linearised(
    outcomes: pd.DataFrame, columns: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each seed's metrics, and each row's influence on their mean."""
    outcomes = outcomes.set_index(CLUSTERS)
    items = outcomes[list(columns)].astype(float) if columns else item_metrics(outcomes)
    weight = outcomes["weight"] if "weight" in outcomes else pd.Series(1.0, outcomes.index)
    weight = weight / weight.groupby("seed").transform("sum").to_numpy()
    means = items.mul(weight.to_numpy(), axis=0).groupby("seed").sum(min_count=1)
    centred = items - means.loc[items.index.get_level_values("seed")].to_numpy()
    influence = centred.mul(weight.to_numpy() / len(means), axis=0)
    means = with_log_g_ppl(means)
    for name in means.columns.difference(items.columns):  # the delta method, for log PPL − ln IoU
        iou = name.replace("log_g_ppl", "iou")
        influence[name] = influence["log_ppl"] - influence[iou] / means[iou].mean()
    return means, influence
