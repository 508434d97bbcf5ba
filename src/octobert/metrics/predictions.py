"""The predictions format: what every model writes, and the one scorer reads."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from octobert.core.errors import InputError
from octobert.core.storage import read_json_lines, write_text
from octobert.data.records import Box

MANY_TESTS = 20
# The units that a box is most often mistaken for, with the range of a file's largest coordinate.
UNITS = {"fractions of the picture": (0, 1.5), "a scale of 0 to 1000": (700, 1010)}
Size = tuple[float, float]


def _ordered(box: Box) -> Box:
    if box[0] > box[2] or box[1] > box[3]:
        raise ValueError(f"{list(box)} is not in the order x0, y0, x1, y1")
    return box


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


Corners = Annotated[Box, AfterValidator(_ordered)]


class Prediction(BaseModel):
    """A model's answer to one test example. If it predicts no word or no boxes, those are null."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    format: Literal[1] = 1
    word: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    rank: Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)] | None
    log_prob: Annotated[float, Field(le=0), BeforeValidator(_not_boolean)] | None
    gold_boxes: Annotated[list[Corners], Field(min_length=1)]
    boxes: list[Corners] | None
    image: str | None = None
    guess: str | None = None  # the model's own word

    @model_validator(mode="after")
    def _complete(self) -> "Prediction":
        if (self.rank is None) != (self.log_prob is None):
            raise ValueError("rank and log_prob must both be numbers, or both be null")
        if self.rank is None and self.boxes is None:
            raise ValueError("rank, log_prob and boxes are all null, so there is nothing to score")
        return self

    @property
    def given(self) -> dict[str, bool]:
        return {name: getattr(self, name) is not None for name in ("rank", "boxes", "image")}


Lines = list[tuple[int, Prediction]]  # each with its number in the file


def read_predictions(path: str | Path) -> list[Prediction]:
    """Read and check a predictions file.

    Args:
        path: A file with one `Prediction` on each line, as JSON.

    Returns:
        The predictions, in the file's order.
    """
    lines = read_json_lines(path, Prediction)
    check_alike(lines, path)
    check_unit(lines, path)
    return [prediction for _, prediction in lines]


def write_predictions(predictions: Iterable[Prediction], path: str | Path) -> None:
    """Write a predictions file.

    Args:
        predictions: One for each test example.
        path: The file to write, with one line of JSON for each prediction.
    """
    write_text(path, "".join(f"{prediction.model_dump_json()}\n" for prediction in predictions))


def check_alike(lines: Lines, path: str | Path) -> None:
    """Refuse a file in which only some lines give words, or boxes, or an image."""
    for number, prediction in lines:
        if odd := dict(prediction.given.items() - lines[0][1].given.items()):
            raise InputError(f"{path}, line {number}: give {min(odd)} on every line or on none")


def check_unit(lines: Lines, path: str | Path, sizes: Mapping[int, Size] | None = None) -> None:
    """Refuse boxes that cannot be in the gold boxes' unit. `sizes` has each line's image size.

    A single box may lie anywhere. But over many test examples, a model's coordinates get about as
    large as the gold ones, and few of its boxes end well outside their image.
    """
    boxes = [(number, box) for number, prediction in lines for box in prediction.boxes or ()]
    if not boxes:
        return
    gold = {box for _, prediction in lines for box in prediction.gold_boxes}
    reach, gold_reach = max(max(box) for _, box in boxes), max(map(max, gold))
    many = len(gold) >= MANY_TESTS
    bound = gold_reach if many else max(gold_reach, 10) if gold_reach <= 1 else math.inf
    limits = defaultdict(lambda: (bound, bound), sizes or {})
    outside = [n for n, box in boxes if max(box[2] / limits[n][0], box[3] / limits[n][1]) > 1.25]
    too_small = 0 < reach < (2 / 3 * gold_reach if many else min(1.5, gold_reach / 20))
    if too_small or len(outside) > len(boxes) / 10:
        likely = "the pixels of a resized picture"
        likely = next((unit for unit, (a, b) in UNITS.items() if a < reach <= b), likely)
        remedy = (
            "Give each line the `size` that its boxes are in" if sizes else "Give both one unit"
        )
        raise InputError(
            f"{path}, line {[*outside, boxes[0][0]][0]}: the file's boxes reach {reach:g}, and the "
            f"gold ones {gold_reach:g}. They look like {likely}. {remedy}."
        )
