"""The extra training data of `model.absence`: phrases that stand alone, and empty images."""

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
from octobert.inputs.tokens import Example, Masked, Tokeniser

BLANK = 0.25  # of the captions that lose their image, the fraction that get a one-colour image


def no_picture(channels: int) -> Tensor:
    """Return a model's input when there is no image: a single feature vector of zeros."""
    return torch.zeros(1, 1, channels)


@cache
def blank_pictures() -> list[Picture]:
    """Return 27 images of one colour each."""
    return [picture_of(Image.new("RGB", (64, 64), c)) for c in product((0, 128, 255), repeat=3)]


def bare_caption(picture: Picture, phrase: str, boxes: Sequence[Box] = ()) -> Caption:
    """Make a sentence of a phrase alone, such as "A dog ."."""
    text = as_subject(phrase)
    return Caption(picture, f"{text} .", (Phrase(0, len(text), tuple(boxes)),))


def unmasked(example: Example) -> Masked:
    return Masked(example, example.ids, np.zeros(len(example.ids), bool))


def bare_examples(examples: Sequence[Example], tokeniser: Tokeniser) -> list[Example]:
    """Sample one boxed phrase for every two captions, favouring rare nouns.

    The sample ignores the seed, so that all runs can use one cache of RoBERTa's output.
    """
    phrases = [phrase for example in examples for phrase in phrases_in(example, tokeniser)]
    if not phrases:
        return []
    nouns = [text.split()[-1].lower() for _, text, _ in phrases]
    frequency = Counter(nouns)
    chances = np.array([frequency[noun] for noun in nouns]) ** -0.5
    rng = np.random.default_rng(0)
    drawn = rng.choice(len(phrases), len(examples) // 2, p=chances / chances.sum())
    return tokeniser.examples([bare_caption(*phrases[index]) for index in drawn])


def phrases_in(example: Example, tokeniser: Tokeniser) -> list[tuple[Picture, str, list[Box]]]:
    """Recover a caption's phrases, which are its runs of tokens that have the same boxes."""
    found = []
    tokens = zip(example.ids.tolist(), example.box_tokens.T.tolist(), strict=True)
    for has_box, run in groupby(tokens, key=lambda token: token[1]):
        if not any(has_box):
            continue
        text = tokeniser.tokenizer.decode([token_id for token_id, _ in run])
        if text.strip():
            # Only the caption's first word has no space before it, and it loses its capital.
            text = text.strip() if text[0] == " " else text[0].lower() + text[1:]
            boxes = [tuple(box) for box in example.boxes[has_box].tolist()]
            found.append((example.picture, text, boxes))
    return found
