"""The losses of the fine grid, of the box proposals and of the presence head.

Shapes: B captions, G gold boxes, T tokens, F features.
"""

from torch import Tensor

from octobert.core.settings import TrainingSettings
from octobert.inputs.batches import Batch
from octobert.model.additions.fine_grid import area_fractions, attention_loss
from octobert.model.additions.presence import presence_loss
from octobert.model.additions.proposals import proposal_loss
from octobert.model.heads import Output
from octobert.model.matching import Matches


def add_losses(
    losses: dict[str, Tensor],
    output: Output,
    batch: Batch,
    settings: TrainingSettings,
    matches: Matches,
    box_count: Tensor,
) -> dict[str, Tensor]:
    """Return the paper's `losses` together with those of the additions that the model has."""
    losses = dict(losses)
    if (maps := output.covers) is not None:
        box_targets = area_fractions(batch.boxes, maps.boxes)  # (B, G, F)
        matched_maps = maps.of_queries[matches.layer, matches.caption, matches.query]
        matched_targets = box_targets[matches.caption, matches.box]
        losses["cover"] = attention_loss(matched_maps, matched_targets) / box_count

        # A token's attention to its boxes is a grounding loss. Counting it under `position` means
        # that the ablation without grounding switches it off too.
        token_targets = batch.box_tokens.mT.float() @ box_targets  # (B, T, F)
        token_loss = attention_loss(maps.of_tokens, token_targets) / box_count
        losses["position"] = losses["position"] + token_loss
    if output.proposals is not None:
        losses["proposals"] = proposal_loss(output.proposals, batch, settings.weights) / box_count
    if output.presence is not None:
        losses["presence"] = presence_loss(output.presence, batch) / box_count
    return losses
