"""The presence head, which says whether a phrase's referent is in an image at all.

Shapes: I images, B captions, G phrases, P image patches, T tokens, D width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.inputs.batches import Batch


class Presence(NamedTuple):
    """Tokens and patches before the cross-encoder, so any phrase can be sought in any image."""

    queries: Tensor  # (B, T, D + 1) the last number is a bias
    patches: Tensor  # (I, P, D)
    is_real: Tensor  # (I, P) False at padding

    def logits(self, phrases: Tensor) -> Tensor:
        """Score (B, G, T) masks of phrases' tokens against every image, giving (B, G, I) logits.

        The patches are pooled by log-mean-exp, so one patch that fits the phrase is enough.
        """
        mean_query = F.normalize(phrases.to(self.queries), p=1, dim=-1) @ self.queries
        width = self.patches.shape[-1]
        scores = torch.einsum("bgd,ipd->bgip", mean_query[..., :-1], self.patches) / width**0.5
        pooled = scores.masked_fill(~self.is_real, -torch.inf).logsumexp(dim=-1)
        return pooled - self.is_real.sum(dim=-1).log() + mean_query[..., -1:]


def presence_head(width: int) -> nn.Module:
    """Build the MLP that turns each token's state into its query and its bias."""
    return nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width + 1))


def presence_loss(presence: Presence, batch: Batch) -> Tensor:
    """Classify each boxed phrase's own image against the batch's other images.

    The negatives together weigh as much as the positive. Many of them show the referent too, so the
    best logit is a log likelihood ratio: above 0 if the referent is there, and far below if not.
    """
    logits = presence.logits(batch.box_tokens)
    images = logits.shape[-1]
    is_own = (batch.image_of[:, None] == torch.arange(images, device=logits.device))[:, None]
    costs = torch.where(is_own, F.softplus(-logits), F.softplus(logits) / max(images - 1, 1))
    return (costs.sum(dim=-1) * batch.box_tokens.any(dim=-1)).sum()
