"""Covers: distributions over a picture's single features, which say where a thing lies.

Shapes: B captions, N queries or tokens, C cells, F features, D width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.model.inputs import FineGrid


class FineCover(nn.Module):
    """Each state picks among the features, and reads what they hold."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.read = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, states: Tensor, on_cells: Tensor, fine: FineGrid) -> tuple[Tensor, Tensor]:
        """Return (B, N, F) log-probabilities and (B, N, D) readings, given (B, N, C) scores."""
        scores = self.query(states) @ fine.states.mT / states.shape[-1] ** 0.5
        scores = scores + on_cells.take_along_dim(fine.cell_of[:, None], dim=-1)
        covers = scores.masked_fill(fine.boxes[:, None, :, 2] == 0, -torch.inf).float()
        return covers.log_softmax(dim=-1), self.read(covers.softmax(dim=-1) @ fine.states)


def shares_of(boxes: Tensor, features: Tensor) -> Tensor:
    """Return the (B, N, F) share of each of (B, N, 4) boxes that lies in each (B, F, 4) feature."""
    boxes, features = boxes[:, :, None], features[:, None]
    reach = (boxes[..., 2:] + features[..., 2:]) / 2 - (boxes[..., :2] - features[..., :2]).abs()
    sides = reach.clamp(min=0).minimum(boxes[..., 2:]).minimum(features[..., 2:])
    return F.normalize(sides.prod(dim=-1), p=1, dim=-1)


def cover_loss(covers: Tensor, shares: Tensor) -> Tensor:
    """Sum the KL from gold shares to covers. A row with no share adds nothing."""
    return F.kl_div(covers.where(shares > 0, 0), F.normalize(shares, p=1, dim=-1), reduction="sum")
