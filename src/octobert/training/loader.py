"""The batches of a training run. Their order, crops and masks depend only on the seed and step.

A resumed run therefore needs no saved shuffle, and the number of processes changes no batch.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octobert.core.devices import CPU
from octobert.core.errors import InputError
from octobert.core.settings import Profile
from octobert.data.records import Picture
from octobert.inputs.absence import BLANK, bare_examples, blank_pictures, no_picture, unmasked
from octobert.inputs.batches import Batch, collate
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.pixels import View, boxes_in_crop, random_view, read_pixels
from octobert.inputs.presence_questions import PresenceQuestions
from octobert.inputs.text_cache import TextCache
from octobert.inputs.tokens import Example, Masked, Tokeniser, count_tokens
from octobert.training.augmentation import augment_grid, mask_pattern, mask_tokens

ORDER, MASKS, GRIDS, PICTURES = range(4)  # independent random streams
SHAPE_BUCKET = 64  # pixels


class Group(NamedTuple):
    """Captions that use the same crop of an image, and so one pass through the backbone."""

    members: list[int]
    view: View | None  # None with cached features


Slot = tuple[int, Group]  # a caption's index, and its group


class BatchLoader:
    """`loader[step]` is one process's part of that step's batch, as a list of micro-batches.

    With `model.absence`, the attribute `examples` holds the captions and then some phrases that
    stand alone ("bare" phrases). Each epoch uses a random sample of those.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        profile: Profile,
        features: FeatureCache | None,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self.profile, self.features = profile, features
        self.rank, self.processes = rank, processes
        self.settings = profile.training
        if not processes <= self.settings.batch_size <= len(examples):
            raise InputError(
                f"training.batch_size is {self.settings.batch_size}, but must lie between the "
                f"number of processes ({processes}) and of captions ({len(examples)})"
            )
        self.tokeniser = Tokeniser(profile.model)
        wanted = round(profile.model.absence * self.settings.bare_phrases * len(examples))
        bare = bare_examples(examples, self.tokeniser) if wanted else []
        self.examples, self.captions = [*examples, *bare], len(examples)
        self.phrases = min(wanted, len(bare))
        is_asked = profile.model.absence and profile.model.sees
        self.questions = PresenceQuestions(examples, self.tokeniser) if is_asked else None
        self.epoch_steps = (self.captions + self.phrases) // self.settings.batch_size
        # Noise comes from the captions' own tokens, so it never brings in an unseen word.
        self.replacements = np.flatnonzero(count_tokens(examples, len(self.tokeniser)))
        self._epoch: tuple[int, list[list[Slot]]] = -1, []

    def __len__(self) -> int:
        return self.settings.last_step

    def __getitem__(self, step: int) -> list[Batch]:
        slots = self.plan(step)
        own = np.array_split(np.arange(len(slots)), self.processes)[self.rank]
        parts = np.array_split(own, math.ceil(len(own) / self.profile.runtime.micro_batch))
        return [self._batch(step, [slots[slot] for slot in part]) for part in parts]

    def plan(self, step: int) -> list[Slot]:
        """List the captions of the step's global batch."""
        epoch, batch = divmod(step, self.epoch_steps)
        if self._epoch[0] != epoch:
            self._epoch = epoch, self.plan_epoch(epoch)
        return self._epoch[1][batch]

    def rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.profile.seed, *keys])

    def plan_epoch(self, epoch: int) -> list[list[Slot]]:
        """Shuffle the captions into batches, keeping groups whole and similar sizes together."""
        rng = self.rng(ORDER, epoch)
        size, sharing = self.settings.batch_size, self.settings.captions_per_image
        by_image = defaultdict(list)
        order = rng.permutation(len(self.examples))
        is_bare = order >= self.captions
        is_used = ~is_bare | (is_bare.cumsum() <= self.phrases)
        for index in order[is_used].tolist():
            by_image[self.examples[index].picture.id].append(index)
        groups = [
            self._group(captions[start : start + sharing], rng)
            for captions in by_image.values()
            for start in range(0, len(captions), sharing)
        ]
        slots = [(i, groups[g]) for g in rng.permutation(len(groups)) for i in groups[g].members]
        slots = slots[: len(slots) // size * size]  # drop the last, incomplete batch
        if pool := self.settings.bucket_batches * size:
            for start in range(0, len(slots), pool):
                slots[start : start + pool] = sorted(slots[start : start + pool], key=self._bucket)
        starts = rng.permutation(len(slots) // size) * size
        return [slots[start : start + size] for start in starts]

    def _group(self, members: list[int], rng: np.random.Generator) -> Group:
        if self.profile.model.image.square:
            return Group(members, None)
        boxes = np.concatenate([self.examples[index].boxes for index in members])
        picture, image = self.examples[members[0]].picture, self.profile.model.image
        return Group(members, random_view(picture, boxes, image, self.settings.augmentation, rng))

    def _bucket(self, slot: Slot) -> tuple[int, int, int]:
        """Return a sort key of image shape and caption length, which is equal within a group."""
        members, view = slot[1]
        # A bare phrase borrows a caption's length, or whole batches would have no mask.
        length = max(len(self.examples[index % self.captions].ids) for index in members)
        if view is None:
            return 0, 0, length
        return view.height // SHAPE_BUCKET, view.width // SHAPE_BUCKET, length

    def _batch(self, step: int, slots: list[Slot]) -> Batch:
        items, image_of = [], []
        images: list[Tensor] = []
        shown: list[Picture | None] = []
        for group, members in groupby(slots, key=lambda slot: slot[1]):
            picture, image, boxes = self._augmented(step, group)
            for index, _ in members:
                example, moved = self.examples[index], boxes[group.members.index(index)]
                example = replace(example, boxes=moved, box_tokens=example.box_tokens[: len(moved)])
                items.append(self._masked(example, step, index))
                image_of.append(len(images))
            images.append(image)
            shown.append(picture)
        batch = self._with_states(collate(items, images, image_of, self.tokeniser.pad_id))
        if self.questions and (asked := self.questions.about(shown)):
            phrases, answers = asked
            batch = batch._replace(phrases=self._with_states(phrases), phrase_answers=answers)
        return batch

    def _with_states(self, batch: Batch) -> Batch:
        texts = self._text_cache()
        return texts.add_to(batch) if texts else batch

    def fill(self, device: torch.device = CPU) -> None:
        """Cache the frozen RoBERTa's output for the whole run, so that no step waits for it."""
        if texts := self._text_cache(device):
            steps = range(len(self))
            uses = ((step, index) for step in steps for index, _ in self.plan(step))
            if (patterns := self.settings.mask_patterns or 1) * self.epoch_steps < len(steps):
                # Each epoch drops a few captions, so the first few do not show every pattern.
                epochs = range(0, patterns * self.epoch_steps, self.epoch_steps)
                uses = ((step, index) for step in epochs for index in range(len(self.examples)))
            texts.fill(self._masked(self.examples[i], step, i).ids for step, i in uses)
            if self.questions:
                texts.fill(item.ids for item in self.questions.items.values())

    def _text_cache(self, device: torch.device = CPU) -> TextCache | None:
        text = self.profile.model.text
        if self.features is None or not (text.cacheable and self.settings.mask_patterns):
            return None
        return TextCache(self.features.root, text, device, self.features.precision)

    def mask(self, example: Example, turn: int, rng: np.random.Generator) -> Masked:
        """Mask a caption as this run does: with its fixed pattern `turn`, or else at random."""
        if self.settings.mask_patterns:
            return mask_pattern(example, self.settings, self.tokeniser.mask_id, turn)
        return mask_tokens(example, self.settings, self.tokeniser.mask_id, self.replacements, rng)

    def _masked(self, example: Example, step: int, index: int) -> Masked:
        if index >= self.captions:
            return unmasked(example)
        turn = self.profile.seed + index + step // self.epoch_steps  # a new one in each epoch
        return self.mask(example, turn, self.rng(MASKS, step, index))

    def _augmented(
        self, step: int, group: Group
    ) -> tuple[Picture | None, Tensor, list[NDArray[np.float32]]]:
        """Return the group's picture, its augmented image, and each member's boxes in that image.

        The picture is None if the group is shown no image, or a blank one.
        """
        examples = [self.examples[index] for index in group.members]
        picture, boxes = examples[0].picture, [example.boxes for example in examples]
        if not self.profile.model.sees:
            return None, torch.empty(0), boxes
        if self.profile.model.detector:
            assert self.features is not None
            return picture, self.features[picture], boxes
        if group.view is not None:
            boxes = [boxes_in_crop(part, group.view.crop) for part in boxes]
            return picture, read_pixels(picture, group.view), boxes
        assert self.features is not None
        rng = self.rng(PICTURES, step, group.members[0])
        if self.profile.model.absence and rng.random() < self.settings.no_picture:
            blank = self.features[blank_pictures()[rng.integers(len(blank_pictures()))]]
            nothing = blank if rng.random() < BLANK else no_picture(blank.shape[-1])
            return None, nothing, [part[:0] for part in boxes]
        mentions_left_or_right = any(example.mentions_left_or_right for example in examples)
        rng = self.rng(GRIDS, step, group.members[0])
        grid, boxes = augment_grid(
            self.features[picture], boxes, mentions_left_or_right, self.settings.augmentation, rng
        )
        return picture, grid, boxes
