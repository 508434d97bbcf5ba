"""The object decoder: queries become object embeddings and boxes.

Shapes: L layers, B captions, Q queries, C cells, F features, D width, H heads.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.model.covers import FineCover
from octobert.model.inputs import BoxEmbedding, ImageTokens, cell_boxes
from octobert.model.layers import Memory, full_precision, stack

COVER_SPREAD = 0.5


class Objects(NamedTuple):
    embeddings: Tensor  # (L, B, Q, D)
    boxes: Tensor  # (L, B, Q, 4)
    covers: Tensor | None = None  # (L, B, Q, F) log-probabilities over a fine grid


def nearness(anchors: Tensor, cells: Tensor) -> Tensor:
    """Compute (B, Q, C) log-Gaussians around the anchors, each as wide as its box plus a cell."""
    anchors, cells = anchors[:, :, None], cells[:, None]
    offsets = (cells[..., :2] - anchors[..., :2]) / (anchors[..., 2:] + cells[..., 2:])
    return -offsets.square().sum(dim=-1) / 2


def box_of_cells(weights: Tensor, cells: Tensor) -> Tensor:
    """Fit (B, Q, 4) boxes to the mean and variance of (B, Q, C) distributions over the cells.

    A uniform distribution of width w has variance w² / 12, so equal weights on a rectangle of
    cells give back that rectangle.
    """
    centres = weights @ cells[..., :2]
    variances = (weights @ cells[..., :2].square() - centres.square()).clamp(min=0)
    sizes = (12 * variances + weights @ cells[..., 2:].square()).sqrt()
    return torch.cat([centres, sizes], dim=-1)


class ObjectDecoder(nn.Module):
    """DETR's decoder.

    When `anchored`, each query holds a box and attends around it. After every layer it picks the
    nearby cells that resemble it, and its next box is theirs plus the box head's correction.
    With a `fine_grid` it picks among single features, and adds what they hold to its state.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.width
        self.heads, self.anchored = settings.heads, settings.anchored
        self.queries = nn.Parameter(torch.randn(settings.queries, width))
        self.layers = stack(settings, settings.object_layers, decoder=True)
        self.norm = nn.LayerNorm(width)
        last = nn.Linear(width, 4)
        self.box_head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), last
        )
        if self.anchored:
            self.embed_box = BoxEmbedding(width)
            self.cover = nn.Linear(width, width)
            self.anchors = nn.Parameter(_first_anchors(settings.queries).logit())
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)
        if settings.fine_grid:
            self.fine_cover = FineCover(width)

    def forward(self, memory: Memory, cells: ImageTokens) -> Objects:
        """Return every layer's objects. The memory's first states are those of the `cells`."""
        queries = self.queries.expand(len(memory.states), -1, -1)
        if self.anchored:
            return self._refine(queries, memory, cells)
        states, objects = torch.zeros_like(queries), []
        for layer in self.layers:
            states = layer(states, queries, memory=memory)
            objects.append(self.norm(states))
        embeddings = torch.stack(objects)
        with full_precision(embeddings):
            return Objects(embeddings, self.box_head(embeddings.float()).sigmoid())

    def _refine(self, states: Tensor, memory: Memory, cells: ImageTokens) -> Objects:
        assert memory.bias is not None
        (_, count, width), fine = cells.states.shape, cells.fine
        # The heads range from narrow to so wide that they see the whole image.
        spreads = torch.logspace(-2, 1, self.heads, base=2, device=states.device).view(-1, 1, 1)
        anchors = self.anchors.sigmoid().expand(len(states), -1, -1)
        objects, boxes, covers = [], [], []
        for layer in self.layers:
            positions, near = self.embed_box(anchors), nearness(anchors.detach(), cells.boxes)
            bias = F.pad(near[:, None] / spreads**2, (0, memory.states.shape[1] - count))
            states = layer(
                states + positions, positions, memory=memory._replace(bias=bias + memory.bias)
            )
            objects.append(self.norm(states))
            likeness = self.cover(objects[-1]) @ memory.states[:, :count].mT / width**0.5
            covering = likeness + near / COVER_SPREAD**2 + memory.bias[:, 0, :, :count]
            if fine:
                cover, read = self.fine_cover(objects[-1], covering, fine)
                covers.append(cover)
                states = states + read
                objects[-1] = self.norm(states)
            weights = covers[-1].exp() if fine else covering.softmax(dim=-1)
            with full_precision(states):
                rough = box_of_cells(weights, (fine or cells).boxes).clamp(0.03, 0.97).logit()
                boxes.append((rough + self.box_head(objects[-1].float())).sigmoid())
            anchors = boxes[-1].detach()
        return Objects(*(torch.stack(part) for part in (objects, boxes, covers) if part))


def _first_anchors(count: int) -> Tensor:
    """List boxes from coarse to fine: the whole image, then grids of 2×2, 3×3 and so on."""
    sides = range(1, math.ceil((3 * count) ** (1 / 3)) + 1)
    return torch.cat([cell_boxes(side, side) for side in sides])[:count].clamp(max=0.9)
