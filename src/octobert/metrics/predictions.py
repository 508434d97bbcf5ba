"""The predictions format: what every model writes, and the one scorer reads."""

from collections.abc import Iterable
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

from octobert.data.records import Box
from octobert.errors import InputError
from octobert.storage import atomic, read_json_lines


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
    """One test's outcome. A model that gives no words, or no boxes, has null in those fields."""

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


def read_predictions(path: str | Path) -> list[Prediction]:
    check_alike(lines := read_json_lines(path, Prediction), path)
    return [prediction for _, prediction in lines]


def check_alike(lines: list[tuple[int, Prediction]], path: str | Path) -> None:
    for number, prediction in lines:
        if odd := dict(prediction.given.items() - lines[0][1].given.items()):
            raise InputError(f"{path}, line {number}: give {min(odd)} on every line or on none")


def write_predictions(predictions: Iterable[Prediction], path: str | Path) -> None:
    with atomic(path) as scratch:
        lines = (f"{prediction.model_dump_json()}\n" for prediction in predictions)
        scratch.write_text("".join(lines), encoding="utf-8")
