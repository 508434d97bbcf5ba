"""The transformer layer of the cross-encoder, the object decoder and the text decoder.

Shapes: B captions, N and S sequence lengths, D width, H heads.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.core.settings import ModelSettings
from octobert.model.dropout import Dropout, drop


class Memory(NamedTuple):
    """What attention attends to. As in DETR, positions are added to keys and not to values."""

    states: Tensor  # (B, S, D)
    positions: Tensor | None = None  # (B, S, D)
    bias: Tensor | None = None  # broadcasts to (B, H, N, S); −∞ hides a state


def padding_bias(is_real: Tensor) -> Tensor:
    """Turn a (B, S) mask into an attention bias that hides the padding."""
    return torch.where(is_real, 0.0, -torch.inf)[:, None, None, :]


def full_precision(like: Tensor) -> torch.autocast:
    """Suspend autocast: bfloat16 would round a coordinate or a cosine to 1 part in 256."""
    return torch.autocast(like.device.type, enabled=False)


def _with_positions(states: Tensor, positions: Tensor | None) -> Tensor:
    return states if positions is None else states + positions


def attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, dropout: float
) -> Tensor:
    """Compute scaled dot-product attention. On a CPU the plain formula beats the fused kernel."""
    if query.device.type != "cpu":
        return F.scaled_dot_product_attention(query, key, value, bias, dropout)
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    if bias is not None:
        scores += bias
    return drop(scores.softmax(dim=-1), dropout) @ value


class Attention(nn.Module):
    """Multi-head attention."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.heads, self.dropout = settings.heads, settings.dropout
        self.query = nn.Linear(settings.width, settings.width)
        self.key = nn.Linear(settings.width, settings.width)
        self.value = nn.Linear(settings.width, settings.width)
        self.output = nn.Linear(settings.width, settings.width)

    def forward(self, states: Tensor, positions: Tensor | None, memory: Memory) -> Tensor:
        query = self._split_heads(self.query(_with_positions(states, positions)))
        key = self._split_heads(self.key(_with_positions(memory.states, memory.positions)))
        value = self._split_heads(self.value(memory.states))
        bias = None if memory.bias is None else memory.bias.to(query.dtype)
        attended = attend(query, key, value, bias, self.dropout if self.training else 0.0)
        return self.output(attended.transpose(1, 2).flatten(2))

    def _split_heads(self, states: Tensor) -> Tensor:
        """Turn (B, N, D) into (B, H, N, D / H)."""
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)


class Layer(nn.Module):
    """Self-attention, then cross-attention if it is a decoder layer, then a feed-forward net."""

    def __init__(self, settings: ModelSettings, decoder: bool) -> None:
        super().__init__()
        self.pre_norm, self.dropout = settings.pre_norm, Dropout(settings.dropout)
        self.self_attention = Attention(settings)
        self.self_norm = nn.LayerNorm(settings.width)
        if decoder:
            self.cross_attention = Attention(settings)
            self.cross_norm = nn.LayerNorm(settings.width)
        self.expand = nn.Linear(settings.width, settings.feed_forward)
        self.contract = nn.Linear(settings.feed_forward, settings.width)
        self.feed_norm = nn.LayerNorm(settings.width)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def forward(
        self,
        states: Tensor,
        positions: Tensor | None = None,
        bias: Tensor | None = None,
        memory: Memory | None = None,
    ) -> Tensor:
        states = self._residual(
            states,
            self.self_norm,
            lambda x: self.self_attention(x, positions, Memory(x, positions, bias)),
        )
        if memory is not None:
            states = self._residual(
                states, self.cross_norm, lambda x: self.cross_attention(x, positions, memory)
            )
        return self._residual(states, self.feed_norm, self.feed_forward)

    def feed_forward(self, states: Tensor) -> Tensor:
        # With a 2-D input, ReLU can work in place, which saves a pass over the widest tensor.
        wide = self.expand(states.flatten(0, 1)).relu_()
        return self.contract(self.dropout(wide)).view_as(states)

    def _residual(self, x: Tensor, norm: nn.Module, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.pre_norm:
            return x + self.dropout(block(norm(x)))
        return norm(x + self.dropout(block(x)))


def stack(settings: ModelSettings, depth: int, decoder: bool) -> nn.ModuleList:
    return nn.ModuleList(Layer(settings, decoder) for _ in range(depth))
