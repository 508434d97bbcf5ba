"""Dropout that is quick on a CPU too."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LEVELS = 2**16  # the number of values that 16 random bits can take


def drop(values: Tensor, rate: float) -> Tensor:
    """Set a random fraction `rate` of the values to 0, and scale up the rest to keep their mean.

    On a CPU, torch draws a random number for each value, which takes a quarter of a training step
    at the paper's size. We split each 64-bit random number among four values instead.
    """
    if not rate:
        return values
    if values.device.type != "cpu" or torch.compiler.is_compiling():
        return F.dropout(values, rate)
    numbers = values.new_empty(math.ceil(values.numel() / 4), dtype=torch.int64)
    draws = numbers.random_(-(2**63), None).view(torch.int16)[: values.numel()].view(values.shape)
    dropped_levels = math.floor(rate * LEVELS)
    is_kept = draws.ge_(dropped_levels - LEVELS // 2)  # the lowest draw is -LEVELS / 2
    return values * is_kept.to(values.dtype).div_(1 - dropped_levels / LEVELS)


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return drop(values, self.p if self.training else 0.0)
