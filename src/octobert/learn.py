"""Teaching a model a word from a few pictures with captions, and no boxes."""

from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

import torch

from octobert.core.errors import InputError, located
from octobert.data.photographs import Photograph
from octobert.data.readers.trials import read_lesson
from octobert.data.records import GAP, Caption, Cloze
from octobert.data.spelling import find_uses, normalise_caption
from octobert.few_shot.rows import Method, with_words
from octobert.few_shot.states import word_states
from octobert.inputs.pixels import picture_of
from octobert.model.additions.taught_words import teachable_head
from octobert.model.base import Model

MAX_EXAMPLES, MAX_LETTERS = 1000, 60
Example = tuple[Photograph, str]  # a picture, and a caption that uses the word


def learn(
    model: Model, word: str, examples: Iterable[Example], method: Method | None = None
) -> Model:
    """Return a model that also knows `word`, which may be a name of several words.

    The given one stays as it is.
    """
    return _learn(model, word, {f"Example {n}": pair for n, pair in enumerate(examples, 1)}, method)


def learn_from_file(
    model: Model, word: str, path: str | Path, method: Method | None = None
) -> Model:
    """Do the same from JSON Lines of `image` (relative to the file) and `caption`."""
    return _learn(model, word, read_lesson(path), method)


def _learn(model: Model, word: str, examples: dict[str, Example], method: Method | None) -> Model:
    teachable_head(model)
    word = normalize("NFC", " ".join(word.split()))
    if not 0 < len(word) <= MAX_LETTERS or GAP in normalise_caption(word).text:
        raise InputError(f"Teach one word or name, of up to {MAX_LETTERS} letters: not {word!r}")
    if not 0 < len(examples) <= MAX_EXAMPLES:
        raise InputError(f"A lesson takes 1 to {MAX_EXAMPLES:,} examples, not {len(examples):,}")
    # Every example is checked before the first is read, which is the slow part.
    shots = {}
    for place, (image, caption) in examples.items():
        with located(place):
            shots[place] = _uses(word, image, caption)
    spellings = {shot.word for uses in shots.values() for shot in uses if shot.start}
    word = word.lower() if word.lower() in spellings else word  # "Dog" is the old word "dog"
    states = []
    for place, uses in shots.items():
        with located(place):
            states.append(word_states(model, uses, None))
    return with_words(model, {word: torch.cat(states)}, method)


def _uses(word: str, image: Photograph, caption: str) -> list[Cloze]:
    text = normalise_caption(caption).text
    found = find_uses(word, text)
    if GAP in text:
        raise InputError(f"the caption has a {GAP}. Write {word!r} in its place.")
    if not found:
        raise InputError(f"the caption lacks the word {word!r}: {caption[:80]!r}")
    shot = Caption(picture_of(image), text, ())
    return [Cloze(shot, *use, ()) for use in found]
