"""Filling and grounding the gap in one caption about one picture."""

from dataclasses import dataclass, field
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from octobert.data.batches import collate
from octobert.data.images import cut, whole_view
from octobert.data.photographs import Photograph, open_image, upright_size
from octobert.data.records import GAP, Box, Caption, Picture
from octobert.data.spelling import respell
from octobert.data.tokens import Masked, Tokeniser
from octobert.errors import InputError, located
from octobert.evaluation.cloze import run_model
from octobert.model.base import Model
from octobert.storage import beside, read_json_lines


@dataclass(frozen=True)
class Answer:
    """In a notebook, it shows as the picture with its boxes and words."""

    words: list[tuple[str, float]]  # the top of the model's softmax, unfiltered
    boxes: list[Box]  # in the upright image's pixels
    image: Photograph = field(repr=False, compare=False)
    caption: str = field(repr=False, compare=False)

    def as_json(self) -> dict[str, object]:
        words = [{"word": word, "prob": prob} for word, prob in self.words]
        return {"words": words, "boxes": self.boxes}

    def draw(self, target: str | Path | BytesIO) -> None:
        from octobert.report.sheets import draw_answer, save_picture

        save_picture(draw_answer(self), target)

    def _repr_png_(self) -> bytes:
        self.draw(png := BytesIO())
        return png.getvalue()


class Item(BaseModel):
    image: str
    caption: str


def sample_photograph() -> Path:
    """Grace Hopper, by James S. Davis for the US Navy: public domain, and part of Matplotlib."""
    return Path(str(files("matplotlib") / "mpl-data" / "sample_data" / "grace_hopper.jpg"))


def as_flickr_spells(caption: str) -> str:
    """A caption with one gap, spelt as those that models are trained on."""
    text = respell(caption).text
    if text.count(GAP) != 1:
        raise InputError(f"The caption needs exactly one {GAP}, and has {text.count(GAP)}")
    return text


def predict(model: Model, image: Photograph, caption: str, top: int = 5) -> Answer:
    """The likeliest words for the caption's one `<mask>`, and the boxes of what it refers to."""
    if model.settings.detector:
        raise InputError("This model reads a detector's cached regions, and cannot take a picture")
    name = Path(image).name if isinstance(image, str | Path) else "in memory"
    picture = Picture(name, None, *upright_size(image), "test")
    tokeniser = Tokeniser(model.settings)
    (example,) = tokeniser.examples([Caption(picture, as_flickr_spells(caption), ())])
    item = Masked(example, example.ids, np.equal(example.ids, tokeniser.mask_id))
    view = whole_view(picture, model.settings.image)
    pixels = cut(open_image(image, (view.width, view.height)), view)
    batch = collate([item], [pixels], [0], tokeniser.pad_id)
    output = run_model(model, batch)
    probs, rows = output.word_logits[0].softmax(dim=-1).topk(min(top, output.word_logits.shape[1]))
    words = model.word_head.spell(rows, tokeniser)
    boxes = [picture.to_pixels(box) for box in model.boxes_at(output, 0, batch.hidden) or []]
    return Answer(list(zip(words, probs.tolist(), strict=True)), boxes, image, caption)


def read_items(path: str | Path) -> dict[str, tuple[str | Path, str]]:
    """Each line's place, with its `image` (relative to the file's folder) and `caption`."""
    return {
        f"{path}, line {number}": (beside(path, item.image), item.caption)
        for number, item in read_json_lines(path, Item)
    }


def predict_items(model: Model, path: str | Path) -> list[Answer]:
    """Answer each line of a JSON Lines file."""
    answers = []
    for place, (image, caption) in read_items(path).items():
        with located(place):
            answers.append(predict(model, image, caption))
    return answers
