"""The reader for MDETR's COCO-style JSON, which has one `images` entry for each caption."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from octobert.data.readers.entries import Annotation, Entry, Side, Span, SplitName
from octobert.data.records import Box, Notes
from octobert.errors import InputError
from octobert.storage import parse_json, read_text, validated


class Strict(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class CocoFile(Strict):
    images: list[Any]
    annotations: list[Any]
    upright_boxes: bool = False


class CocoImage(Strict):
    id: str
    file_name: str
    caption: str
    width: Side | None = None
    height: Side | None = None
    split: SplitName = None


class CocoBox(Strict):
    image_id: str
    bbox: Box  # x, y, width, height
    tokens_positive: list[Span] | None = None


def read_coco(path: str | Path, notes: Notes) -> Iterator[Entry]:
    path = Path(path)
    file = validated(CocoFile, parse_json(read_text(path), path), str(path))
    boxes = defaultdict(list)
    for number, fields in enumerate(file.annotations):
        place = f"{path}, annotations[{number}]"
        box = validated(CocoBox, fields, place)
        x, y, width, height = box.bbox
        corners = x, y, x + width, y + height
        boxes[box.image_id].append(Annotation(place, corners, box.tokens_positive or []))
    file.annotations.clear()
    ids = set()
    for number, fields in enumerate(file.images):
        place = f"{path}, images[{number}]"
        image = validated(CocoImage, fields, place)
        if image.id in ids:
            raise InputError(f"{place}: repeats the id {image.id}. Each caption needs its own.")
        ids.add(image.id)
        size = (image.width, image.height) if image.width and image.height else None
        own = boxes.pop(image.id, [])
        yield Entry(
            path, place, image.file_name, image.caption, size, image.split, own, file.upright_boxes
        )
    for orphans in boxes.values():
        for orphan in orphans:
            notes.add("boxes whose image_id is not listed, left out", orphan.place)
