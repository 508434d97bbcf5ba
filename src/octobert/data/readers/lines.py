"""Read and write JSON Lines with one caption a line: our format, and ODVG (`docs/corpus.md`)."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import RootModel

from octobert.core.errors import InputError, located
from octobert.core.storage import UserRecord, atomic, expand_path, read_json_lines, validated
from octobert.data.readers.entries import Annotation, Entry, Offsets, Side, SplitName
from octobert.data.records import Box, Caption, Span
from octobert.data.spelling import character_spans, normalise_caption


class LinePhrase(UserRecord, allow_inf_nan=False):
    text: str | None = None
    span: Offsets | None = None
    boxes: list[Box]

    def find(self, caption: str) -> Span:
        """Return the phrase's characters, and check that its span and its text agree."""
        wanted = normalise_caption(self.text or "").text
        if self.span:
            span = character_spans(caption, [self.span])[self.span]
            found, normalised = caption[slice(*span)], normalise_caption(caption)
            # Decomposing a file's accents shifts its offsets, so a span may end inside its word.
            whole_words = normalised.text[slice(*normalised.span(*span) or (0, 0))]
            readings = normalise_caption(found).text.lower(), whole_words.lower()
            if wanted and wanted.lower() not in readings:
                raise InputError(f"the span {list(self.span)} holds {found!r}, not {self.text!r}")
            return span
        if not wanted:
            raise InputError("a phrase needs its `text` or its `span`")
        uses = normalise_caption(caption).typed_uses(wanted)
        if len(uses) != 1:
            advice = ", so give its `span`" if uses else ""
            raise InputError(f"the caption has {self.text!r} {len(uses)} times{advice}")
        return uses[0]


class Line(UserRecord, allow_inf_nan=False):
    format: Literal[1] = 1
    image: str
    caption: str
    phrases: list[LinePhrase]  # required, so that boxes under another key are not lost
    size: tuple[Side, Side] | None = None
    split: SplitName = None
    upright_boxes: bool = False

    def entry(self, file: Path, place: str) -> Entry:
        spans = [(phrase, phrase.find(self.caption)) for phrase in self.phrases]
        boxes = [Annotation(place, box, [span]) for phrase, span in spans for box in phrase.boxes]
        return Entry(
            file, place, self.image, self.caption, self.size, self.split, boxes, self.upright_boxes
        )


class Region(UserRecord, allow_inf_nan=False):
    bbox: Box | list[Box]
    phrase: str | list[str]
    tokens_positive: list[Offsets] | None = None

    def find(self, caption: str) -> list[Span]:
        """Return every use of the phrase. An absent one gets an empty span, so it is reported."""
        texts = [self.phrase] if isinstance(self.phrase, str) else self.phrase
        spelt = normalise_caption(caption)
        return [span for text in texts for span in spelt.typed_uses(text) or [(0, 0)]]


class Grounding(UserRecord):
    caption: str
    regions: list[Region]


class OdvgLine(UserRecord):
    """Grounding DINO's training format."""

    filename: str
    width: Side
    height: Side
    grounding: Grounding
    split: SplitName = None
    upright_boxes: bool = False

    def entry(self, file: Path, place: str) -> Entry:
        caption, size, boxes = self.grounding.caption, (self.width, self.height), []
        for region in self.grounding.regions:
            spans = region.tokens_positive or region.find(caption)
            corners = region.bbox if isinstance(region.bbox, list) else [region.bbox]
            boxes += [Annotation(place, box, spans) for box in corners]
        return Entry(
            file, place, self.filename, caption, size, self.split, boxes, self.upright_boxes
        )


def read_lines(path: Path) -> Iterator[Entry]:
    for number, fields in read_json_lines(path, RootModel[dict[str, Any]]):
        place = f"{path}, line {number}"
        is_odvg = "filename" in fields.root and "image" not in fields.root
        line: Any = validated(OdvgLine if is_odvg else Line, fields.root, place)
        with located(place):
            entry = line.entry(path, place)
        yield entry


def write_lines(captions: Iterable[Caption], path: str | Path) -> None:
    """Write captions as a corpus in our JSON Lines format.

    Args:
        captions: The captions of any corpus. Those whose photograph is missing are left out.
        path: The file to write. Photographs are named by their paths from its folder.
    """
    path = expand_path(path)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for caption in captions:
            if (picture := caption.picture).path is None:
                continue
            text, size = caption.text, [picture.width, picture.height]
            phrases = [
                {"text": text[a:b], "span": [a, b], "boxes": [*map(picture.to_pixels, boxes)]}
                for a, b, boxes in caption.phrases
            ]
            line = {"format": 1, "image": os.path.relpath(picture.path, path.parent)}
            rest = {"caption": text, "size": size, "split": picture.split}
            print(json.dumps({**line, **rest, "phrases": phrases}, ensure_ascii=False), file=file)
