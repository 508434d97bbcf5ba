"""An image encoder with transformer layers of its own, whose patches propose boxes."""

import math

from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.model.additions.box_embedding import BoxEmbedding
from octobert.model.additions.proposals import ProposalHead
from octobert.model.image_encoder import ImageEncoder, ImagePatches, pad_and_join
from octobert.model.layers import stack


class ProposingEncoder(ImageEncoder):
    """Each layer is a depthwise 3 × 3 convolution, which finds edges, and a transformer layer."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        width = settings.width
        self.embed_box = BoxEmbedding(width)
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, groups=width)
            for _ in range(settings.proposal_layers)
        )
        self.layers = stack(settings, settings.proposal_layers, decoder=False)
        self.last_norm = nn.LayerNorm(width)
        self.proposal_head = ProposalHead(width)

    def embed(self, grids: list[Tensor], multiple: int) -> ImagePatches:
        stacks = [self._embed_stack(features) for features in grids]
        states, positions, boxes = (
            pad_and_join(parts, multiple) for parts in zip(*stacks, strict=True)
        )
        proposals = self.proposal_head(states, boxes)
        return ImagePatches(states, positions, boxes, boxes[..., 2] > 0, proposals=proposals)

    def _embed_stack(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the states, positions and boxes of the patches of some images of one shape."""
        patches, rows = super().embed([features], 1), math.ceil(features.shape[1] / self.stack)
        states = patches.states + self.embed_box(patches.boxes[:1])
        for convolution, layer in zip(self.convolutions, self.layers, strict=True):
            grid = states.unflatten(1, (rows, -1)).movedim(-1, 1)
            states = layer(states + convolution(grid).movedim(1, -1).flatten(1, 2))
        return self.last_norm(states), patches.positions, patches.boxes
