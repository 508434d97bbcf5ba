"""Build a corpus from any format's entries: find photographs, assign splits and check boxes."""

import filecmp
import hashlib
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from math import isclose
from pathlib import Path
from typing import Annotated, NamedTuple
from unicodedata import normalize

from pydantic import BeforeValidator, Field, NonNegativeInt

from octobert.core.cache import file_hash
from octobert.core.errors import InputError, located
from octobert.core.storage import beside
from octobert.data.photographs import SUFFIXES, orientation, upright_size
from octobert.data.records import GAP, Box, Caption, Corpus, Notes, Phrase, Picture, Span, Split
from octobert.data.spelling import (
    NormalisedCaption,
    character_spans,
    check_length,
    normalise_caption,
)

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
Offsets = tuple[NonNegativeInt, NonNegativeInt]  # a span as a file states it
SPLITS: tuple[Split, ...] = ("train", "val", "test")
MAX_BOXES = 1000  # of one caption
XYXY, XYWH = "x0, y0, x1, y1", "x, y, width, height"
FRACTIONS = "boxes that look like fractions of the image and not pixels, left out"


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
    upright_boxes: bool = False  # even if `size` is the one before EXIF rotation
    box_format: str = XYXY  # that of the file


class Frame(NamedTuple):
    """The pixels that boxes were drawn on, and the EXIF orientation that turns them upright."""

    width: float
    height: float
    turn: int = 1

    def fits(self, x0: float, y0: float, x1: float, y1: float) -> bool:
        """Say whether corners are in order, and at most slightly past the far borders."""
        return x0 < x1 <= 1.05 * self.width and y0 < y1 <= 1.05 * self.height

    def upright(self, box: Box) -> Box:
        x0, y0, x1, y1 = box
        if self.turn in (6, 7):
            y0, y1 = 1 - y1, 1 - y0
        if self.turn in (7, 8):
            x0, x1 = 1 - x1, 1 - x0
        return (y0, x0, y1, x1) if self.turn > 4 else box


class ImageIndex:
    """The photographs under a corpus's folder, each looked up and measured once."""

    def __init__(self, folder: Path, entries: Iterable[Entry], notes: Notes) -> None:
        self.folder, self.notes = folder, notes
        self._found: dict[tuple[Path, str], tuple[str, Path | None]] = {}
        self._shapes: dict[Path, tuple[int, int, int]] = {}
        self._first: dict[str, Path] = {}  # the first file with each content
        named = {(entry.file, entry.image) for entry in entries}
        self._homes = {self._home(file) for file in {file for file, _ in named}}
        paths = {(file, *_tails(name)) for file, name in named}
        self._uses = Counter((file, tail) for file, *tails in paths for tail in tails)
        self._stated = {tail for _, tail in self._uses}

    def _home(self, file: Path) -> Path:
        """Return the file itself, or the corpus's subfolder that holds it."""
        return self.folder / Path(os.path.relpath(file, self.folder)).parts[0]

    def find(self, file: Path, name: str) -> tuple[str, Path | None]:
        """Return an image's id and file. Files with the same bytes get the same id."""
        if (file, name) not in self._found:
            path = beside(file, name)
            found = path if os.path.isfile(path) else self._search(file, name)  # noqa: PTH113
            if found and os.access(found, os.R_OK):
                found = self._first.setdefault(file_hash(found), found)
            label = os.path.relpath(found or path, self.folder)
            self._found[file, name] = normalize("NFC", label), found
        return self._found[file, name]

    def _search(self, file: Path, name: str) -> Path | None:
        """Find the file whose path ends most like `name`, outside the other splits' folders."""
        tails, others = _tails(name), self._homes - {self._home(file)}
        named = [p for p in self._by_name[tails[-1]] if others.isdisjoint(p.parents)]
        for tail in tails:
            if tail != tails[0]:
                if self._uses[file, tail] > 1:
                    break  # the file tells two photographs apart by the folders that were dropped
                # One that another stated path fits better is that path's photograph.
                named = [p for p in named if self._stated & {*_tails(str(p))} <= {*tails}]
            if options := [p for p in named if f"/{_folded(str(p))}".endswith(tail)]:
                first, *rest = sorted(options, key=lambda p: (len(p.parts), p))
                if other := next((p for p in rest if not filecmp.cmp(first, p, False)), None):
                    raise InputError(f"{name} could be {first} or {other}. Give its folder.")
                if tail != tails[0]:
                    self.notes.add("photographs not at their path, found by name", str(first))
                return first
        return None

    def frame(
        self, path: Path | None, size: tuple[float, float] | None, upright_boxes: bool = False
    ) -> Frame | None:
        """Return the boxes' frame: the upright picture, unless `size` fits the stored one."""
        if path is None:
            return Frame(*size) if size else None
        if path not in self._shapes:
            self._shapes[path] = *upright_size(path), orientation(path)
        width, height, turn = self._shapes[path]
        across, down = size or (width, height)
        if (across - down) * (width - height) < 0:
            if turn > 4 and not upright_boxes:
                return Frame(across, down, turn)
            if isclose(across / down, height / width, rel_tol=0.02):
                self.notes.add("sizes with width and height exchanged, corrected", str(path))
                return Frame(down, across)
        return Frame(across, down)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index, walked = defaultdict(list), set[Path]()
        for folder, inner, names in os.walk(self.folder, followlinks=True):
            walked.add(Path(folder).resolve())  # a link may point back here
            inner[:] = sorted(name for name in inner if Path(folder, name).resolve() not in walked)
            for name in names:
                if name.lower().endswith(SUFFIXES) and Path(folder, name).is_file():
                    index[f"/{_folded(name)}"].append(Path(folder, name))
        return index


