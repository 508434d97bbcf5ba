"""The object decoder: learned queries become object embeddings and boxes, as in DETR.

Shapes: L layers, B captions, Q queries, F fine-grid features, D width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.model.image_encoder import ImagePatches
from octobert.model.joint_sequence import JointSequence
from octobert.model.layers import full_precision, stack


class Objects(NamedTuple):
    embeddings: Tensor  # (L, B, Q, D)
    boxes: Tensor  # (L, B, Q, 4) centre x, centre y, width and height, as fractions of the image
    attention_maps: Tensor | None = None  # (L, B, Q, F) only with our fine grid


class ObjectDecoder(nn.Module):
    """DETR's decoder, and the three-layer MLP that predicts each object's box."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.width
        self.queries = nn.Parameter(torch.randn(settings.queries, width))
        self.layers = stack(settings, settings.object_layers, decoder=True)
        self.norm = nn.LayerNorm(width)
        last = nn.Linear(width, 4)  # built first: a seed's initial weights depend on the order
        self.box_head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), last
        )

    def forward(self, joint: JointSequence, patches: ImagePatches) -> Objects:
        """Return the objects after every layer, since the losses are applied to each."""
        queries = self.queries.expand(len(joint.states), -1, -1)
        states = torch.zeros_like(queries)
        per_layer = []
        for layer in self.layers:
            states = layer(states, positions=queries, memory=joint.as_memory())
            per_layer.append(self.norm(states))
        embeddings = torch.stack(per_layer)
        with full_precision(embeddings):
            return Objects(embeddings, self.box_head(embeddings.float()).sigmoid())

    def embed_positions(self, patches: ImagePatches) -> ImagePatches:
        """Give the patches the position embeddings that this decoder expects: DETR's, unchanged."""
        return patches
