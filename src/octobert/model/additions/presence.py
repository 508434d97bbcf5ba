"""The presence head, which says whether a phrase's referent is in an image at all.

Shapes: I images, B captions, G phrases, P image patches, T tokens, D width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.inputs.batches import Batch
from octobert.inputs.presence_questions import ABSENT, PRESENT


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
    """Classify the batch's images by whether they show each of its `phrases`.

    A phrase's negatives together weigh as much as its positives. The best logit is then a log
    likelihood ratio, so one threshold suits common and rare phrases alike.
    """
    if batch.phrases is None or batch.phrase_answers is None:
        return 0 * presence.queries.sum()  # with several processes, every weight needs a gradient
    logits = presence.logits(batch.phrases.box_tokens)[:, 0]  # (phrases, I)
    is_present, is_absent = batch.phrase_answers == PRESENT, batch.phrase_answers == ABSENT
    misses = (F.softplus(-logits) * is_present).sum(dim=1)
    false_alarms = (F.softplus(logits) * is_absent).sum(dim=1) / is_absent.sum(dim=1).clamp(min=1)
    return (misses + is_present.sum(dim=1) * false_alarms).sum()
