"""JSON Lines with one caption a line: our own format, and ODVG. See `docs/corpus.md`."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, RootModel

from octobert.data.readers.entries import Annotation, Entry, Side, Span, SplitName
from octobert.data.records import Box, Caption
from octobert.data.spelling import normalise_caption
from octobert.errors import InputError, located
from octobert.storage import atomic, read_json_lines, validated


class LinePhrase(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    text: str | None = None
    span: Span | None = None
    boxes: list[Box]


class Line(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal[1] = 1
    image: str
    caption: str
    phrases: list[LinePhrase]  # required, so that a misspelt key cannot lose every box
    size: tuple[Side, Side] | None = None
    split: SplitName = None
    upright_boxes: bool = False


class Region(BaseModel, allow_inf_nan=False):
    bbox: Box | list[Box]
    phrase: str | list[str]
    tokens_positive: list[Span] | None = None


class Grounding(BaseModel):
    caption: str
    regions: list[Region]


class OdvgLine(BaseModel):
    """Grounding DINO's training format."""

    filename: str
    width: Side
    height: Side
    grounding: Grounding
    split: SplitName = None
    upright_boxes: bool = False


def read_lines(path: str | Path) -> Iterator[Entry]:
    path = Path(path)
    for number, fields in read_json_lines(path, RootModel[dict[str, Any]]):
        place = f"{path}, line {number}"
        if "filename" in fields.root and "image" not in fields.root:
            yield _odvg_entry(validated(OdvgLine, fields.root, place), path, place)
            continue
        line = validated(Line, fields.root, place)
        with located(place):
            spans = [_span(phrase, line.caption) for phrase in line.phrases]
        annotations = [
            Annotation(place, box, [span])
            for phrase, span in zip(line.phrases, spans, strict=True)
            for box in phrase.boxes
        ]
        yield Entry(
            path,
            place,
            line.image,
            line.caption,
            line.size,
            line.split,
            annotations,
            line.upright_boxes,
        )


def _odvg_entry(line: OdvgLine, path: Path, place: str) -> Entry:
    caption, annotations = line.grounding.caption, []
    for region in line.grounding.regions:
        spans = region.tokens_positive or []
        texts = [region.phrase] if isinstance(region.phrase, str) else region.phrase
        with suppress(InputError):  # a box with no span is left out, and counted
            spans = spans or [_span(LinePhrase(text=text, boxes=[]), caption) for text in texts]
        boxes = region.bbox if isinstance(region.bbox, list) else [region.bbox]
        annotations += [Annotation(place, box, spans) for box in boxes]
    size = line.width, line.height
    return Entry(
        path, place, line.filename, caption, size, line.split, annotations, line.upright_boxes
    )


def write_lines(captions: Iterable[Caption], path: str | Path) -> None:
    """Write any corpus's captions, of the photographs that are present, in this format."""
    path = Path(path)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for caption in captions:
            if (picture := caption.picture).path is None:
                continue
            phrases = [
                {"text": caption.text[a:b], "span": [a, b], "boxes": [*map(picture.to_pixels, own)]}
                for a, b, own in caption.phrases
            ]
            line = {"format": 1, "image": os.path.relpath(picture.path, path.parent)}
            size = [picture.width, picture.height]
            rest = {"caption": caption.text, "size": size, "split": picture.split}
            print(json.dumps({**line, **rest, "phrases": phrases}, ensure_ascii=False), file=file)


def _span(phrase: LinePhrase, caption: str) -> Span:
    wanted = normalise_caption(phrase.text or "").text
    if phrase.span:
        found = caption[slice(*phrase.span)]
        if wanted and normalise_caption(found).text.lower() != wanted.lower():
            raise InputError(f"the span {list(phrase.span)} holds {found!r}, not {phrase.text!r}")
        return phrase.span
    if not wanted:
        raise InputError("a phrase needs its `text` or its `span`")
    spelt = normalise_caption(caption)
    uses = list(re.finditer(rf"(?i)(?<!\S){re.escape(wanted)}(?!\S)", spelt.text))
    if len(uses) != 1:
        advice = ", so give its `span`" if uses else ""
        raise InputError(f"the caption has {phrase.text!r} {len(uses)} times{advice}")
    return spelt.typed_span(*uses[0].span())
