"""The two unimodal encoders, each ending in the width of the joint space.

Shapes: I images, B captions, C cells, F features, T tokens, D width.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.core.hub import load_tokenizer, load_transformer
from octobert.core.settings import ModelSettings, TextSettings
from octobert.inputs.backbone import Backbone
from octobert.inputs.batches import Batch
from octobert.model.layers import Memory, full_precision, padding_bias

CELL_STEP = 64


class FineGrid(NamedTuple):
    """The backbone's features one by one, before they are stacked into cells."""

    states: Tensor  # (I, F, D)
    boxes: Tensor  # (I, F, 4), zero at padding
    cell_of: Tensor  # (I, F) the cell that each lies in


class ImageTokens(NamedTuple):
    """Images as sequences of grid cells, row by row."""

    states: Tensor  # (I, C, D)
    positions: Tensor  # (I, C, D)
    boxes: Tensor  # (I, C, 4) centre x, centre y, width, height, as fractions
    is_real: Tensor  # (I, C) False at padding
    fine: FineGrid | None = None

    def for_captions(self, image_of: Tensor) -> "ImageTokens":
        # Unlike indexing, index_select adds up an image's gradients in a fixed order on a CPU.
        fine = self.fine and FineGrid._make(part.index_select(0, image_of) for part in self.fine)
        return ImageTokens._make([*(part.index_select(0, image_of) for part in self[:4]), fine])


def cell_boxes(rows: int, columns: int, device: torch.device | None = None) -> Tensor:
    """Return the (rows × columns, 4) boxes that tile an image."""
    y, x = (torch.arange(0.5, count, device=device) / count for count in (rows, columns))
    y, x = torch.meshgrid(y, x, indexing="ij")
    sizes = torch.full_like(x, 1 / columns), torch.full_like(y, 1 / rows)
    return torch.stack([x, y, *sizes], dim=-1).flatten(0, 1)


