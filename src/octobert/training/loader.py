"""What each training step reads. Order, views and masks are pure functions of seed and step.

So a resumed run needs no saved shuffle, and any number of processes see the same global batch.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octobert.data.batches import Batch, collate
from octobert.data.images import View, boxes_in_crop, random_view, read_pixels
from octobert.data.tokens import Example, Masked, Tokeniser, count_tokens
from octobert.errors import InputError
from octobert.features import CPU, FeatureCache, TextCache, augment_grid
from octobert.pipeline.profiles import Profile
from octobert.settings import TrainingSettings

ORDER, MASKS, GRIDS = range(3)  # independent random streams
SHAPE_BUCKET = 64  # pixels


class Group(NamedTuple):
    """Captions that share one view of an image, and so one pass through the backbone."""

    members: list[int]
    view: View | None  # None with cached features


Slot = tuple[int, Group]  # a caption's index, and its group


class BatchLoader:
    """`stream[step]` is one process's share of that step's batch, as micro-batches."""

    def __init__(
        self,
        examples: Sequence[Example],
        profile: Profile,
        features: FeatureCache | None,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self.examples, self.profile, self.features = examples, profile, features
        self.rank, self.processes = rank, processes
        self.settings = profile.training
        if not processes <= self.settings.batch_size <= len(examples):
            raise InputError(
                f"training.batch_size is {self.settings.batch_size}, but must lie between the "
                f"number of processes ({processes}) and of captions ({len(examples)})"
            )
        self.tokeniser = Tokeniser(profile.model)
        # Noise comes from the captions' own tokens, so it never brings in an unseen word.
        self.replacements = np.flatnonzero(count_tokens(examples, len(self.tokeniser)))
        self._epoch: tuple[int, list[list[Slot]]] = -1, []

    def __len__(self) -> int:
        return self.settings.last_step

    def __getitem__(self, step: int) -> list[Batch]:
        slots = self.plan(step)
        own = np.array_split(np.arange(len(slots)), self.processes)[self.rank]
        parts = np.array_split(own, -(-len(own) // self.profile.runtime.micro_batch))
        return [self._batch(step, [slots[slot] for slot in part]) for part in parts]

    def plan(self, step: int) -> list[Slot]:
        """The step's global batch."""
        epoch, batch = divmod(step, len(self.examples) // self.settings.batch_size)
        if self._epoch[0] != epoch:
            self._epoch = epoch, self.plan_epoch(epoch)
        return self._epoch[1][batch]

    def rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.profile.seed, *keys])

    def plan_epoch(self, epoch: int) -> list[list[Slot]]:
        rng = self.rng(ORDER, epoch)
        size, sharing = self.settings.batch_size, self.settings.captions_per_image
        by_image = defaultdict(list)
        for index in rng.permutation(len(self.examples)).tolist():
            by_image[self.examples[index].picture.id].append(index)
        groups = [
            self._group(captions[start : start + sharing], rng)
            for captions in by_image.values()
            for start in range(0, len(captions), sharing)
        ]
        slots = [(i, groups[g]) for g in rng.permutation(len(groups)) for i in groups[g].members]
        slots = slots[: len(slots) // size * size]
        if pool := self.settings.bucket_batches * size:
            for start in range(0, len(slots), pool):
                slots[start : start + pool] = sorted(slots[start : start + pool], key=self._bucket)
        return [slots[start : start + size] for start in rng.permutation(len(slots) // size) * size]

    def _group(self, members: list[int], rng: np.random.Generator) -> Group:
        if self.profile.model.image.square:
            return Group(members, None)
        boxes = np.concatenate([self.examples[index].boxes for index in members])
        picture, image = self.examples[members[0]].picture, self.profile.model.image
        return Group(members, random_view(picture, boxes, image, self.settings.augmentation, rng))

    def _bucket(self, slot: Slot) -> tuple[int, int, int]:
        """Like shapes, then like lengths, go together. The sort is stable, so groups stay whole."""
        members, view = slot[1]
        length = max(len(self.examples[index].ids) for index in members)
        if view is None:
            return 0, 0, length
        return view.height // SHAPE_BUCKET, view.width // SHAPE_BUCKET, length

    def _batch(self, step: int, slots: list[Slot]) -> Batch:
        items, image_of = [], []
        images: list[Tensor] = []
        for group, own in groupby(slots, key=lambda slot: slot[1]):
            image, boxes = self._look(step, group)
            for index, _ in own:
                example = replace(self.examples[index], boxes=boxes[group.members.index(index)])
                items.append(self._masked(example, step, index))
                image_of.append(len(images))
            images.append(image)
        batch = collate(items, images, image_of, self.tokeniser.pad_id)
        texts = self._text_cache()
        return texts.add_to(batch) if texts else batch

    def fill(self, device: torch.device = CPU) -> None:
        """Compute the frozen text states that the run will read, so that no step waits for them."""
        if texts := self._text_cache(device):
            epoch = len(self.examples) // self.settings.batch_size
            steps = range(min(len(self), epoch * (self.settings.mask_patterns or 1)))
            slots = ((step, index) for step in steps for index, _ in self.plan(step))
            texts.fill(self._masked(self.examples[i], step, i).ids for step, i in slots)

    def _text_cache(self, device: torch.device = CPU) -> TextCache | None:
        text = self.profile.model.text
        if self.features is None or not (text.cacheable and self.settings.mask_patterns):
            return None
        return TextCache(self.features.root, text, device)

    def _masked(self, example: Example, step: int, index: int) -> Masked:
        settings, mask_id = self.settings, self.tokeniser.mask_id
        if settings.mask_patterns:  # each epoch takes a caption's next pattern
            epoch = step // (len(self.examples) // settings.batch_size)
            return mask_pattern(example, settings, mask_id, self.profile.seed + index + epoch)
        rng = self.rng(MASKS, step, index)
        return mask_tokens(example, settings, mask_id, self.replacements, rng)

    def _look(self, step: int, group: Group) -> tuple[Tensor, list[NDArray[np.float32]]]:
        """The group's augmented image, and each member's boxes in it."""
        examples = [self.examples[index] for index in group.members]
        picture, boxes = examples[0].picture, [example.boxes for example in examples]
        if not self.profile.model.sees:
            return torch.empty(0), boxes
        if self.profile.model.detector:
            assert self.features is not None
            return self.features[picture], boxes
        if group.view is not None:
            crop = group.view.crop
            return read_pixels(picture, group.view), [boxes_in_crop(own, crop) for own in boxes]
        assert self.features is not None
        mentions_left_or_right = any(example.mentions_left_or_right for example in examples)
        rng = self.rng(GRIDS, step, group.members[0])
        return augment_grid(
            self.features[picture], boxes, mentions_left_or_right, self.settings.augmentation, rng
        )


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
