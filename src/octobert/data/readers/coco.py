"""Read MDETR's COCO-style JSON, which has one `images` entry for each caption."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from octobert.core.errors import InputError
from octobert.core.storage import UserRecord, parse_json, read_text, validated
from octobert.data.readers.entries import XYWH, Annotation, Entry, Offsets, Side, SplitName
from octobert.data.records import Box, Notes


class CocoFile(UserRecord):
    images: list[Any]
    annotations: list[Any]
    upright_boxes: bool = False


class CocoImage(UserRecord, coerce_numbers_to_str=True):
    id: str
    file_name: str
    caption: str
    width: Side | None = None
    height: Side | None = None
    split: SplitName = None


class CocoBox(BaseModel, allow_inf_nan=False, coerce_numbers_to_str=True):
    image_id: str
    bbox: Box  # x, y, width, height
    tokens_positive: list[Offsets] | None = None
    degrees: float | None = Field(None, validation_alias=AliasPath("attributes", "rotation"))

    def corners(self) -> Box:
        """Return the upright box around this one, which CVAT may have turned about its centre."""
        x, y, width, height = self.bbox
        angle = math.radians(self.degrees or 0)
        cos, sin = round(abs(math.cos(angle)), 12), round(abs(math.sin(angle)), 12)
        dx = (width * cos + height * sin - width) / 2
        dy = (width * sin + height * cos - height) / 2
        return x - dx, y - dy, x + width + dx, y + height + dy


def read_coco(path: Path, notes: Notes) -> Iterator[Entry]:
    """Yield each caption's entry. A file with none of a corpus's keys, as a label map, has none."""
    document = parse_json(text := read_text(path), path)
    if not re.search(r'(?i)"(images|annotations|caption)"\s*:', text):
        notes.add("stray files, ignored", str(path))
        return
    file = validated(CocoFile, document, str(path))
    del text, document  # MDETR's files run to gigabytes
    if file.images and not any(isinstance(i, dict) and "caption" in i for i in file.images):
        raise InputError(
            f"{path}: is plain COCO, as for object detection, and its images have no captions. "
            "Each image needs a `caption`, and each box its words there as `tokens_positive`."
        )
    boxes = defaultdict(list)
    for number, fields in enumerate(file.annotations):
        place = f"{path}, annotations[{number}]"
        box = validated(CocoBox, fields, place)
        boxes[box.image_id].append(Annotation(place, box.corners(), box.tokens_positive or []))
    file.annotations.clear()
    ids = set()
    for number, fields in enumerate(file.images):
        place = f"{path}, images[{number}]"
        image = validated(CocoImage, fields, place)
        if image.id in ids:
            raise InputError(f"{place}: repeats the id {image.id}. Each caption needs its own.")
        ids.add(image.id)
        size = (image.width, image.height) if image.width and image.height else None
        stated = image.file_name, image.caption, size, image.split
        yield Entry(path, place, *stated, boxes.pop(image.id, []), file.upright_boxes, XYWH)
    for orphan in chain.from_iterable(boxes.values()):
        notes.add("boxes whose image_id is not listed, left out", orphan.place)
