"""The image encoder: a frozen backbone, projected to the cross-encoder's width.

Shapes: I images, P image patches, D width.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.inputs.backbone import Backbone
from octobert.model.additions.fine_grid import FineGrid
from octobert.model.additions.proposals import Proposals
from octobert.model.layers import full_precision

PATCH_MULTIPLE = 64  # on a GPU, the number of patches is padded to a multiple of this


class ImagePatches(NamedTuple):
    """Images as sequences of patches, row by row."""

    states: Tensor  # (I, P, D)
    positions: Tensor  # (I, P, D) position embeddings
    boxes: Tensor  # (I, P, 4) centre x, centre y, width and height, as fractions of the image
    is_real: Tensor  # (I, P) False at padding
    fine: FineGrid | None = None  # only with our fine grid
    proposals: Proposals | None = None  # only with our box proposals

    def for_captions(self, image_of: Tensor) -> "ImagePatches":
        """Give each caption a copy of its image's patches."""
        if self.proposals is not None:  # not in the paper: the captions share the patches
            return self._replace(proposals=self.proposals._replace(image_of=image_of))
        # Unlike indexing, index_select adds up an image's gradients in a fixed order on a CPU.
        return ImagePatches(
            self.states.index_select(0, image_of),
            self.positions.index_select(0, image_of),
            self.boxes.index_select(0, image_of),
            self.is_real.index_select(0, image_of),
            None if self.fine is None else self.fine.for_captions(image_of),
        )


class ImageEncoder(nn.Module):
    """The frozen backbone and a linear map.

    A block of `stack` × `stack` neighbouring features makes one patch. In the paper `stack` is 1.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.stack = settings.stack
        self.few_shapes: bool | None = None  # whether to pad to a few sizes; None: only on a GPU
        self.backbone = Backbone(settings.backbone)
        self.project = nn.Linear(self.backbone.channels * self.stack**2, settings.width)
        # A pre-norm stack never normalises its residual stream, where large inputs would dominate.
        self.norm = nn.LayerNorm(settings.width) if settings.pre_norm else nn.Identity()

    def forward(self, images: list[Tensor]) -> ImagePatches:
        """Encode some images, which are pixels (bytes) or cached backbone features (floats).

        On a CPU padding costs time, so only images of one shape go through the backbone together.
        On a GPU a new shape costs more, so pixels and patches are padded to a few sizes. Either
        way, an image's features do not depend on the other images in the batch.
        """
        few_shapes = images[0].is_cuda if self.few_shapes is None else self.few_shapes
        pad = few_shapes and images[0].dtype == torch.uint8
        if pad and self.backbone.can_pad:
            images = self.backbone.forward_padded(images)
        grids = []
        for _, same_shape in groupby(images, key=lambda image: image.shape):
            with full_precision(images[0]):  # bfloat16 autocast refuses to stack float16
                stacked = torch.stack(list(same_shape))
            grids.append(self.backbone(stacked) if stacked.dtype == torch.uint8 else stacked)
        return self.embed(grids, PATCH_MULTIPLE if pad else 1)

    def embed(self, grids: list[Tensor], multiple: int) -> ImagePatches:
        """Turn stacks of (images, rows, columns, channels) features into padded sequences."""
        states, boxes = [], []
        for features in grids:
            patches = self.norm(self.project(self._merge_blocks(features).float()))
            count, rows, columns, _ = patches.shape
            states.append(patches.flatten(1, 2))
            boxes.append(patch_boxes(rows, columns, patches.device).expand(count, -1, -1))
        padded_states, padded_boxes = pad_and_join(states, multiple), pad_and_join(boxes, multiple)
        positions = sine_positions(padded_boxes, padded_states.shape[-1])
        return ImagePatches(padded_states, positions, padded_boxes, padded_boxes[..., 2] > 0)

    def _merge_blocks(self, features: Tensor) -> Tensor:
        """Concatenate the channels of each `stack` × `stack` block of features."""
        extra_rows, extra_columns = (-side % self.stack for side in features.shape[1:3])
        if extra_rows or extra_columns:
            features = F.pad(features, (0, 0, 0, extra_columns, 0, extra_rows))
        blocks = features.unflatten(2, (-1, self.stack)).unflatten(1, (-1, self.stack))
        return blocks.transpose(2, 3).flatten(3)


def patch_boxes(rows: int, columns: int, device: torch.device | None = None) -> Tensor:
    """Return the (rows × columns, 4) boxes that tile an image, as centre and size."""
    y = torch.arange(0.5, rows, device=device) / rows
    x = torch.arange(0.5, columns, device=device) / columns
    y, x = torch.meshgrid(y, x, indexing="ij")
    width, height = torch.full_like(x, 1 / columns), torch.full_like(y, 1 / rows)
    return torch.stack([x, y, width, height], dim=-1).flatten(0, 1)


def sine_positions(boxes: Tensor, width: int) -> Tensor:
    """Compute DETR's 2-D position embeddings, from each patch's bottom edge and its right edge."""
    corners = (boxes[..., :2] + boxes[..., 2:] / 2).flip(-1)
    periods = 10000 ** (torch.arange(width // 4, device=boxes.device) / (width // 4))
    angles = 2 * math.pi * corners[..., None] / periods
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-3)


def pad_and_join(stacks: Sequence[Tensor], multiple: int = 1) -> Tensor:
    """Concatenate (images, length, …) tensors, padding all lengths to one multiple of `multiple`.

    torch's `pad_sequence` would copy the whole gradient once for each image.
    """
    length = math.ceil(max(stack.shape[1] for stack in stacks) / multiple) * multiple
    padded = []
    for stack in stacks:
        later_dimensions = (0, 0) * (stack.ndim - 2)  # F.pad starts from the last dimension
        padded.append(F.pad(stack, (*later_dimensions, 0, length - stack.shape[1])))
    return torch.cat(padded)
