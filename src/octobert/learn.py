"""Teach a model a new word from a few captioned images, with no boxes."""

from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

import torch
from torch import Tensor

from octobert.core.errors import InputError, located
from octobert.data.photographs import Photograph
from octobert.data.readers.trials import read_lesson
from octobert.data.records import GAP, Caption, Cloze
from octobert.data.spelling import find_uses, normalise_caption
from octobert.few_shot.meanings import pool_referent, with_meanings
from octobert.few_shot.rows import Method, with_words
from octobert.few_shot.states import encode_masks
from octobert.inference.captions import masked_cloze
from octobert.inference.predictor import Predictor
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.pixels import picture_of
from octobert.model.additions.taught_words import teachable_head
from octobert.model.base import Model

MAX_EXAMPLES, MAX_LETTERS = 1000, 60
AROUND_A_WORD = " .,;:!?\"'‘’“”"
Example = tuple[Photograph, str]  # an image, and a caption that uses the word


def learn(
    model: Model, word: str, examples: Iterable[Example], method: Method | None = None
) -> Model:
    """Teach a word, so that the model can predict it, read it and find its referent.

    Args:
        model: The model to start from. It is not changed.
        word: The new word, or a name of several words. Teaching a word again adds to its examples.
        examples: Pairs of an image and a caption that contains the word. About eight are enough.
        method: Other hyperparameters than the default ones.

    Returns:
        A new model that also knows the word. It shares all other weights with `model`.
    """
    return _learn(model, word, {f"Example {n}": pair for n, pair in enumerate(examples, 1)}, method)


def learn_from_file(
    model: Model, word: str, path: str | Path, method: Method | None = None
) -> Model:
    """Teach a word from a file of examples, as `learn` does from a list.

    Args:
        model: The model to start from. It is not changed.
        word: The new word, or a name of several words.
        path: JSON Lines with the keys `image` (relative to the file's folder) and `caption`.
        method: Other hyperparameters than the default ones.

    Returns:
        A new model that also knows the word.
    """
    return _learn(model, word, read_lesson(path), method)


def _learn(model: Model, word: str, examples: dict[str, Example], method: Method | None) -> Model:
    teachable_head(model)
    word = normalize("NFC", " ".join(word.split())).strip(AROUND_A_WORD)
    if not 0 < len(word) <= MAX_LETTERS or GAP in normalise_caption(word).text:
        raise InputError(f"Teach one word or name of up to {MAX_LETTERS} letters, not {word!r}")
    if not 0 < len(examples) <= MAX_EXAMPLES:
        raise InputError(f"`learn` takes 1 to {MAX_EXAMPLES:,} examples, not {len(examples):,}")
    # Every example is checked before the first is encoded, which is the slow part.
    uses_at = {}
    for place, (image, caption) in examples.items():
        with located(place):
            uses_at[place] = _uses(word, image, caption)
    spellings = {use.word for uses in uses_at.values() for use in uses if use.start}
    word = word.lower() if word.lower() in spellings else word  # "Dog" is the old word "dog"
    predictor, states, referents = Predictor(model), [], []
    for place, uses in uses_at.items():
        with located(place):
            for use in uses:
                state, referent = encode_use(predictor, use)
                states.append(state)
                referents.append(referent)
    taught = with_words(model, {word: torch.stack(states)}, method)
    if not model.settings.sees:
        return taught
    return with_meanings(taught, {word: torch.stack(referents)})


def encode_use(
    predictor: Predictor, use: Cloze, cache: FeatureCache | None = None
) -> tuple[Tensor, Tensor]:
    """Mask one use of a word. Return the state there, and the image features of its referent."""
    model = predictor.model
    # The model reads the example in the form in which `predict` would give it. Taught words in it
    # are read by their spelling, so that the order of teaching does not matter.
    items = predictor.tokeniser.clozes([masked_cloze(model, use.picture, use.prompt)])
    (masked,) = encode_masks(model, items, cache, teachable_head(model).experience.language_prior)
    if not model.settings.sees:
        return masked.states[0], torch.empty(0)
    return masked.states[0], pool_referent(predictor.features(use.picture), masked.boxes)


def _uses(word: str, image: Photograph, caption: str) -> list[Cloze]:
    text = normalise_caption(caption).text
    found = find_uses(word, text)
    if GAP in text:
        raise InputError(f"the caption has a {GAP}. Write {word!r} in its place.")
    if not found:
        raise InputError(f"the caption lacks the word {word!r}: {caption[:80]!r}")
    example = Caption(picture_of(image), text, ())
    return [Cloze(example, *use, ()) for use in found]
