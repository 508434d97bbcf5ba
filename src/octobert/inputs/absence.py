"""What a model needs in order to say "not there": phrases alone, and pictures of nothing."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import groupby, product

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from octobert.data.records import Box, Caption, Phrase, Picture
from octobert.data.spelling import as_subject
from octobert.inputs.pixels import picture_of
from octobert.inputs.tokens import Example, Tokeniser

BLANK = 0.25  # this share of the captions that lose their picture get one of a single colour


def no_picture(channels: int) -> Tensor:
    """Return what a model reads in place of a picture: a single feature of zeros."""
    return torch.zeros(1, 1, channels)


@cache
def blank_pictures() -> list[Picture]:
    return [picture_of(Image.new("RGB", (64, 64), c)) for c in product((0, 128, 255), repeat=3)]


def bare_caption(picture: Picture, phrase: str, boxes: Sequence[Box] = ()) -> Caption:
    """Make a sentence of a phrase alone, such as "A dog ."."""
    text = as_subject(phrase)
    return Caption(picture, f"{text} .", (Phrase(0, len(text), tuple(boxes)),))


def bare_examples(examples: Sequence[Example], tokeniser: Tokeniser) -> list[Example]:
    """Draw one boxed phrase for every two captions, with a better chance for rare nouns.

    They ignore the seed, so that runs share their text states.
    """
    if not (phrases := [phrase for example in examples for phrase in _phrases(example, tokeniser)]):
        return []
    nouns = [text.split()[-1].lower() for _, text, _ in phrases]
    chances = np.array([*map(Counter(nouns).get, nouns)]) ** -0.5
    rng = np.random.default_rng(0)
    drawn = rng.choice(len(phrases), len(examples) // 2, p=chances / chances.sum())
    return tokeniser.examples([bare_caption(*phrases[index]) for index in drawn])


def _phrases(example: Example, tokeniser: Tokeniser) -> list[tuple[Picture, str, list[Box]]]:
    """Read a caption's phrases off its runs of tokens that have the same boxes."""
    found = []
    tokens = zip(example.ids.tolist(), example.box_tokens.T.tolist(), strict=True)
    for owns, run in groupby(tokens, key=lambda token: token[1]):
        if any(owns) and (text := tokeniser.tokenizer.decode([id_ for id_, _ in run])).strip():
            text = text.strip() if text[0] == " " else text[0].lower() + text[1:]
            found.append((example.picture, text, [*map(tuple, example.boxes[owns].tolist())]))
    return found
