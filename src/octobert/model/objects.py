"""The object decoder: queries become object embeddings and boxes.

Shapes: L layers, B captions, Q queries, C cells, D width, H heads.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.config import ModelSettings
from octobert.model.inputs import BoxEmbedding, cell_boxes
from octobert.model.layers import Memory, stack


def gaussian_bias(anchors: Tensor, cells: Tensor, heads: int) -> Tensor:
    """(B, H, Q, C) attention biases that fall off around each anchor box.

    The heads range from narrow to so wide that they see the whole image.
    """
    anchors, cells = anchors[:, :, None], cells[:, None]
    offsets = (cells[..., :2] - anchors[..., :2]) / (anchors[..., 2:] + cells[..., 2:])
    spreads = torch.logspace(-2, 1, heads, base=2, device=anchors.device).view(-1, 1, 1)
    return -offsets.square().sum(dim=-1)[:, None] / (2 * spreads**2)


class ObjectDecoder(nn.Module):
    """DETR's decoder. When `anchored`, each query holds a box that every layer refines."""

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
            self.anchors = nn.Parameter(_first_anchors(settings.queries).logit())
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)

    def forward(self, memory: Memory, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Every layer's (L, B, Q, D) object embeddings and (L, B, Q, 4) boxes.

        `cells` are the boxes of the memory's first states, which are the image's.
        """
        queries = self.queries.expand(len(memory.states), -1, -1)
        if self.anchored:
            return self._refine(queries, memory, cells)
        states, objects = torch.zeros_like(queries), []
        for layer in self.layers:
            states = layer(states, queries, memory=memory)
            objects.append(self.norm(states))
        embeddings = torch.stack(objects)
        return embeddings, self._box_logits(embeddings).sigmoid()

    def _refine(self, states: Tensor, memory: Memory, cells: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.anchors.expand(len(states), -1, -1)
        objects, boxes = [], []
        for layer in self.layers:
            anchors = logits.detach().sigmoid()
            positions = self.embed_box(anchors)
            bias = gaussian_bias(anchors, cells, self.heads)
            bias = F.pad(bias, (0, memory.states.shape[1] - cells.shape[1])) + memory.bias
            states = layer(states + positions, positions, memory=memory._replace(bias=bias))
            objects.append(self.norm(states))
            logits = logits + self._box_logits(objects[-1])
            boxes.append(logits.sigmoid())
            logits = logits.detach()
        return torch.stack(objects), torch.stack(boxes)

    def _box_logits(self, objects: Tensor) -> Tensor:
        # bfloat16 would round a coordinate to about 1 part in 256.
        with torch.autocast(objects.device.type, enabled=False):
            return self.box_head(objects.float())


def _first_anchors(count: int) -> Tensor:
    """Boxes from coarse to fine: the whole image, then grids of 2×2, 3×3 and so on."""
    sides = range(1, math.ceil((3 * count) ** (1 / 3)) + 1)
    return torch.cat([cell_boxes(side, side) for side in sides])[:count].clamp(max=0.9)
