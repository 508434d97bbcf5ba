"""Few-shot fine-tuning (section 4.2): masked language modelling alone, with no boxes."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from octobert.core.errors import InputError, TrainingError
from octobert.core.settings import Profile
from octobert.data.records import Caption, Cloze, Picture
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.tokens import Example, Tokeniser
from octobert.model.base import Model
from octobert.model.losses import count_targets
from octobert.training.distributed import ProcessGroup
from octobert.training.loader import BatchLoader
from octobert.training.trainer import Trainer

SMALLEST_SCALE = 2**-16


class Pair(NamedTuple):
    """One image and its caption. The learner is not told which of the words is the new one."""

    picture: Picture
    text: str


class Lesson(NamedTuple):
    """The examples and hyperparameters of one few-shot fine-tuning.

    Attributes:
        pairs: The captioned images, as `first_pairs` returns them.
        steps: The number of optimiser steps.
        rate: The learning rate.
        mask_rate: The probability of masking a token, which is the same for every token.
    """

    pairs: list[Pair]
    steps: int
    rate: float
    mask_rate: float


def first_shots(shots: Sequence[Cloze], word: str, count: int, skip: int = 0) -> list[Cloze]:
    """Take `count` examples of a word after its first `skip`, wrapping around at the end."""
    of_word = [shot for shot in shots if shot.word == word]
    return [of_word[(skip + n) % len(of_word)] for n in range(min(count, len(of_word)))]


def first_pairs(
    shots: Sequence[Cloze], words: Iterable[str], count: int, skip: int = 0
) -> list[Pair]:
    """Choose the few-shot examples of some words, and strip them of their boxes.

    Args:
        shots: The examples to choose from, such as `study.gova.shots`.
        words: The words to be learned.
        count: The number of examples of each word.
        skip: How many examples of each word to pass over first, for an independent draw.

    Returns:
        The image and caption of each chosen example.
    """
    chosen = (shot for word in words for shot in first_shots(shots, word, count, skip))
    return [Pair(shot.picture, shot.caption.text) for shot in chosen]


def lesson_profile(profile: Profile, lesson: Lesson) -> Profile:
    """Adapt pre-training's settings to few-shot fine-tuning, which has no box losses."""
    before = profile.training
    training = {
        "steps": lesson.steps,
        "stop": 1,
        "rounds": 1,
        "snapshots": [],
        "drops": [],
        "batch_size": min(profile.few_shot.batch_size, len(lesson.pairs)),
        "captions_per_image": 1,
        "bucket_batches": 0,
        "augmentation.crop": 0,  # with no box to keep, a crop could cut the object out
        "no_picture": 0,
        "mask_other": lesson.mask_rate,
        # Enough fixed patterns to mask every word, since any could be the new one.
        "mask_patterns": before.mask_patterns and min(math.ceil(1 / (lesson.mask_rate or 1)), 100),
        "weights": {"l1": 0, "giou": 0, "position": 0, "contrastive": 0},
        "rate": lesson.rate,
        "text_rate": lesson.rate * before.text_rate / before.rate,
    }
    return profile.changed({"training": training, "runtime.compile": False})


def teach(model: Model, lesson: Lesson, profile: Profile, features: FeatureCache | None) -> Model:
    """Fine-tune a copy of a model on a few examples, as the paper does, with a fresh optimiser.

    Args:
        model: The pre-trained model. It is not changed.
        lesson: The examples and the hyperparameters.
        profile: The settings with which the model was pre-trained.
        features: The cache of image features, such as `study.features`, or None to read pixels.

    Returns:
        The fine-tuned copy, in evaluation mode.
    """
    profile = lesson_profile(profile, lesson).changed({"model.text": model.settings.text})
    captions = [Caption(picture, text, ()) for picture, text in lesson.pairs]
    tokeniser = Tokeniser(model.settings)
    loader = BatchLoader(check_vocabulary(model, tokeniser.examples(captions)), profile, features)
    return take_lesson(model.clone(), lesson, [loader])


def check_vocabulary(model: Model, examples: list[Example]) -> list[Example]:
    """Refuse examples with a token for which the model has no output embedding."""
    row_of = model.word_head.row_of.cpu().numpy()
    for example in examples:
        ids = example.ids[1:-1]
        if len(unknown := ids[row_of[ids] < 0]):
            raise InputError(
                f"A caption of image {example.picture.id} has the token "
                f"{Tokeniser(model.settings).decode(unknown)[0]!r}, which the model's vocabulary "
                "lacks. Reword the caption, or use `learn`, which adds words."
            )
    return examples


def take_lesson(model: Model, lesson: Lesson, loaders: Sequence[BatchLoader]) -> Model:
    """Train in place. Each step adds up a batch of every loader, under that loader's losses."""
    profile = loaders[0].profile
    trainer = Trainer(model, profile, ProcessGroup(profile.runtime))
    for loader in loaders:
        loader.fill(model.device)
    torch.manual_seed(profile.seed)
    step = 0
    # Under float16 a step is taken again until the loss scale is low enough for it.
    while step < lesson.steps and trainer.scaler.get_scale() > SMALLEST_SCALE:
        for loader in loaders:
            batches = loader[step]
            trainer.accumulate(batches, count_targets(batches), loader.settings)
        step += trainer.optimiser_step(step)
    if step < lesson.steps or not trainer.finite():
        raise TrainingError(
            f"Few-shot fine-tuning diverged at learning rate {lesson.rate}. Lower few_shot.rates."
        )
    if model.words:
        model.words |= {word for pair in lesson.pairs for word in pair.text.split()}
    return model.eval()
