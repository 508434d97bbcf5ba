"""Masking captions, and augmenting cached image features."""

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
    """Mask groundable tokens more often than others (the paper's section 3.1).

    As in BERT, 80% of the chosen tokens become `<mask>`, 10% become one of `replacements`, and 10%
    stay as they are.
    """
    rate = np.where(example.box_tokens.any(axis=0), settings.mask_groundable, settings.mask_other)
    rate[[0, -1]] = 0  # <s> and </s>
    choice, treatment = rng.random((2, len(rate)))
    masked = choice < rate
    noise = replacements[rng.integers(len(replacements), size=len(rate))]
    shown = np.where(treatment < 0.8, mask_id, np.where(treatment < 0.9, noise, example.ids))
    return Masked(example, np.where(masked, shown, example.ids), masked)


def mask_pattern(example: Example, settings: TrainingSettings, mask_id: int, turn: int) -> Masked:
    """Apply one of a caption's fixed patterns of whole-word masks, chosen by `turn`.

    The patterns ignore the seed, so that all runs can use one cache of RoBERTa's output. Each word
    has a random phase between 0 and 1, which advances by 1 / `mask_patterns` with each pattern. A
    word is masked while its phase is below its mask rate. Neighbouring groundable words are one
    step apart, so that "red" is masked while "shirt" is visible, as in a test example.
    """
    patterns, word_of = settings.mask_patterns, example.word_of
    assert patterns and word_of is not None and example.groundable is not None
    rng = np.random.default_rng([crc32(example.picture.id.encode()), len(example.ids)])
    phase = rng.random(word_of.max() + 1)
    groundable = np.unique(word_of[example.groundable])
    turns = (np.arange(len(groundable)) + rng.integers(patterns)) % patterns
    phase[groundable] = (turns + phase[groundable]) / patterns
    rate = np.full(len(phase), settings.mask_other)
    rate[groundable] = settings.mask_groundable
    masked = ((phase + turn % patterns / patterns) % 1 < rate)[word_of]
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

    The space that a shift leaves is filled by repeating the grid's edge, and a box at that edge
    stretches with it. A shift that would push most of a box out of the image is not made.
    """
    if not (settings.shift or settings.mirror or settings.channel_dropout):
        return grid, boxes
    rows, columns, channels = grid.shape
    feature_size = np.array([1 / columns, 1 / rows] * 2, np.float32)
    dx, dy = rng.integers(-settings.shift, settings.shift + 1, size=2)
    before = np.concatenate(boxes)
    at_edge = np.hstack(
        [before[:, :2] < feature_size[:2] / 2, before[:, 2:] > 1 - feature_size[2:] / 2]
    )
    shift = feature_size * np.array([dx, dy, dx, dy], np.float32)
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
