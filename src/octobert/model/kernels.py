"""Attention and dropout. A GPU takes torch's fused kernels, and a CPU is faster without them."""

import torch
import torch.nn.functional as F
from torch import Tensor


def _by_hand(like: Tensor) -> bool:
    return like.device.type == "cpu" and not torch.compiler.is_compiling()


def _kept(like: Tensor, rate: float) -> Tensor:
    """Ones and zeros, four from each random number. torch's own draw takes four times as long."""
    count = like.numel()
    bits = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    return bits[:count].ge_(int(rate * 2**16) - 2**15).to(like.dtype).view(like.shape)


def dropout(states: Tensor, rate: float) -> Tensor:
    if rate == 0 or not _by_hand(states):
        return F.dropout(states, rate)
    return states * _kept(states, rate).mul_(1 / (1 - rate))


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, rate: float) -> Tensor:
    """Scaled dot-product attention, with dropout of its weights at `rate`."""
    if not _by_hand(query):
        return F.scaled_dot_product_attention(query, key, value, bias, rate)
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    weights = (scores if bias is None else scores.add_(bias)).softmax(dim=-1)
    if rate == 0:
        return weights @ value
    return (weights * _kept(weights, rate)) @ value / (1 - rate)
