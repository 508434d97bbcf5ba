"""Two rules for choosing a word's boxes by non-maximum suppression: `suppressed` and `merged`.

A small model has several queries on one object, and the paper's rule returns them all.
docs/departures.md says how the thresholds were chosen.
"""

import torch
from torch import Tensor
from torchvision.ops import box_iou, nms

from octobert.core.settings import BoxRule
from octobert.model.base import as_corners
from octobert.model.heads import Output

MIN_SCORE = 0.05
MIN_OF_BEST = 0.8  # a box must score at least this fraction of the top score
MAX_OVERLAP = 0.5  # the IoU threshold of `suppressed`
MERGE_OVERLAP = 0.3  # the IoU threshold of `merged`


def box_scores(output: Output, row: int, masked: Tensor) -> Tensor:
    """Score each query: its probability of being an object, times its probability on the word.

    A query spreads its probability over all of its phrase's tokens, so the second factor is taken
    relative to the query's most probable token.
    """
    on_tokens = output.token_log_probs[-1, row]
    on_word = on_tokens[:, masked].amax(dim=-1) - on_tokens.amax(dim=-1)
    return (1 - output.no_object_log_probs[-1, row].exp()) * on_word.exp()


def best_queries(output: Output, row: int, masked: Tensor, rule: BoxRule) -> Tensor:
    """Apply non-maximum suppression, and keep the queries that score nearly as well as the best.

    `merged` has no minimum score, so it always returns a query.
    """
    if rule == "suppressed":
        min_score, max_overlap = MIN_SCORE, MAX_OVERLAP
    else:
        min_score, max_overlap = 0.0, MERGE_OVERLAP
    scores = box_scores(output, row, masked)
    corners = torch.tensor(as_corners(output.boxes[-1, row])).to(scores)
    kept = nms(corners, scores, max_overlap)
    return kept[scores[kept] >= max(min_score, MIN_OF_BEST * float(scores.max()))]


def merge_boxes(output: Output, row: int, masked: Tensor, chosen: Tensor) -> Tensor:
    """Average each chosen box with the boxes that overlap it, weighted by their squared scores."""
    boxes = output.boxes[-1, row]
    corners = torch.tensor(as_corners(boxes), device=boxes.device)
    overlaps = box_iou(corners[chosen], corners) >= MERGE_OVERLAP
    weights = overlaps * box_scores(output, row, masked).square().clamp(min=1e-30)
    return weights @ boxes / weights.sum(dim=1, keepdim=True)
