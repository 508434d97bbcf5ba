"""The five losses of section 3.1, for all layers and captions at once.

Shapes: L layers, B captions, Q queries, T tokens, F features, K matched pairs.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from octobert.core.settings import LossWeights, TrainingSettings
from octobert.inputs.batches import Batch
from octobert.model.covers import cover_loss, shares_of
from octobert.model.heads import Output, Presence
from octobert.model.matching import giou_cxcywh, match, matching_cost


def word_loss(output: Output, batch: Batch, row_of: Tensor, counts: Tensor) -> Tensor:
    """Compute the cross-entropy of the masked tokens (MLM)."""
    total = F.cross_entropy(output.word_logits, row_of[batch.labels], reduction="sum")
    return total / counts[0].clamp(min=1)


def position_loss(output: Output, targets: Tensor, no_object_weight: float) -> Tensor:
    """Make a matched query point at each token of its box, and any other say "no object"."""
    on_tokens = -torch.where(targets, output.token_log_probs, 0).sum(dim=-1)
    on_nothing = -no_object_weight * output.no_object_log_probs
    return torch.where(targets.any(dim=-1), on_tokens, on_nothing).sum()


def contrastive_loss(logits: Tensor, targets: Tensor, attention_mask: Tensor) -> Tensor:
    """Average object-to-token and token-to-object InfoNCE, within each caption."""

    def info_nce(logits: Tensor, dim: int) -> Tensor:
        positives = torch.where(targets, logits.log_softmax(dim), 0).sum(dim)
        return -(positives / targets.sum(dim).clamp(min=1)).sum()

    over_tokens = info_nce(logits.masked_fill(~attention_mask[:, None], -torch.inf), dim=-1)
    return (over_tokens + info_nce(logits, dim=-2)) / 2


def presence_loss(presence: Presence, batch: Batch) -> Tensor:
    """Tell each boxed phrase's own image from the batch's others, which together weigh as much.

    Many of those have the thing too. So the best logit is the log of how much likelier an image is
    given the phrase: above 0 where its thing shows, and far below where it cannot be.
    """
    logits = presence.logits(batch.box_tokens)
    images = logits.shape[-1]
    own = (batch.image_of[:, None] == torch.arange(images, device=logits.device))[:, None]
    costs = torch.where(own, F.softplus(-logits), F.softplus(logits) / max(images - 1, 1))
    return (costs.sum(dim=-1) * batch.box_tokens.any(dim=-1)).sum()


def count_targets(batches: list[Batch]) -> Tensor:
    """Count the masked tokens and the gold boxes in some batches."""
    tokens, boxes = sum(len(b.labels) for b in batches), sum(sum(b.box_counts) for b in batches)
    return torch.tensor([tokens, boxes], dtype=torch.float32)


def compute_losses(
    output: Output, batch: Batch, row_of: Tensor, settings: TrainingSettings, counts: Tensor
) -> dict[str, Tensor]:
    """Compute the unweighted losses. The objects' are summed over the object decoder's layers.

    `counts` is `count_targets` of the *global* batch, so the losses of its parts add up to the loss
    of the whole, except `presence`, whose rivals are the part's own. `row_of` is the word head's.
    """
    boxes = counts[1].clamp(min=1)
    layer, caption, query, box = match(
        matching_cost(output, batch, settings.weights), batch.box_counts
    )
    predicted, gold = output.boxes[layer, caption, query], batch.boxes[caption, box]  # (K, 4)
    targets = torch.zeros_like(output.cosines, dtype=torch.bool)  # (L, B, Q, T)
    targets[layer, caption, query] = batch.box_tokens[caption, box]
    similarity = output.cosines / settings.temperature
    losses = {
        "mlm": word_loss(output, batch, row_of, counts),
        "l1": (predicted - gold).abs().sum() / boxes,
        "giou": (1 - giou_cxcywh(predicted[:, None], gold[:, None])).sum() / boxes,
        "position": position_loss(output, targets, settings.no_object_weight) / boxes,
        "contrastive": contrastive_loss(similarity, targets, batch.attention_mask) / boxes,
    }
    if covers := output.covers:
        shares = shares_of(batch.boxes, covers.boxes)  # (B, G, F)
        matched = covers.of_queries[layer, caption, query]
        losses["cover"] = cover_loss(matched, shares[caption, box]) / boxes
        # A token that covers its boxes is grounding, so w/o G must lose it with `position`.
        of_tokens = cover_loss(covers.of_tokens, batch.box_tokens.mT.float() @ shares) / boxes
        losses["position"] = losses["position"] + of_tokens
    if output.presence:
        losses["presence"] = presence_loss(output.presence, batch) / boxes
    return losses


def weighted_sum(named: dict[str, Tensor], weights: LossWeights) -> Tensor:
    """Add up the losses. One that `weights` does not name, such as a subclass's, has weight 1."""
    return torch.stack([dict(weights).get(name, 1) * loss for name, loss in named.items()]).sum()
