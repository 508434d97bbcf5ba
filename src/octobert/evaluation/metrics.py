"""The metrics of section 2.2, as functions of arrays. Boxes are x0, y0, x1, y1."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from octobert.boxes import Boxes, enclosing, pairwise_iou


def iou_all(gold: Boxes, predicted: Boxes) -> float:
    """Eq. 3: the overlap of the two smallest enclosing boxes. No prediction scores 0."""
    return pairwise_iou([enclosing(gold)], [enclosing(predicted)]).item() if predicted else 0.0


def iou_any(gold: Boxes, predicted: Boxes) -> float:
    """Eq. 2: each gold box's best overlap, averaged."""
    return float(pairwise_iou(gold, predicted).max(axis=1).mean()) if predicted else 0.0


def iou_any_pred(gold: Boxes, predicted: Boxes) -> float:
    """Each *predicted* box's best overlap, averaged: the Any-IoU of the published tables."""
    return iou_any(predicted, gold) if predicted else 0.0


def log_g_ppl(mean_log_ppl: ArrayLike, mean_iou: ArrayLike) -> NDArray[np.float64]:
    """Eq. 4 on a test set's means. Item by item it would be infinite after a single miss."""
    with np.errstate(divide="ignore"):
        return np.asarray(mean_log_ppl, float) - np.log(np.asarray(mean_iou, float))


PROTOCOLS = {"all": iou_all, "any": iou_any, "any_pred": iou_any_pred}
