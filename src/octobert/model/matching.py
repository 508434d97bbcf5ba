"""Hungarian matching of queries to gold boxes.

Shapes: L layers, B captions, Q queries, G gold boxes, K matched pairs.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision.ops import box_convert, generalized_box_iou

from octobert.core.settings import LossWeights
from octobert.inputs.batches import Batch
from octobert.model.heads import Output


class Matches(NamedTuple):
    """Four (K,) indices: in this layer and caption, this query is matched to this gold box."""

    layer: Tensor
    caption: Tensor
    query: Tensor
    box: Tensor


def giou_cxcywh(first: Tensor, second: Tensor) -> Tensor:
    """Compute the (…, N, M) generalised IoU of (…, N, 4) and (…, M, 4) boxes."""
    first_xyxy = box_convert(first, "cxcywh", "xyxy")
    second_xyxy = box_convert(second, "cxcywh", "xyxy")
    return generalized_box_iou(first_xyxy, second_xyxy)


@torch.no_grad()
def matching_cost(output: Output, batch: Batch, weights: LossWeights) -> Tensor:
    """Return (L, B, Q, G) costs: in the paper, 5 L1 − 2 GIoU − P(the gold box's tokens)."""
    gold = batch.boxes.expand(len(output.boxes), -1, -1, -1)
    distance = (output.boxes[..., None, :] - gold[..., None, :, :]).abs().sum(dim=-1)
    on_tokens = output.token_log_probs.exp() @ batch.box_tokens.mT.float()
    overlap = giou_cxcywh(output.boxes, gold)
    return weights.l1 * distance - weights.giou * overlap - weights.position * on_tokens


def match(cost: Tensor, box_counts: list[int]) -> Matches:
    """Find the cheapest one-to-one assignment in each layer and caption.

    All costs reach the host in one copy. Boxes beyond the number of queries go unmatched.
    """
    # A diverged model must get as far as its loss, where the trainer reports it.
    costs = cost.nan_to_num(0, 0, 0).cpu().numpy()
    pairs = []
    for layer in range(len(costs)):
        for caption, count in enumerate(box_counts):
            queries, boxes = linear_sum_assignment(costs[layer, caption, :, :count])
            pairs += [(layer, caption, *pair) for pair in zip(queries, boxes, strict=True)]
    indices = torch.from_numpy(np.array(pairs, np.int64).reshape(-1, 4))
    return Matches(*indices.to(cost.device, non_blocking=True).T)
