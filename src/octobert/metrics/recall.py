"""Recall@K, the usual metric of phrase grounding. Nothing here needs torch."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from octobert.core.errors import InputError
from octobert.core.storage import write_text
from octobert.data.records import Cloze, enclosing, pairwise_iou
from octobert.metrics.predictions import Prediction
from octobert.metrics.scores import resample

Protocol = Literal["any", "merged"]
RECALL_AT = (1, 5, 10)
RANKED_BOXES = max(RECALL_AT)
MIN_IOU = 0.5


def is_recalled(prediction: Prediction, k: int, protocol: Protocol) -> bool:
    """Say whether one of a phrase's first `k` boxes has an IoU of at least 0.5 with its target."""
    gold = prediction.gold_boxes if protocol == "any" else [enclosing(prediction.gold_boxes)]
    if not prediction.boxes:
        return False
    return bool(pairwise_iou(prediction.boxes[:k], gold).max() >= MIN_IOU)


def recall_intervals(predictions: Sequence[Prediction], protocol: Protocol = "any") -> pd.DataFrame:
    """Compute Recall@1, Recall@5 and Recall@10 of phrase grounding.

    Args:
        predictions: One for each phrase, with its `boxes` ranked from best to worst.
        protocol: What counts as the target of a phrase that has several gold boxes. With `any`,
            each of them does. With `merged`, only the smallest box that encloses them all does.

    Returns:
        A row for each metric. Its columns are the `value`, as a fraction, and the `low` and `high`
        ends of a 95% confidence interval that resamples images. One image gives no interval.
    """
    if protocol not in ("any", "merged"):
        raise InputError(f"There is no protocol {protocol!r}. Choose `any` or `merged`.")
    hits = pd.DataFrame(
        {f"recall@{k}": [is_recalled(p, k, protocol) for p in predictions] for k in RECALL_AT},
        index=[prediction.image for prediction in predictions],
    )
    images = hits.groupby(level=0)
    low, high = np.nan, np.nan
    if len(images) > 1:
        sums, sizes = images.sum().to_numpy(), images.size().to_numpy()
        draws = resample(lambda drawn: sums[drawn].sum(axis=0) / sizes[drawn].sum(), len(sizes))
        low, high = np.quantile(draws, [0.025, 0.975], axis=-1)
    return pd.DataFrame({"value": hits.mean(), "low": low, "high": high})


def write_rankings(phrases: Sequence[Cloze], predictions: Sequence[Prediction], path: Path) -> None:
    """Write a line of JSON for each phrase, with its gold boxes and its ranked boxes in pixels."""
    lines = (
        {
            "image": prediction.image,
            "caption": phrase.caption.text,
            "span": [phrase.start, phrase.end],
            "phrase": phrase.word,
            "gold_boxes": prediction.gold_boxes,
            "boxes": prediction.boxes,
        }
        for phrase, prediction in zip(phrases, predictions, strict=True)
    )
    write_text(path, "".join(f"{json.dumps(line)}\n" for line in lines))
