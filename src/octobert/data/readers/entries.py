"""A user's corpus, from captions as they were typed and boxes as they were drawn."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple
from unicodedata import normalize

from pydantic import BeforeValidator, Field

from octobert.data.photographs import SUFFIXES, orientation, upright_size
from octobert.data.readers.validation import checked, mend_box
from octobert.data.records import GAP, Box, Caption, Corpus, Notes, Phrase, Picture, Split
from octobert.data.spelling import Respelt, respell
from octobert.errors import InputError, located
from octobert.storage import beside

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "testa", "testb"], "test"),
}
SplitName = Annotated[
    Split | None,
    BeforeValidator(lambda name: SPLIT_NAMES.get(str(name).strip().lower(), name) or None),
]
Side = Annotated[float, Field(ge=1, le=1e6)]  # of an image, in pixels
Span = tuple[int, int]


class Annotation(NamedTuple):
    place: str
    corners: Box  # in pixels
    spans: list[Span]  # the characters of the phrases that it grounds


class Entry(NamedTuple):
    """One caption of a file."""

    file: Path
    place: str
    image: str
    caption: str
    size: tuple[float, float] | None  # by default, the photograph's
    split: Split | None
    annotations: list[Annotation]


class Frame(NamedTuple):
    """The pixels that boxes were drawn on, and the EXIF orientation that stands them upright."""

    width: float
    height: float
    turn: int = 1

    def upright(self, box: Box) -> Box:
        x0, y0, x1, y1 = box
        if self.turn in (6, 7):
            y0, y1 = 1 - y1, 1 - y0
        if self.turn in (7, 8):
            x0, x1 = 1 - x1, 1 - x0
        return (y0, x0, y1, x1) if self.turn > 4 else box


class Album:
    """The photographs under a corpus's folder, each looked up and measured once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._found: dict[tuple[Path, str], tuple[str, Path | None]] = {}
        self._shapes: dict[Path, tuple[int, int, int]] = {}

    def find(self, file: Path, name: str) -> tuple[str, Path | None]:
        """A name for the image, and its file: at that path, or else the one file so named."""
        if (file, name) not in self._found:
            path = beside(file, name)
            ending = "/" + _folded(os.path.relpath(path, file.parent))
            options = [path] if path.is_file() else self._by_name[_folded(path.name)]
            options = [p for p in options if p == path or _folded(str(p)).endswith(ending)]
            if len(options) > 1:
                raise InputError(f"{name} could be {options[0]} or {options[1]}. Give its folder.")
            label = os.path.relpath(options[0] if options else path, self.folder)
            self._found[file, name] = normalize("NFC", label), options[0] if options else None
        return self._found[file, name]

    def frame(self, path: Path | None, size: tuple[float, float] | None) -> Frame | None:
        """Boxes are on the upright picture, unless `size` has the shape of the stored one."""
        if path is None:
            return Frame(*size) if size else None
        if path not in self._shapes:
            self._shapes[path] = *upright_size(path), orientation(path)
        width, height, turn = self._shapes[path]
        size = size or (width, height)
        sideways = turn > 4 and (size[0] - size[1]) * (width - height) < 0
        return Frame(size[0], size[1], turn if sideways else 1)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for folder, _, names in os.walk(self.folder, followlinks=True):
            for name in sorted(names):
                if name.lower().endswith(SUFFIXES):
                    index[_folded(name)].append(Path(folder, name))
        return index


def assemble(entries: Iterable[Entry], folder: Path, notes: Notes) -> Corpus:
    """Captions are respelt and boxes mended. Whatever is changed or left out joins the `notes`."""
    album, captions = Album(folder), []
    boxes: set[tuple[str, Box]] = set()
    pictures: dict[str, Picture] = {}
    for entry in entries:
        with located(entry.place):
            name, path = album.find(entry.file, entry.image)
            frame, spelt = album.frame(path, entry.size), respell(entry.caption)
            split = entry.split or _split_in(entry.file.stem)
            if name not in pictures:
                pictures[name] = _picture(name, path, frame, split, notes, entry.place)
            if split and split != pictures[name].split:
                raise InputError(f"{name} is in {split} here, and in {pictures[name].split} before")
            if GAP in spelt.text:
                raise InputError(f"a corpus's caption cannot hold {GAP}")
            boxes.update((name, annotation.corners) for annotation in entry.annotations)
            if not spelt.text:
                notes.add("empty captions, left out", entry.place)
            elif frame is None:  # with no photograph and no size, its boxes have no scale
                captions.append(Caption(pictures[name], spelt.text, ()))
            else:
                phrases = _phrases(entry.annotations, spelt, frame, notes)
                caption = Caption(pictures[name], spelt.text, phrases)
                captions.append(checked(caption, notes, entry.place))
    return Corpus(list(pictures.values()), captions, len(boxes), notes)


def _picture(
    name: str, path: Path | None, frame: Frame | None, split: Split | None, notes: Notes, place: str
) -> Picture:
    if path is None:
        notes.add("images with no photograph, not used", place)
    if split is None:
        notes.add("images with no split, dealt 8:1:1 by their names", place)
        tenth = hashlib.sha256(Path(name).name.encode()).digest()[0] * 10 // 256
        split = "test" if tenth == 0 else "val" if tenth == 1 else "train"
    width, height, turn = frame or Frame(1, 1)
    if turn > 4:
        notes.add("images annotated before their EXIF rotation, boxes turned", place)
        width, height = height, width
    return Picture(name, path, round(width), round(height), split)


def _phrases(
    annotations: list[Annotation], spelt: Respelt, frame: Frame, notes: Notes
) -> tuple[Phrase, ...]:
    boxes_of: dict[Span, dict[Box, None]] = defaultdict(dict)
    for place, corners, typed in annotations:
        spans = [span for start, end in typed if (span := spelt.span(start, end))]
        if not spans:
            notes.add("boxes that point at no word, left out", place)
        elif box := mend_box(corners, frame.width, frame.height, notes, place):
            if len(spans) < len(typed):
                notes.add("spans that hold no word, left out", place)
            for span in _joined(spans):
                boxes_of[span][frame.upright(box)] = None
    return tuple(Phrase(*span, tuple(boxes)) for span, boxes in sorted(boxes_of.items()))


def _joined(spans: list[Span]) -> list[Span]:
    """Some corpora give a phrase word by word."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + 1:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def _split_in(file_name: str) -> Split | None:
    named = {SPLIT_NAMES[w] for w in re.findall("[a-z]+", file_name.lower()) if w in SPLIT_NAMES}
    return named.pop() if len(named) == 1 else None


def _folded(name: str) -> str:
    return normalize("NFC", name).replace("\\", "/").lower()
