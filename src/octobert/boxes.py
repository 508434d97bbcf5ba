"""Boxes as x0, y0, x1, y1. In NumPy, so that reading and scoring files needs no torch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]
Boxes = Sequence[Box]


def pairwise_iou(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """(len(first), len(second)) overlaps."""
    a, b = np.array(first, float)[:, None], np.array(second, float)[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(min=0).prod(axis=-1)
    union = (
        (a[..., 2:] - a[..., :2]).prod(axis=-1) + (b[..., 2:] - b[..., :2]).prod(axis=-1) - shared
    )
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def enclosing(boxes: Boxes) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return min(x0), min(y0), max(x1), max(y1)
