"""Which tokens a training caption hides: drawn anew at each use, or one of a few fixed patterns."""

from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from octobert.data.tokens import Example, Masked
from octobert.settings import TrainingSettings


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
    hidden = chance < rate
    noise = replacements[rng.integers(len(replacements), size=len(rate))]
    shown = np.where(fate < 0.8, mask_id, np.where(fate < 0.9, noise, example.ids))
    return Masked(example, np.where(hidden, shown, example.ids), hidden)


def mask_pattern(example: Example, settings: TrainingSettings, mask_id: int, turn: int) -> Masked:
    """One of a caption's `mask_patterns`. They ignore the seed, so all runs share their states.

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
    hidden = ((place + turn % patterns / patterns) % 1 < rate)[word_of]
    hidden[[0, -1]] = False
    return Masked(example, np.where(hidden, mask_id, example.ids), hidden)
