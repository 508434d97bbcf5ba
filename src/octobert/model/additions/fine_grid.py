"""The fine grid: attention maps over the backbone's single features, which locate small objects.

The transformer works on patches, each a block of several features. Only these maps see the features
one by one. Settings, losses and saved files call an attention map a `cover`.

Shapes: B captions, N queries or tokens, L layers, Q queries, T tokens, P image patches, F features,
D width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class FineGrid(NamedTuple):
    """The backbone's features one by one, before they are merged into patches."""

    states: Tensor  # (B, F, D)
    boxes: Tensor  # (B, F, 4) centre and size; zero at padding
    patch_of: Tensor  # (B, F) the patch that each feature lies in

    def for_captions(self, image_of: Tensor) -> "FineGrid":
        return FineGrid(*(part.index_select(0, image_of) for part in self))


class AttentionMaps(NamedTuple):
    """Log-probabilities over the fine grid's features."""

    of_queries: Tensor  # (L, B, Q, F)
    of_tokens: Tensor  # (B, T, F)
    boxes: Tensor  # (B, F, 4) where each feature lies


class FineAttention(nn.Module):
    """Single-head attention to the fine grid. A feature's score includes that of its patch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.read = nn.Linear(width, width)  # the output projection

    def forward(
        self, states: Tensor, patch_scores: Tensor, fine: FineGrid
    ) -> tuple[Tensor, Tensor]:
        """Return (B, N, F) log-probabilities and (B, N, D) outputs, given (B, N, P) scores."""
        scores = self.query(states) @ fine.states.mT / states.shape[-1] ** 0.5
        scores = scores + patch_scores.take_along_dim(fine.patch_of[:, None], dim=-1)
        is_padding = fine.boxes[:, None, :, 2] == 0
        scores = scores.masked_fill(is_padding, -torch.inf).float()
        return scores.log_softmax(dim=-1), self.read(scores.softmax(dim=-1) @ fine.states)


def area_fractions(boxes: Tensor, features: Tensor) -> Tensor:
    """Return the (B, N, F) fraction of each (B, N, 4) box that lies in each (B, F, 4) feature."""
    boxes, features = boxes[:, :, None], features[:, None]
    distances = (boxes[..., :2] - features[..., :2]).abs()
    overlaps = (boxes[..., 2:] + features[..., 2:]) / 2 - distances
    sides = overlaps.clamp(min=0).minimum(boxes[..., 2:]).minimum(features[..., 2:])
    return F.normalize(sides.prod(dim=-1), p=1, dim=-1)


def attention_loss(log_probs: Tensor, targets: Tensor) -> Tensor:
    """Sum KL(target ‖ attention map). The targets are normalised, and one of all zeros adds 0."""
    log_probs = log_probs.where(targets > 0, 0)  # padding holds −∞
    return F.kl_div(log_probs, F.normalize(targets, p=1, dim=-1), reduction="sum")
