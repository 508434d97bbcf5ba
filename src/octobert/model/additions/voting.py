"""The box rule `voted`, for a model with proposals. docs/departures.md explains its thresholds."""

import torch
from torch import Tensor
from torchvision.ops import box_area, box_convert, box_iou, nms

from octobert.core.errors import InputError
from octobert.model.additions.box_rules import box_scores
from octobert.model.heads import Output

VOTERS = 40  # the most probable proposals
SAME_OBJECT = 0.5  # the IoU above which two boxes are taken for one object
MIN_PART_SCORE = 0.5
PART_OVERLAP = 0.3  # the IoU threshold of non-maximum suppression among the parts
MIN_PART_INSIDE = 0.8  # the fraction of a part's area that must lie in the voted box
MIN_PARTS_FIT = 0.8  # the IoU of the voted box with the box around its parts


def voted_boxes(output: Output, row: int, positions: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (boxes, 4) corners and the scores of the word at some token positions.

    The proposals vote for one box around everything that the word refers to. If several object
    queries point at the word and together fill that box, they are the answer in its place.
    """
    if output.proposals is None:
        raise InputError("The box rule `voted` needs a model with proposals, and this one has none")
    log_probs = output.proposals.all_objects[row, positions, :-1].mean(dim=0)
    whole, score = vote(output.proposals.corners[row], log_probs.softmax(dim=0))

    corners = box_convert(output.boxes[-1, row], "cxcywh", "xyxy").clamp(0, 1)
    scores = box_scores(output, row, positions)
    inside = box_area(corners.clamp(whole[:, :2].repeat(1, 2), whole[:, 2:].repeat(1, 2)))
    is_part = (scores >= MIN_PART_SCORE) & (inside >= MIN_PART_INSIDE * box_area(corners))
    corners, scores = corners[is_part], scores[is_part]
    kept = nms(corners, scores, PART_OVERLAP)
    if len(kept) > 1:
        around = torch.cat([corners[kept, :2].amin(dim=0), corners[kept, 2:].amax(dim=0)])
        if box_iou(around[None], whole) >= MIN_PARTS_FIT:
            return corners[kept], scores[kept]
    return whole, score


def vote(corners: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Choose the proposal with the highest expected IoU, and average it with its near-duplicates.

    Returns the (1, 4) box, and its (1,) score, which is the total probability of those proposals.
    """
    probabilities, voters = probabilities.topk(min(VOTERS, len(corners)))
    overlaps = box_iou(corners[voters], corners[voters]).nan_to_num(0).fill_diagonal_(1)
    weights = probabilities * (overlaps[(overlaps @ probabilities).argmax()] > SAME_OBJECT)
    score = weights.sum(dim=0, keepdim=True)
    return (weights @ corners[voters] / score).clamp(0, 1)[None], score.clamp(max=1)
