"""The records of a corpus (pictures, captions, phrases and test examples) and box geometry.

Boxes are x0, y0, x1, y1. Nothing here needs torch, so reading and scoring files starts quickly.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octobert.core.cache import file_hash
from octobert.core.storage import fingerprint

Box = tuple[float, float, float, float]
Boxes = Sequence[Box]
Span = tuple[int, int]  # the characters start:end of a caption
Split = Literal["train", "val", "test"]
GAP = "<mask>"


def pairwise_iou(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """Return the (len(first), len(second)) intersections over unions."""
    a, b = np.array(first, float)[:, None], np.array(second, float)[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(min=0).prod(axis=-1)
    area_a, area_b = ((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) for boxes in (a, b))
    union = area_a + area_b - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def enclosing(boxes: Boxes) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return min(x0), min(y0), max(x1), max(y1)


@dataclass(frozen=True, slots=True)
class Picture:
    """An annotated image. Its size is the annotated one: the file may be a resized copy."""

    id: str
    path: Path | None  # None when the photograph is not on this machine
    width: int
    height: int
    split: Split
    content: bytes | None = field(default=None, repr=False)  # of an image that has no file

    @property
    def source(self) -> Path | bytes | None:
        """Return the file or the bytes that `open_image` reads the pixels from."""
        return self.content or self.path

    def to_pixels(self, box: Box) -> Box:
        x0, y0, x1, y1 = box
        return x0 * self.width, y0 * self.height, x1 * self.width, y1 * self.height


class Phrase(NamedTuple):
    """The characters `start:end` of a caption, and their boxes as fractions of the image."""

    start: int
    end: int
    boxes: tuple[Box, ...]


class ContentWord(NamedTuple):
    """A noun or an adjective, at the characters `start:end` of a caption."""

    start: int
    end: int
    tag: str  # NOUN or ADJ
    lemma: str


@dataclass(frozen=True, slots=True)
class Caption:
    picture: Picture
    text: str
    phrases: tuple[Phrase, ...]  # only those that have a box
    words: tuple[ContentWord, ...] | None = None  # None until tagged
    number: int = field(default=0, compare=False)  # its place among its picture's captions


@dataclass(frozen=True, slots=True)
class Cloze:
    """One test example: a caption with one masked word, and the boxes of that word's phrase.

    For phrase grounding, `start:end` covers a whole phrase, and nothing is masked.
    """

    caption: Caption
    start: int
    end: int
    boxes: tuple[Box, ...]

    @property
    def id(self) -> str:
        """Return the photograph, the caption's number and the word's first character."""
        return f"{self.picture.id}_{self.caption.number}_{self.start}"

    @property
    def word(self) -> str:
        return self.caption.text[self.start : self.end]

    @property
    def picture(self) -> Picture:
        return self.caption.picture

    @property
    def prompt(self) -> str:
        return self.filled(GAP).caption.text

    @property
    def is_modifier(self) -> bool:
        """Whether its word was tagged as an adjective. Any other counts as a noun."""
        words = self.caption.words or ()
        return any(word.start == self.start and word.tag == "ADJ" for word in words)

    def filled(self, word: str) -> "Cloze":
        """Return the same example with another word in place of the masked one."""
        text = f"{self.caption.text[: self.start]}{word}{self.caption.text[self.end :]}"
        caption = Caption(self.picture, text, ())
        return Cloze(caption, self.start, self.start + len(word), self.boxes)


class Notes(Counter[str]):
    """Counts of the input that was left out or corrected, with the first places `where` it was."""

    KEPT = 3

    def __init__(self, counts: Mapping[str, int] | None = None) -> None:
        super().__init__(counts)
        self.where: dict[str, list[str]] = {}

    def add(self, note: str, place: str) -> None:
        self[note] += 1
        if self[note] <= self.KEPT:
            self.where.setdefault(note, []).append(place)

    def lines(self) -> list[str]:
        """Describe each kind of case in two lines: its count, and its first place."""
        lines = []
        for note, count in self.items():
            lines += [f"{count:>9,} {note}", f"{'':9}   first: {self.where[note][0]}"]
        return lines

    def report(self, heading: str) -> None:
        """Print the notes to standard error, if there are any."""
        if self:
            print(f"{heading}:", *self.lines(), sep="\n", file=sys.stderr)


@dataclass(frozen=True)
class Corpus:
    pictures: list[Picture]
    captions: list[Caption]
    boxes: int  # as annotated: a box counts once, however many captions mention it
    notes: Notes = field(default_factory=Notes)

    def __post_init__(self) -> None:
        before: Counter[str] = Counter()
        for place, caption in enumerate(self.captions):
            self.captions[place] = replace(caption, number=before[caption.picture.id])
            before[caption.picture.id] += 1

    def counts(self) -> dict[str, int]:
        return {
            "images": len(self.pictures),
            "photographs": sum(picture.path is not None for picture in self.pictures),
            "captions": len(self.captions),
            "boxes": self.boxes,
        }


def content_hash(picture: Picture) -> str:
    """Hash a picture's file. One that has no file is named after its content already."""
    assert picture.source is not None
    return file_hash(picture.path) if picture.path else picture.id


def clozes_key(clozes: Iterable[Cloze]) -> str:
    """Return a hash of some examples, which changes with their pictures, words or boxes."""
    return fingerprint(
        [
            (
                c.picture.id,
                c.picture.width,
                c.picture.height,
                content_hash(c.picture),
                c.prompt,
                c.word,
                c.boxes,
            )
            for c in clozes
        ]
    )
