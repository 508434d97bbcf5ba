"""Dense box proposals: every image patch proposes a few boxes, and every token scores them all.

Proposals do not depend on the caption, so they are computed once for each image.

Shapes: I images, B captions, T tokens of a caption, S tokens of an image, P image patches,
N proposals, K training targets, D width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import box_convert, box_iou, generalized_box_iou_loss

from octobert.core.settings import LossWeights
from octobert.inputs.batches import Batch
from octobert.model.additions.box_embedding import BoxEmbedding
from octobert.model.layers import Memory, full_precision

FIRST_SIDES = (0.12, 0.3, 0.7)  # a patch's proposals start as squares of these sizes
KEY_WIDTH = 32
POSITIVES = 10  # how many proposals learn from each gold box
OVERLAP_POWER, PROBABILITY_POWER = 4, 0.25  # how they are chosen and weighted
NO_OBJECT_WEIGHT = 0.1


class Proposals(NamedTuple):
    """The proposals of some images. They are never copied for each caption."""

    corners: Tensor  # (I, N, 4) x0, y0, x1, y1 as fractions, patch by patch
    keys: Tensor  # (I, N, KEY_WIDTH) what sets a proposal apart from the others of its patch
    image_of: Tensor | None = None  # (B,) each caption's image, once that is known


class ScoredProposals(NamedTuple):
    """Each token's log-probabilities of the proposals. The last column is "no object"."""

    corners: Tensor  # (B, N, 4)
    one_object: Tensor  # (B, T, N + 1) before the object decoder: any one of the token's objects
    all_objects: Tensor  # (B, T, N + 1) after the text decoder: the box around all of them


class ProposalHead(nn.Module):
    """Predicts each proposal as four distances from the centre of its patch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        last = nn.Linear(width, 4 * len(FIRST_SIDES))
        nn.init.zeros_(last.weight)
        last.bias.data = (torch.tensor(FIRST_SIDES) / 2).log().repeat_interleave(4)
        self.log_distances = nn.Sequential(nn.Linear(width, width), nn.ReLU(), last)
        self.key = nn.Linear(width, KEY_WIDTH * len(FIRST_SIDES))
        self.embed_box = BoxEmbedding(KEY_WIDTH)

    def forward(self, states: Tensor, patch_boxes: Tensor) -> Proposals:
        with full_precision(states):
            log_distances = self.log_distances(states.float()).unflatten(-1, (-1, 4))
        distances, centres = log_distances.clamp(-6, 1).exp(), patch_boxes[:, :, None, :2]
        corners = torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=-1)
        # Clip the boxes to the image, but let the gradient reach an edge that lies outside it.
        corners = (corners + (corners.clamp(0, 1) - corners).detach()).flatten(1, 2)
        keys = self.key(states).view(len(states), -1, KEY_WIDTH)
        keys = keys + self.embed_box(box_convert(corners.detach(), "xyxy", "cxcywh"))
        return Proposals(corners, keys)


class ProposalScorer(nn.Module):
    """Scores a proposal by two dot products with a token: of its patch, and of its own key."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sizes = [width, KEY_WIDTH, 1]
        self.query = nn.Linear(width, sum(self.sizes))

    def forward(self, text: Tensor, patches: Memory, proposals: Proposals) -> Tensor:
        """Turn (I, S, D) tokens and (I, P, D) patches into (I, S, N + 1) log-probabilities."""
        for_patches, for_keys, no_object = self.query(text).split(self.sizes, dim=-1)
        assert patches.bias is not None
        patch_scores = (for_patches / text.shape[-1] ** 0.5) @ patches.states.mT
        patch_scores = patch_scores + patches.bias[:, 0]  # hides the padding
        key_scores = (for_keys / KEY_WIDTH**0.5) @ proposals.keys.mT
        scores = key_scores.unflatten(-1, (-1, len(FIRST_SIDES))) + patch_scores[..., None]
        return torch.cat([scores.flatten(2), no_object], dim=-1).float().log_softmax(dim=-1)