def assemble(entries: list[Entry], folder: Path, notes: Notes, strict: bool = True) -> Corpus:
    """Build a corpus, with captions normalised and boxes corrected. `notes` counts the changes.

    A photograph that cannot be opened is an error only if `strict`.
    """
    index, captions = ImageIndex(folder, entries, notes), []
    boxes: set[tuple[str, Box]] = set()
    pictures: dict[str, Picture] = {}
    framed: dict[Path, list[tuple[Entry, Frame]]] = defaultdict(list)
    splits = _stated_splits(entries, index)
    for entry in entries:
        with located(entry.place):
            name, path = index.find(entry.file, entry.image)
            try:
                frame = index.frame(path, entry.size, entry.upright_boxes)
            except InputError:
                if strict:
                    raise
                frame = index.frame(None, entry.size)
            spelt = normalise_caption(entry.caption)
            if name not in pictures:
                pictures[name] = _picture(name, path, frame, splits.get(name), notes, entry.place)
            if GAP in spelt.text:
                raise InputError(f"a corpus's caption cannot hold {GAP}")
            boxes.update((name, annotation.corners) for annotation in entry.annotations)
            if not spelt.text:
                notes.add("empty captions, left out", entry.place)
            elif frame is None:  # with no photograph and no size, its boxes have no scale
                captions.append(Caption(pictures[name], spelt.text, ()))
            else:
                framed[entry.file].append((entry, frame))
                caption = Caption(pictures[name], spelt.text, _phrases(entry, spelt, frame, notes))
                captions.append(checked(caption, notes, entry.place))
    for of_one_file in framed.values():
        _check_box_format(of_one_file)
    if notes[FRACTIONS] and not any(caption.phrases for caption in captions):
        place = notes.where[FRACTIONS][0]
        raise InputError(f"{place}: the boxes are fractions of the image. Give them in pixels.")
    return Corpus(list(pictures.values()), captions, len(boxes), notes)


def _stated_splits(entries: list[Entry], index: ImageIndex) -> dict[str, Split]:
    """Return each image's split. One whose copies are in several splits is never trained on."""
    splits: dict[str, Split] = {}
    as_written: dict[tuple[Path, str], Split] = {}
    for entry in entries:
        if split := entry.split:
            with located(entry.place):
                name, _ = index.find(entry.file, entry.image)
                before = as_written.setdefault((entry.file.parent, entry.image), split)
                if before != split:
                    raise InputError(f"{name} is in {split} here, and in {before} before")
            if splits.setdefault(name, split) != split:
                index.notes.add(
                    "captions of a photograph that is in two splits, kept out of train", entry.place
                )
                splits[name] = max(splits[name], split, key=SPLITS.index)
    return splits


