"""The sequence that the cross-encoder works on: an image's patches, then its caption's tokens.

Shapes: B captions, P image patches, T tokens, F fine-grid features, D width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from octobert.model.image_encoder import ImagePatches
from octobert.model.layers import Memory, padding_bias


class JointSequence(NamedTuple):
    states: Tensor  # (B, P + T, D)
    positions: Tensor  # (B, P + T, D) zero at the tokens, which have RoBERTa's own positions
    bias: Tensor  # (B, 1, 1, P + T) −∞ at padding
    patch_count: int  # P
    attention_maps: Tensor | None = None  # each token's, over our fine grid or our proposals

    @property
    def image(self) -> Tensor:
        return self.states[:, : self.patch_count]

    @property
    def text(self) -> Tensor:
        return self.states[:, self.patch_count :]

    def as_memory(self) -> Memory:
        return Memory(self.states, self.positions, self.bias)


def concatenate(patches: ImagePatches, tokens: Tensor, attention_mask: Tensor) -> JointSequence:
    """Join each caption's (B, T, D) token states to the end of its image's patches."""
    return JointSequence(
        states=torch.cat([patches.states, tokens], dim=1),
        positions=F.pad(patches.positions, (0, 0, 0, tokens.shape[1])),
        bias=padding_bias(torch.cat([patches.is_real, attention_mask], dim=1)),
        patch_count=patches.states.shape[1],
    )