def patch_probabilities(log_probs: Tensor) -> Tensor:
    """Turn (…, N + 1) log-probabilities into a (…, P) distribution over the proposing patches."""
    by_patch = log_probs[..., :-1].softmax(dim=-1).unflatten(-1, (-1, len(FIRST_SIDES)))
    return sum(by_patch.unbind(dim=-1), start=by_patch.new_zeros(()))  # faster than `Tensor.sum`


def proposal_loss(scored: ScoredProposals, batch: Batch, weights: LossWeights) -> Tensor:
    """Train both scorings and the proposals' boxes, summed over the batch's phrases.

    The scores tie words to boxes, so they count as a grounding loss, under the `position` weight.
    """
    gold = box_convert(batch.boxes, "cxcywh", "xyxy")
    caption, box, token = batch.box_tokens.nonzero(as_tuple=True)
    boxes_of_token, tokens_of_box = batch.box_tokens.sum(dim=1), batch.box_tokens.sum(dim=2)
    # Each phrase weighs 1 in all, however many tokens and boxes it has.
    share = 1 / (tokens_of_box[caption, box] * boxes_of_token[caption, token])
    log_probs = scored.one_object[caption, token]
    total = share @ _dense_loss(log_probs, scored.corners, caption, gold[caption, box], weights)

    # The same again for the box around all of a token's boxes.
    grounded, pair_of = (caption * batch.ids.shape[1] + token).unique(return_inverse=True)
    enclosing = _enclosing(gold[caption, box], pair_of, len(grounded))
    share = share.new_zeros(len(grounded)).index_add(0, pair_of, share)
    log_probs, caption = scored.all_objects.flatten(0, 1)[grounded], grounded // batch.ids.shape[1]
    total = total + share @ _dense_loss(log_probs, scored.corners, caption, enclosing, weights)

    # Tokens outside the phrases must not claim an object query.
    no_object = scored.one_object[..., -1][batch.attention_mask & (boxes_of_token == 0)]
    return total - weights.position * NO_OBJECT_WEIGHT * no_object.sum()


def _enclosing(corners: Tensor, group: Tensor, groups: int) -> Tensor:
    """Return the box around each group of (K, 4) boxes."""
    index, empty = group[:, None].expand(-1, 2), corners.new_zeros(groups, 2)
    top_left = empty.scatter_reduce(0, index, corners[:, :2], "amin", include_self=False)
    bottom_right = empty.scatter_reduce(0, index, corners[:, 2:], "amax", include_self=False)
    return torch.cat([top_left, bottom_right], dim=1)


def _dense_loss(
    log_probs: Tensor, corners: Tensor, caption: Tensor, gold: Tensor, weights: LossWeights
) -> Tensor:
    """Return the (K,) losses of (K, N + 1) log-probabilities, given a (K, 4) gold box for each.

    The positives are the proposals that overlap the gold box most, with a slight preference for
    those that are probable already. They get the box losses, and share the target probability.
    """
    with torch.no_grad():
        overlaps = box_iou(gold[:, None], corners[caption])[:, 0].nan_to_num(0)  # (K, N)
        quality = OVERLAP_POWER * (overlaps + 1e-3).log() + PROBABILITY_POWER * log_probs[:, :-1]
        quality, positives = quality.topk(min(POSITIVES, quality.shape[1]))
        targets = quality.softmax(dim=-1)

    chosen = corners.flatten(0, 1).index_select(
        0, (caption[:, None] * corners.shape[1] + positives).flatten()
    )
    chosen = chosen.view(*positives.shape, 4)
    gold = gold[:, None].expand_as(chosen)
    losses = (
        -weights.position * log_probs.gather(1, positives).where(targets > 0, 0)
        + weights.l1 * F.l1_loss(chosen, gold, reduction="none").sum(dim=-1)
        + weights.giou * generalized_box_iou_loss(chosen, gold)
    )
    return (targets * losses).sum(dim=-1)
