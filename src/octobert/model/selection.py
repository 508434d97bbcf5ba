"""Choosing, among all the queries' boxes, those that answer for a word."""

import torch
from torch import Tensor
from torchvision.ops import box_iou, nms

from octobert.core.settings import BoxRule
from octobert.data.records import Box
from octobert.model.base import as_corners
from octobert.model.heads import Output

MAX_NO_OBJECT = 0.3
MIN_ON_MASK = 0.1
MIN_SCORE, MIN_OF_BEST, MAX_OVERLAP = 0.05, 0.8, 0.5  # docs/departures.md says how they were chosen
MERGE_OVERLAP = 0.3


def box_scores(output: Output, row: int, masked: Tensor) -> Tensor:
    """Score each query: how surely it is an object, times how much it points at a mask.

    A query shares its probability among its phrase's tokens, so the likeliest token counts as 1.
    """
    on_tokens = output.token_log_probs[-1, row]
    pointing = on_tokens[:, masked].amax(dim=-1) - on_tokens.amax(dim=-1)
    return (1 - output.no_object_log_probs[-1, row].exp()) * pointing.exp()


def select_queries(output: Output, row: int, masked: Tensor, rule: BoxRule = "paper") -> Tensor:
    """Choose the queries whose boxes answer for the `masked` token positions.

    The paper (appendix B.1) takes all confident queries that point at one. `suppressed` takes those
    that score nearly as well as the best, less any that overlaps a better one. `merged`
    does so however poor the best is, and averages each box with those around it.
    """
    if rule == "paper":
        confident = output.no_object_log_probs[-1, row].exp() < MAX_NO_OBJECT
        pointing = (output.token_log_probs[-1, row][:, masked].exp() > MIN_ON_MASK).any(dim=-1)
        return (confident & pointing).nonzero()[:, 0]
    scores = box_scores(output, row, masked)
    least, overlap = (MIN_SCORE, MAX_OVERLAP) if rule == "suppressed" else (0, MERGE_OVERLAP)
    kept = nms(torch.tensor(as_corners(output.boxes[-1, row])).to(scores), scores, overlap)
    return kept[scores[kept] >= max(least, MIN_OF_BEST * float(scores.max()))]


def select_boxes(output: Output, row: int, masked: Tensor, rule: BoxRule = "paper") -> list[Box]:
    boxes, chosen = output.boxes[-1, row], select_queries(output, row, masked, rule)
    if rule != "merged":
        return as_corners(boxes[chosen])
    corners = torch.tensor(as_corners(boxes))
    near = box_iou(corners[chosen], corners) >= MERGE_OVERLAP
    weights = near * box_scores(output, row, masked).square().clamp(min=1e-30)
    return as_corners(weights @ boxes / weights.sum(dim=1, keepdim=True))
