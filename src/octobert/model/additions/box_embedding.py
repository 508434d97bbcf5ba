"""A learned position embedding of a box, which anchored queries and image patches share."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

if TYPE_CHECKING:  # that module imports the proposals, which use this one
    from octobert.model.image_encoder import ImagePatches


class BoxEmbedding(nn.Module):
    """A linear map of the Fourier features of a box's centre and size."""

    OCTAVES = 5

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(4 * 2 * self.OCTAVES, width)

    def forward(self, boxes: Tensor) -> Tensor:
        frequencies = math.pi / 2 * 2 ** torch.arange(self.OCTAVES, device=boxes.device)
        angles = (boxes[..., None] * frequencies).flatten(-2)
        return self.project(torch.cat([angles.sin(), angles.cos()], dim=-1))

    def add_to(self, patches: "ImagePatches") -> "ImagePatches":
        """Replace the patches' sine positions with this embedding, and add it to their states."""
        positions = self(patches.boxes)
        return patches._replace(states=patches.states + positions, positions=positions)
