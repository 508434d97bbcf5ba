"""What makes each use of a caption differ: its masks, and the shift of its cached features."""

from zlib import crc32

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octobert.core.settings import Augmentation, TrainingSettings
from octobert.inputs.tokens import Example, Masked


def mask_tokens(
    example: Example,
    settings: TrainingSettings,
    mask_id: int,
    replacements: NDArray[np.int64],
    rng: np.random.Generator,
) -> Masked:
    """Hide groundable tokens more often than others; then 80% masks, 10% noise, 10% unchanged."""
    rate = np.where(example.box_tokens.any(axis=0), settings.mask_groundable, settings.mask_other)
    rate[[0, -1]] = 0
    chance, fate = rng.random((2, len(rate)))
    masked = chance < rate
    noise = replacements[rng.integers(len(replacements), size=len(rate))]
    shown = np.where(fate < 0.8, mask_id, np.where(fate < 0.9, noise, example.ids))
    return Masked(example, np.where(masked, shown, example.ids), masked)


def mask_pattern(example: Example, settings: TrainingSettings, mask_id: int, turn: int) -> Masked:
    """Apply one of a caption's `mask_patterns`. They ignore the seed, so runs share their states.

    Whole words are hidden. Each has a place on a circle, which turns by an equal step from one
    pattern to the next, and is hidden while it lies in the first `rate` of the circle. Neighbouring
    groundable words lie a step apart: as in a test, "red" is hidden while "shirt" shows.
    """
    patterns, word_of = settings.mask_patterns, example.word_of
    assert patterns and word_of is not None and example.groundable is not None
    rng = np.random.default_rng([crc32(example.picture.id.encode()), len(example.ids)])
    place = rng.random(word_of.max() + 1)
    groundable = np.unique(word_of[example.groundable])
    turns = (np.arange(len(groundable)) + rng.integers(patterns)) % patterns
    place[groundable] = (turns + place[groundable]) / patterns
    rate = np.full(len(place), settings.mask_other)
    rate[groundable] = settings.mask_groundable
    masked = ((place + turn % patterns / patterns) % 1 < rate)[word_of]
    masked[[0, -1]] = False
    return Masked(example, np.where(masked, mask_id, example.ids), masked)


def augment_grid(
    grid: Tensor,
    boxes: list[NDArray[np.float32]],
    mentions_left_or_right: bool,
    settings: Augmentation,
    rng: np.random.Generator,
) -> tuple[Tensor, list[NDArray[np.float32]]]:
    """Shift and mirror a grid of cached features, with the boxes of each of its captions.

    The grid's edge is repeated into the gap that a shift leaves. A box at that edge stretches with
    it, and a shift that would push most of a box out of the picture is not made.
    """
    if not (settings.shift or settings.mirror or settings.channel_dropout):
        return grid, boxes
    rows, columns, channels = grid.shape
    cell = np.array([1 / columns, 1 / rows] * 2, np.float32)
    dx, dy = rng.integers(-settings.shift, settings.shift + 1, size=2)
    before = np.concatenate(boxes)
    at_edge = np.hstack([before[:, :2] < cell[:2] / 2, before[:, 2:] > 1 - cell[2:] / 2])
    shift = cell * np.array([dx, dy, dx, dy], np.float32)
    stretches = at_edge & (shift * [1, 1, -1, -1] > 0)
    after = np.where(stretches, before, before + shift).clip(0, 1)
    if (after[:, 2:] - after[:, :2] < (before[:, 2:] - before[:, :2]) / 2).any():
        after, dx, dy = before, 0, 0
    row = (np.arange(rows) - dy).clip(0, rows - 1)
    column = (np.arange(columns) - dx).clip(0, columns - 1)
    if rng.random() < settings.mirror and not mentions_left_or_right:
        column = column[::-1]
        after = np.stack([1 - after[:, 2], after[:, 1], 1 - after[:, 0], after[:, 3]], axis=1)
    grid = torch.from_numpy(grid.numpy()[row[:, None], column])
    if settings.channel_dropout:
        kept = (rng.random(channels) >= settings.channel_dropout) / (1 - settings.channel_dropout)
        grid *= torch.from_numpy(kept).to(grid.dtype)
    return grid, np.split(after, np.cumsum([len(part) for part in boxes])[:-1])
