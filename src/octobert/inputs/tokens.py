"""Tokenise captions, and tie each box to the tokens that it grounds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from octobert.core.errors import InputError
from octobert.core.hub import load_tokenizer
from octobert.core.settings import ModelSettings
from octobert.data.records import Box, Caption, Cloze, Picture, pairwise_iou

FUSE_AT_IOU = 0.95  # gold boxes that overlap this much are one object
CHUNK = 2048  # captions tokenised at once, as the tokenizer's records are large
WORD = re.compile(r"\S+")
SIDE = re.compile("left|(?<!b)right", re.IGNORECASE)  # inside a word too, as in "leftmost"


@dataclass(frozen=True, slots=True)
class Example:
    """A tokenised caption, with its image and its gold boxes."""

    picture: Picture
    ids: NDArray[np.int64]  # (tokens,), between <s> and </s>
    boxes: NDArray[np.float32]  # (boxes, 4): x0, y0, x1, y1 as fractions
    box_tokens: NDArray[np.bool_]  # (boxes, tokens)
    mentions_left_or_right: bool  # if so, its image must not be mirrored
    word_of: NDArray[np.int64] | None = None  # (tokens,) the index of each token's word
    groundable: NDArray[np.bool_] | None = None  # (tokens,) in a boxed phrase's noun or adjective


@dataclass(frozen=True, slots=True)
class Masked:
    """An example with some tokens masked: `ids` is the model's input."""

    example: Example
    ids: NDArray[np.int64]
    is_masked: NDArray[np.bool_]  # (tokens,)


class Tokeniser:
    """The text encoder's tokenizer, limited to the length that the position head covers."""

    def __init__(self, settings: ModelSettings) -> None:
        self.tokenizer = load_tokenizer(settings.text.name)
        self.limit = settings.positions - 1  # the last position means "no object"
        self.mask_id: int = self.tokenizer.mask_token_id
        self.pad_id: int = self.tokenizer.pad_token_id

    def __len__(self) -> int:
        return len(self.tokenizer)

    def decode(self, ids: Sequence[int] | NDArray[np.int64]) -> list[str]:
        return [self.tokenizer.decode([int(token)]).strip() for token in ids]

    def word_ids(self, word: str) -> list[int]:
        """Return a word's tokens in the middle of a caption."""
        return list(self.tokenizer(f" {word}", add_special_tokens=False).input_ids)

    def examples(self, captions: Sequence[Caption]) -> list[Example]:
        return [example for example, _ in self._encode(captions)]

    def clozes(self, tests: Sequence[Cloze]) -> list[Masked]:
        """Encode each test example, with one mask for each token of its word."""
        items, encoded = [], self._encode([test.caption for test in tests])
        for test, (example, offsets) in zip(tests, encoded, strict=True):
            masked = _overlaps(offsets, test.start, test.end)
            items.append(Masked(example, np.where(masked, self.mask_id, example.ids), masked))
        return items

    def _encode(self, captions: Sequence[Caption]) -> Iterator[tuple[Example, NDArray[np.int64]]]:
        """Yield each caption's example, and the (tokens, 2) character spans of its tokens."""
        for start in range(0, len(captions), CHUNK):
            chunk = captions[start : start + CHUNK]
            texts = [caption.text for caption in chunk]
            out = self.tokenizer(texts, return_offsets_mapping=True, verbose=False)
            for caption, ids, offsets in zip(chunk, out.input_ids, out.offset_mapping, strict=True):
                if len(ids) > self.limit:
                    raise InputError(
                        f"A caption of image {caption.picture.id} has {len(ids)} tokens, "
                        f"and the limit is {self.limit}: {caption.text[:60]}…"
                    )
                offsets = np.array(offsets)
                yield _example(caption, np.array(ids), offsets), offsets


def _example(caption: Caption, ids: NDArray[np.int64], offsets: NDArray[np.int64]) -> Example:
    boxes, box_tokens = _targets(caption, offsets)
    has_side = bool(SIDE.search(caption.text))
    word_starts = [word.start() for word in WORD.finditer(caption.text)]
    word_of = np.searchsorted(word_starts, offsets[:, 0], "right")
    groundable = box_tokens.any(axis=0)
    if caption.words is not None:
        spans = np.array([word[:2] for word in caption.words], int).reshape(-1, 2)
        groundable &= _overlaps(offsets, spans[:, :1], spans[:, 1:]).any(axis=0)
    return Example(caption.picture, ids, boxes, box_tokens, has_side, word_of, groundable)


def _overlaps(offsets: NDArray[np.int64], start: ArrayLike, end: ArrayLike) -> NDArray[np.bool_]:
    return np.less(offsets[:, 0], end) & np.greater(offsets[:, 1], start)


def _targets(
    caption: Caption, offsets: NDArray[np.int64]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the caption's distinct boxes, and for each the tokens of all phrases that name it."""
    boxes: list[Box] = [box for phrase in caption.phrases for box in phrase.boxes]
    if not boxes:
        return np.zeros((0, 4), np.float32), np.zeros((0, len(offsets)), bool)
    spans = [_overlaps(offsets, phrase.start, phrase.end) for phrase in caption.phrases]
    tokens = np.repeat(spans, [len(phrase.boxes) for phrase in caption.phrases], axis=0)
    first_duplicate = (pairwise_iou(boxes, boxes) >= FUSE_AT_IOU).argmax(axis=1)
    kept = np.unique(first_duplicate)
    return np.array(boxes, np.float32)[kept], (kept[:, None] == first_duplicate) @ tokens


def count_tokens(examples: Sequence[Example], size: int) -> NDArray[np.int64]:
    """Count how often each token id occurs, without <s> and </s>."""
    return np.bincount(np.concatenate([example.ids[1:-1] for example in examples]), minlength=size)