def sine_positions(boxes: Tensor, width: int) -> Tensor:
    """Compute DETR's 2-D positions: sines and cosines of each cell's far y, then of its far x."""
    corners = (boxes[..., :2] + boxes[..., 2:] / 2).flip(-1)
    periods = 10000 ** (torch.arange(width // 4, device=boxes.device) / (width // 4))
    angles = 2 * math.pi * corners[..., None] / periods
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-3)


class BoxEmbedding(nn.Module):
    """A learned map of a box's Fourier features, which anchored queries and cells share."""

    OCTAVES = 5

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(4 * 2 * self.OCTAVES, width)

    def forward(self, boxes: Tensor) -> Tensor:
        frequencies = math.pi / 2 * 2 ** torch.arange(self.OCTAVES, device=boxes.device)
        angles = (boxes[..., None] * frequencies).flatten(-2)
        return self.project(torch.cat([angles.sin(), angles.cos()], dim=-1))


class ImageEncoder(nn.Module):
    """The frozen backbone and a linear map. `stack`² neighbouring features make one cell."""

    def __init__(self, settings: ModelSettings, fine_grid: bool = False) -> None:
        super().__init__()
        self.stack = settings.stack
        self.few_shapes: bool | None = None  # None: on a GPU
        self.backbone = Backbone(settings.backbone)
        self.project = nn.Linear(self.backbone.channels * self.stack**2, settings.width)
        # In a pre-norm stack nothing else would stop these states from drowning the layers' own.
        self.norm = nn.LayerNorm(settings.width) if settings.pre_norm else nn.Identity()
        self.fine: nn.Module | None = None
        if fine_grid:
            project = nn.Linear(self.backbone.channels, settings.width)
            self.fine = nn.Sequential(project, nn.LayerNorm(settings.width))

    def forward(self, images: list[Tensor]) -> ImageTokens:
        """Encode some images, which are pixels (bytes) or cached features (floats).

        On a CPU only images of one shape go through the backbone together, as padding costs time.
        A GPU pays more for a new shape, so there pixels and cells are padded to a few. Either way,
        an image's features do not depend on its neighbours in the batch.
        """
        pads = images[0].is_cuda if self.few_shapes is None else self.few_shapes
        if pads := pads and images[0].dtype == torch.uint8:
            images = self.backbone.forward_padded(images) if self.backbone.can_pad else images
        states: list[Tensor] = []
        boxes: list[Tensor] = []
        features: list[FineGrid] = []
        for _, alike in groupby(images, key=lambda image: image.shape):
            with full_precision(images[0]):  # bfloat16 autocast refuses to stack float16
                grids = torch.stack(list(alike))
            if grids.dtype == torch.uint8:
                grids = self.backbone(grids)
            cells = self.norm(self.project(self._stacked(grids).float()))
            states += cells.flatten(1, 2).unbind()
            boxes += [cell_boxes(cells.shape[1], cells.shape[2], cells.device)] * len(cells)
            if self.fine:
                features += self._unstacked(self.fine(grids.float()), cells.shape[2])
        padded, tiles = map(_padded, (states, boxes))
        if pads:
            more = 0, 0, 0, -padded.shape[1] % CELL_STEP
            padded, tiles = F.pad(padded, more), F.pad(tiles, more)
        fine = FineGrid._make(map(_padded, zip(*features, strict=True))) if features else None
        positions = sine_positions(tiles, padded.shape[-1])
        return ImageTokens(padded, positions, tiles, tiles[..., 2] > 0, fine)

    def _unstacked(self, grids: Tensor, cells_in_a_row: int) -> list[FineGrid]:
        _, rows, columns, _ = grids.shape
        y, x = (torch.arange(count, device=grids.device) // self.stack for count in (rows, columns))
        places = cell_boxes(rows, columns, grids.device), (y[:, None] * cells_in_a_row + x).ravel()
        return [FineGrid(grid, *places) for grid in grids.flatten(1, 2).unbind()]

    def _stacked(self, grids: Tensor) -> Tensor:
        rows, columns = (-side % self.stack for side in grids.shape[1:3])
        if rows or columns:
            grids = F.pad(grids, (0, 0, 0, columns, 0, rows))
        blocks = grids.unflatten(2, (-1, self.stack)).unflatten(1, (-1, self.stack))
        return blocks.transpose(2, 3).flatten(3)


def _padded(parts: Sequence[Tensor]) -> Tensor:
    """Stack sequences. `pad_sequence` would copy the whole gradient once for each of them."""
    longest = max(map(len, parts))
    ends = ((0, 0) * (part.ndim - 1) + (0, longest - len(part)) for part in parts)
    return torch.stack([*map(F.pad, parts, ends)])


def freeze_text(roberta: Any, settings: TextSettings) -> Any:
    """Let all of it train, or its last `trained_layers`, or none."""
    roberta.requires_grad_(not settings.frozen and settings.trained_layers is None)
    if not settings.frozen and settings.trained_layers:
        roberta.encoder.layer[-settings.trained_layers :].requires_grad_(True)
    return roberta


class TextEncoder(nn.Module):
    """RoBERTa, or its first layers, then a linear map, LayerNorm and dropout.

    With a `window`, each token also reads its neighbours. That is most of what RoBERTa's first
    layer would add to the embeddings, at a fiftieth of the cost.
    """

    row_of: Tensor  # each token id's row of the embeddings

    def __init__(self, settings: ModelSettings, vocabulary: Tensor | None) -> None:
        super().__init__()
        text = self.settings = settings.text
        tokenizer = load_tokenizer(text.name)
        self.token_ids = len(tokenizer)
        kept = torch.arange(self.token_ids)
        if vocabulary is not None and not text.pretrained:
            # Other rows would stay random, and only slow the optimiser. Their tokens become <unk>.
            kept = torch.cat([torch.tensor(tokenizer.all_special_ids), vocabulary]).unique()
        row_of = torch.full((self.token_ids,), tokenizer.unk_token_id)
        row_of[kept] = torch.arange(len(kept))
        self.register_buffer("row_of", row_of, persistent=False)
        roberta = load_transformer(
            text.name,
            text.pretrained,
            text.layers,
            vocabulary_size=len(kept),
            add_pooling_layer=False,
        )
        self.roberta = freeze_text(roberta, text)
        self.project = nn.Linear(self.roberta.config.hidden_size, settings.width)
        if text.window:
            self.neighbours = nn.Linear((2 * text.window + 1) * settings.width, settings.width)
        self.norm = nn.LayerNorm(settings.width, eps=1e-12)
        self.dropout = nn.Dropout(settings.dropout)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.roberta.train(mode and not self.settings.frozen)
        return self

    def forward(self, batch: Batch) -> Tensor:
        """Return (B, T, D) states. RoBERTa is skipped if the batch brings its cached ones."""
        attention_mask, encoded = batch.attention_mask, batch.text_states
        if encoded is None:
            # Given a ready bias, transformers does not wait for a GPU to ask if there is padding.
            bias = padding_bias(attention_mask)
            encoded = self.roberta(self.row_of[batch.ids], attention_mask=bias).last_hidden_state
        states = self.project(encoded.float())
        if reach := self.settings.window:
            padded = F.pad(states * attention_mask[..., None], (0, 0, reach, reach))
            states = states + self.neighbours(padded.unfold(1, 2 * reach + 1, 1).flatten(2))
        return self.dropout(self.norm(states))


def join(
    cells: ImageTokens, text: Tensor, attention_mask: Tensor, embed_box: BoxEmbedding | None
) -> Memory:
    """Build the cross-encoder's input: each caption's cells, followed by its tokens."""
    image, positions = cells.states, cells.positions
    if embed_box is not None:
        positions = embed_box(cells.boxes)
        image = image + positions
    return Memory(
        torch.cat([image, text], dim=1),
        F.pad(positions, (0, 0, 0, text.shape[1])),  # tokens have RoBERTa's own
        padding_bias(torch.cat([cells.is_real, attention_mask], dim=1)),
    )
