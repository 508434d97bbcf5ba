"""The five losses of the paper's section 3.1, for all decoder layers and captions at once.

Shapes: L layers, B captions, Q queries, T tokens, K matched pairs of a query and a gold box.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from octobert.core.settings import LossWeights, TrainingSettings
from octobert.inputs.batches import Batch
from octobert.model.additions.losses import add_losses
from octobert.model.heads import Output
from octobert.model.matching import giou_cxcywh, match, matching_cost


def word_loss(output: Output, batch: Batch, row_of: Tensor, counts: Tensor) -> Tensor:
    """Compute the masked language modelling (MLM) loss: cross-entropy at the masked tokens."""
    total = F.cross_entropy(output.word_logits, row_of[batch.labels], reduction="sum")
    return total / counts[0].clamp(min=1)


def position_loss(output: Output, targets: Tensor, no_object_weight: float) -> Tensor:
    """Compute the positional alignment loss.

    A matched query must predict each token of its box's phrase. Any other must predict "no object".
    """
    on_tokens = -torch.where(targets, output.token_log_probs, 0).sum(dim=-1)
    on_no_object = -no_object_weight * output.no_object_log_probs
    return torch.where(targets.any(dim=-1), on_tokens, on_no_object).sum()


def contrastive_loss(logits: Tensor, targets: Tensor, attention_mask: Tensor) -> Tensor:
    """Compute the semantic alignment loss: object-to-token and token-to-object InfoNCE."""

    def info_nce(logits: Tensor, dim: int) -> Tensor:
        positives = torch.where(targets, logits.log_softmax(dim), 0).sum(dim)
        return -(positives / targets.sum(dim).clamp(min=1)).sum()

    over_tokens = info_nce(logits.masked_fill(~attention_mask[:, None], -torch.inf), dim=-1)
    over_objects = info_nce(logits, dim=-2)
    return (over_tokens + over_objects) / 2


def count_targets(batches: list[Batch]) -> Tensor:
    """Count the masked tokens and the gold boxes in some batches."""
    tokens = sum(len(batch.labels) for batch in batches)
    boxes = sum(sum(batch.box_counts) for batch in batches)
    return torch.tensor([tokens, boxes], dtype=torch.float32)


def compute_losses(
    output: Output, batch: Batch, row_of: Tensor, settings: TrainingSettings, counts: Tensor
) -> dict[str, Tensor]:
    """Compute the unweighted losses. Those of the objects are summed over the decoder's layers.

    `row_of` maps token ids to the language-modelling head's outputs. `counts` is `count_targets` of
    the whole step's batch, so the losses of its micro-batches add up to the loss of the whole. Our
    `presence` loss is the exception, since its negatives come from the micro-batch.
    """
    box_count = counts[1].clamp(min=1)
    matches = match(matching_cost(output, batch, settings.weights), batch.box_counts)
    layer, caption, query, box = matches
    predicted, gold = output.boxes[layer, caption, query], batch.boxes[caption, box]  # (K, 4)

    # Each matched query's targets are the tokens of its gold box's phrase.
    targets = torch.zeros_like(output.cosines, dtype=torch.bool)  # (L, B, Q, T)
    targets[layer, caption, query] = batch.box_tokens[caption, box]
    similarity = output.cosines / settings.temperature
    losses = {
        "mlm": word_loss(output, batch, row_of, counts),
        "l1": (predicted - gold).abs().sum() / box_count,
        "giou": (1 - giou_cxcywh(predicted[:, None], gold[:, None])).sum() / box_count,
        "position": position_loss(output, targets, settings.no_object_weight) / box_count,
        "contrastive": contrastive_loss(similarity, targets, batch.attention_mask) / box_count,
    }
    return add_losses(losses, output, batch, settings, matches, box_count)  # not in the paper


def weighted_sum(named: dict[str, Tensor], weights: LossWeights) -> Tensor:
    """Add up the losses. One that `weights` does not name, such as a subclass's, has weight 1."""
    weight_of = dict(weights)
    return torch.stack([weight_of.get(name, 1) * loss for name, loss in named.items()]).sum()