def _check_box_format(entries: list[tuple[Entry, Frame]]) -> None:
    """Refuse a file in which many boxes fit their images only in the other box format."""
    stated = entries[0][0].box_format
    other, sign = (XYWH, 1) if stated == XYXY else (XYXY, -1)
    boxes = [(box, frame) for entry, frame in entries for box in entry.annotations]
    misfits = [
        place
        for (place, (x0, y0, x1, y1), _), frame in boxes
        if not frame.fits(x0, y0, x1, y1) and frame.fits(x0, y0, x1 + sign * x0, y1 + sign * y0)
    ]
    if len(misfits) > max(1, len(boxes) / 5):
        raise InputError(
            f"{misfits[0]}: {len(misfits):,} of the file's {len(boxes):,} boxes fit their images "
            f"only as {other}. This format takes {stated}."
        )


def _picture(
    name: str, path: Path | None, frame: Frame | None, split: Split | None, notes: Notes, place: str
) -> Picture:
    if path is None:
        notes.add("images with no photograph, not used", place)
    if split is None:
        notes.add("images with no split, divided 8:1:1 among train, val and test", place)
        tenth = hashlib.sha256(Path(name).name.encode()).digest()[0] * 10 // 256
        split = "test" if tenth == 0 else "val" if tenth == 1 else "train"
    width, height, turn = frame or Frame(1, 1)
    if turn > 4:
        advice = 'If they were drawn upright, add "upright_boxes": true to the file\'s outer object'
        notes.add("images annotated before their EXIF rotation, boxes turned", f"{place}. {advice}")
        width, height = height, width
    return Picture(name, path, round(width), round(height), split)


def _phrases(
    entry: Entry, spelt: NormalisedCaption, frame: Frame, notes: Notes
) -> tuple[Phrase, ...]:
    boxes_of: dict[Span, dict[Box, None]] = defaultdict(dict)
    # Fractions reach 1, or 1.5 if a box's centre was given as its corner.
    reach = max((max(box.corners) for box in entry.annotations), default=0)
    characters = character_spans(entry.caption, [s for box in entry.annotations for s in box.spans])
    for place, corners, typed in entry.annotations:
        spans = [span for offsets in typed if (span := spelt.span(*characters[offsets]))]
        if not spans:
            notes.add("boxes that point at no word, left out", place)
        elif 0 < reach <= 1.5 < min(frame.width, frame.height):
            notes.add(FRACTIONS, place)
        elif box := corrected_box(corners, frame.width, frame.height, notes, place):
            if len(spans) < len(typed):
                notes.add("spans that hold no word, left out", place)
            for span in _joined(spans):
                boxes_of[span][frame.upright(box)] = None
    return tuple(Phrase(*span, tuple(boxes)) for span, boxes in sorted(boxes_of.items()))


def _joined(spans: list[Span]) -> list[Span]:
    """Merge adjacent spans, since some corpora give a phrase word by word."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + 1:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def _tails(name: str) -> list[str]:
    """Return a path's endings, from the whole of it to its last name."""
    parts = posixpath.normpath(_folded(name.strip())).split("/")
    return ["/" + "/".join(parts[start:]) for start in range(len(parts))]


def _folded(name: str) -> str:
    return normalize("NFC", name).replace("\\", "/").lower()


def corrected_box(
    corners: Box, width: float, height: float, notes: Notes, place: str
) -> Box | None:
    """Convert pixel corners to fractions of the image, or to None if they cover none of it."""
    x0, y0, x1, y1 = corners
    ordered = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
    left, top = max(ordered[0], 0), max(ordered[1], 0)
    right, bottom = min(ordered[2], width), min(ordered[3], height)
    if left >= right or top >= bottom:
        notes.add("boxes with no area inside the image, left out", place)
        return None
    if ordered != corners:
        notes.add("boxes with swapped corners, put in order", place)
    if (left, top, right, bottom) != ordered:
        notes.add("boxes past the border, clipped", place)
    return left / width, top / height, right / width, bottom / height


def checked(caption: Caption, notes: Notes, place: str) -> Caption:
    check_length(caption.text)
    boxes = sum(len(phrase.boxes) for phrase in caption.phrases)
    if boxes > MAX_BOXES:
        raise InputError(f"the caption has {boxes:,} boxes, and the limit is {MAX_BOXES:,}")
    if not boxes:
        notes.add("captions with no box, used for words alone", place)
    return caption
