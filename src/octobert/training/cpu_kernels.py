"""Faster dropout, in attention too, for training a model of the paper's size on a CPU.

No CPU profile has dropout, so only `bench` and trials of `paper` come here.

Shapes: B captions, H heads, N queries, S keys, D the width of a head.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from octobert.model.layers import Attention, Layer

TILED_FROM = 2**15  # attention weights in one head
_stock = ContextVar("stock", default=False)


def use_cpu_kernels(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, Attention):
            module.attend = attend
        elif isinstance(module, Layer):
            module.drop = dropout


@contextmanager
def stock_kernels() -> Iterator[None]:
    """Use torch's own attention and dropout on a CPU too, as the benchmark's baseline does."""
    token = _stock.set(True)
    try:
        yield
    finally:
        _stock.reset(token)


def _by_hand(like: Tensor) -> bool:
    return like.device.type == "cpu" and not torch.compiler.is_compiling() and not _stock.get()


@cache
def _draws(size: int, rate: float, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(size, generator=torch.Generator().manual_seed(size)) >= rate
    return kept.to(dtype) / (1 - rate)


def _mask(like: Tensor, rate: float) -> Tensor:
    """A dropout mask: a window at a random place in a fixed sequence of draws.

    A fresh draw for every attention weight would cost more than the attention.
    """
    count = like.numel()
    draws = _draws(2 ** count.bit_length() + 2**20, rate, like.dtype)
    start = int(torch.randint(2**20, ()))
    return draws[start : start + count].view(like.shape)


def dropout(states: Tensor, rate: float) -> Tensor:
    if rate == 0 or not _by_hand(states):
        return F.dropout(states, rate)
    return states * _mask(states, rate)


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, rate: float) -> Tensor:
    """Scaled dot-product attention, with dropout of its weights at `rate`."""
    if not _by_hand(query):
        return F.scaled_dot_product_attention(query, key, value, bias, rate)
    query = query * query.shape[-1] ** -0.5
    large = query.shape[2] * key.shape[2] >= TILED_FROM
    if rate and large and bias is not None and not bias.requires_grad:
        return _TiledAttention.apply(query, key, value, bias, rate)
    scores = query @ key.mT
    return dropout((scores if bias is None else scores.add_(bias)).softmax(dim=-1), rate) @ value


class _TiledAttention(torch.autograd.Function):
    """One head of one caption at a time, so that its (N, S) weights stay in the processor's cache.

    torch's own tiled kernel for CPUs has no dropout.
    """

    @staticmethod
    def forward(
        context: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float
    ) -> Tensor:
        weights = query.new_empty(*query.shape[:3], key.shape[2])  # (B, H, N, S)
        read, scratch = torch.empty_like(query), torch.empty_like(weights[0, 0])
        bias, context.masks = bias.expand_as(weights), {}
        for head in product(*map(range, query.shape[:2])):
            mask = context.masks[head] = _mask(scratch, rate)
            torch.addmm(bias[head], query[head], key[head].T, out=scratch)
            torch.softmax(scratch, -1, out=weights[head])
            torch.mm(torch.mul(weights[head], mask, out=scratch), value[head], out=read[head])
        context.save_for_backward(query, key, value, weights, read)
        return read

    @staticmethod
    def backward(context: Any, d_read: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        query, key, value, weights, read = context.saved_tensors
        d_query, d_key, d_value = map(torch.empty_like, (query, key, value))
        kept, d_scores = weights.new_empty(2, *weights.shape[2:])
        mean = (d_read * read).sum(dim=-1, keepdim=True)  # what softmax takes off each row
        for head, mask in context.masks.items():
            torch.mm(torch.mul(weights[head], mask, out=kept).T, d_read[head], out=d_value[head])
            torch.mm(d_read[head], value[head].T, out=d_scores)
            d_scores.mul_(kept).addcmul_(weights[head], mean[head], value=-1)
            torch.mm(d_scores, key[head], out=d_query[head])
            torch.mm(d_scores.T, query[head], out=d_key[head])
        return d_query, d_key, d_value, None, None
