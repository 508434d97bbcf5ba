"""An image encoder that also returns the fine grid."""

import torch
from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.model.additions.fine_grid import FineGrid
from octobert.model.image_encoder import ImageEncoder, ImagePatches, pad_and_join, patch_boxes


class FineImageEncoder(ImageEncoder):
    """It projects each of the backbone's features alone, as well as each block of them."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        project = nn.Linear(self.backbone.channels, settings.width)
        self.fine = nn.Sequential(project, nn.LayerNorm(settings.width))

    def embed(self, grids: list[Tensor], multiple: int) -> ImagePatches:
        patches = super().embed(grids, multiple)
        states, boxes, patch_of = [], [], []
        for features in grids:
            count, rows, columns, _ = features.shape
            states.append(self.fine(features.float()).flatten(1, 2))
            boxes.append(patch_boxes(rows, columns, features.device).expand(count, -1, -1))
            patch_of.append(self._patch_of(rows, columns, features.device).expand(count, -1))
        fine = FineGrid(pad_and_join(states), pad_and_join(boxes), pad_and_join(patch_of))
        return patches._replace(fine=fine)

    def _patch_of(self, rows: int, columns: int, device: torch.device) -> Tensor:
        """Return the index of the patch that each feature lies in, row by row."""
        patch_row = torch.arange(rows, device=device) // self.stack
        patch_column = torch.arange(columns, device=device) // self.stack
        patches_in_a_row = (columns - 1) // self.stack + 1
        return (patch_row[:, None] * patches_in_a_row + patch_column).flatten()
