"""Choosing a word's boxes among those of all the object queries (the paper's appendix B.1)."""

from torch import Tensor

from octobert.core.settings import BoxRule
from octobert.data.records import Box
from octobert.model.additions.box_rules import best_queries, merge_boxes
from octobert.model.additions.voting import voted_boxes
from octobert.model.base import as_corners
from octobert.model.heads import Output

MAX_NO_OBJECT = 0.3  # a query must give "no object" a lower probability than this
MIN_ON_MASK = 0.1  # and one of the masked tokens a higher probability than this


def select_queries(output: Output, row: int, masked: Tensor, rule: BoxRule = "paper") -> Tensor:
    """Choose the queries that ground the `masked` token positions of the caption in `row`."""
    if rule != "paper":
        return best_queries(output, row, masked, rule)
    is_object = output.no_object_log_probs[-1, row].exp() < MAX_NO_OBJECT
    on_masks = output.token_log_probs[-1, row][:, masked].exp()
    return (is_object & (on_masks > MIN_ON_MASK).any(dim=-1)).nonzero()[:, 0]


def select_boxes(output: Output, row: int, masked: Tensor, rule: BoxRule = "paper") -> list[Box]:
    """Return those queries' boxes as corners, in fractions of the image."""
    if rule == "voted":
        corners, _ = voted_boxes(output, row, masked)
        return [tuple(box) for box in corners.tolist()]
    chosen = select_queries(output, row, masked, rule)
    if rule == "merged":
        return as_corners(merge_boxes(output, row, masked, chosen))
    return as_corners(output.boxes[-1, row][chosen])
