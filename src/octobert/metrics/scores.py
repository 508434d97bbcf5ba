"""The metrics of the paper's section 2.2: for each test example, overall, and for each word."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike, NDArray

from octobert.data.records import Boxes, enclosing, pairwise_iou
from octobert.metrics.predictions import Prediction


def iou_all(gold: Boxes, predicted: Boxes) -> float:
    """Eq. 3: the IoU of the box around all gold boxes with the box around all predicted ones."""
    return pairwise_iou([enclosing(gold)], [enclosing(predicted)]).item() if predicted else 0.0


def iou_any(gold: Boxes, predicted: Boxes) -> float:
    """Eq. 2: each gold box's best IoU, averaged. As in Eq. 3, predicting no box scores 0."""
    return float(pairwise_iou(gold, predicted).max(axis=1).mean()) if predicted else 0.0


def iou_any_pred(gold: Boxes, predicted: Boxes) -> float:
    """Average each *predicted* box's best IoU. This is the published tables' Any-IoU."""
    return iou_any(predicted, gold) if predicted else 0.0


def log_g_ppl(mean_log_ppl: ArrayLike, mean_iou: ArrayLike) -> NDArray[np.float64]:
    """Eq. 4, on a test set's means. Averaged over examples, one IoU of 0 would make it infinite."""
    with np.errstate(divide="ignore"):
        return np.asarray(mean_log_ppl, float) - np.log(np.asarray(mean_iou, float))


PROTOCOLS = {"all": iou_all, "any": iou_any, "any_pred": iou_any_pred}


TOP_K = (1, 5, 10)
HIT_IOU = 0.5


def item_outcomes(predictions: Sequence[Prediction]) -> pd.DataFrame:
    """Tabulate each example's `rank`, `log_prob` and IoUs, as far as the model predicts them."""
    rows = []
    for p in predictions:
        row = {} if p.rank is None else {"rank": p.rank, "log_prob": p.log_prob}
        if p.boxes is not None:
            row |= {f"iou_{name}": iou(p.gold_boxes, p.boxes) for name, iou in PROTOCOLS.items()}
        rows.append(row)
    return pd.DataFrame(rows)


def item_metrics(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Turn per-example results into the columns whose means are the metrics."""
    given, columns, hits = outcomes.dropna(axis=1, how="all"), {}, {}
    if "rank" in given:
        hits = {f"hr@{k}": given["rank"] <= k for k in TOP_K}
        columns = {**hits, "log_ppl": -given["log_prob"]}
    for protocol in PROTOCOLS:
        if (iou := given.get(f"iou_{protocol}")) is not None:
            columns |= {f"iou_{protocol}": iou, f"acc_{protocol}": iou > HIT_IOU}
            columns |= {f"g_{k}_{protocol}": hit & (iou > HIT_IOU) for k, hit in hits.items()}
    return pd.DataFrame(columns, outcomes.index, dtype=float)


def item_scores(predictions: Sequence[Prediction]) -> pd.DataFrame:
    """Score each example, indexed by word and image. All metrics but log G-PPL are column means."""
    index = [(p.word, p.image or f"item {n}") for n, p in enumerate(predictions)]
    items = item_metrics(item_outcomes(predictions))
    return items.set_axis(pd.MultiIndex.from_tuples(index, names=["word", "image"]))


def with_log_g_ppl(means: pd.DataFrame) -> pd.DataFrame:
    """Add log G-PPL for each protocol for which `means` has both an IoU and log PPL."""
    grounded = {
        f"log_g_ppl_{protocol}": log_g_ppl(means["log_ppl"], means[f"iou_{protocol}"])
        for protocol in PROTOCOLS
        if {"log_ppl", f"iou_{protocol}"} <= set(means)
    }
    return means.assign(**grounded)


def score(predictions: Sequence[Prediction]) -> dict[str, float]:
    """Compute every metric that the predictions allow.

    Args:
        predictions: One for each test example.

    Returns:
        The metrics by name, such as `hr@1`, `iou_all` and `log_g_ppl_all`. Hit rates, accuracies
        and IoUs are fractions.
    """
    return _overall(item_scores(predictions)).to_dict()


def score_words(predictions: Sequence[Prediction]) -> pd.DataFrame:
    """Compute the metrics of each word.

    Args:
        predictions: One for each test example.

    Returns:
        A row for each word, with its number of test examples `n` and then every metric.
    """
    words = item_scores(predictions).groupby("word")
    return pd.concat([words.size().rename("n"), with_log_g_ppl(words.mean())], axis=1)


def score_intervals(predictions: Sequence[Prediction], resamples: int = 1000) -> pd.DataFrame:
    """Compute every metric with a 95% bootstrap confidence interval.

    Test examples on one image are not independent, so whole images are resampled.

    Args:
        predictions: One for each test example. With a single image there is no interval.
        resamples: The number of bootstrap samples.

    Returns:
        A row for each metric, with the columns `value`, `low` and `high`.
    """
    items = item_scores(predictions)
    return _with_interval(_overall(items), _resampled(items, resamples))


def score_differences(
    first: Sequence[Prediction], second: Sequence[Prediction], resamples: int = 1000
) -> pd.DataFrame:
    """Compare two models with a paired bootstrap, which resamples the same images for both.

    Args:
        first: One model's predictions.
        second: Another model's predictions for the same test examples, in the same order.
        resamples: The number of bootstrap samples.

    Returns:
        A row for each metric, with the `value`, `low` and `high` of first minus second.
    """
    ours, theirs = item_scores(first), item_scores(second)
    if not ours.index.equals(theirs.index):
        raise ValueError("A paired comparison needs predictions for the same tests")
    shared = ours.columns.intersection(theirs.columns)
    ours, theirs = ours[shared], theirs[shared]
    draws = _resampled(ours, resamples) - _resampled(theirs, resamples)
    return _with_interval(_overall(ours) - _overall(theirs), draws)


def _overall(items: pd.DataFrame) -> pd.Series:
    return with_log_g_ppl(items.mean().to_frame().T).iloc[0]


def _resampled(items: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """Compute every metric on each resample. The draws depend on the set of images alone."""
    images = items.groupby("image")
    if len(images) < 2:
        return with_log_g_ppl(items.iloc[:0])
    sums, sizes = images.sum().to_numpy(), images.size().to_numpy()
    means = resample(
        lambda drawn: sums[drawn].sum(axis=0) / sizes[drawn].sum(), len(sizes), resamples
    )
    return with_log_g_ppl(pd.DataFrame(means.T, columns=items.columns))


def resample(statistic: Callable[[Any], Any], units: int, resamples: int = 1000) -> NDArray[Any]:
    """Bootstrap a statistic of the drawn indices of some units. The last axis holds the draws."""
    options = {"n_resamples": resamples, "batch": 20, "method": "percentile", "rng": 0}
    return scipy.stats.bootstrap((np.arange(units),), statistic, **options).bootstrap_distribution


def _with_interval(values: pd.Series, draws: pd.DataFrame) -> pd.DataFrame:
    # "nearest" does not interpolate, which an infinite log G-PPL would turn into NaN.
    low, high = (draws.quantile(end, interpolation="nearest") for end in (0.025, 0.975))
    return pd.DataFrame({"value": values, "low": low, "high": high})
