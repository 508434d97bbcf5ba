"""Filling and grounding the gap in one caption about one picture."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from octobert.data.images import open_image
from octobert.data.records import Box, Caption, Picture
from octobert.data.tokens import Masked, Tokeniser
from octobert.errors import InputError
from octobert.evaluation.cloze import cloze_batch, run_model
from octobert.model.base import Model
from octobert.storage import read_json_lines

GAP = "<mask>"


class Answer(NamedTuple):
    words: list[tuple[str, float]]  # the top of the model's softmax, unfiltered
    boxes: list[Box]  # in the image's pixels

    def as_json(self) -> dict[str, object]:
        words = [{"word": word, "prob": prob} for word, prob in self.words]
        return {"words": words, "boxes": self.boxes}


class Item(BaseModel):
    image: Path
    caption: str


def as_flickr_spells(caption: str) -> str:
    """Single spaces, and one before punctuation, as in the captions that models are trained on."""
    caption = re.sub(r"(?i)\[mask\]|<mask>", GAP, caption)
    if caption.count(GAP) != 1:
        raise InputError(f"The caption needs exactly one {GAP}, and has {caption.count(GAP)}")
    return " ".join(re.sub(r"([.,;:!?]+|'s)(?=\s|$)", r" \1", caption).split())


def predict(model: Model, image: str | Path, caption: str, top: int = 5) -> Answer:
    """The likeliest words for the caption's one `<mask>`, and the boxes of what it refers to."""
    if model.settings.detector:
        raise InputError("This model reads a detector's cached regions, and cannot take a picture")
    path = Path(image)
    picture = Picture(path.name, path, *open_image(path).size, "test")
    tokeniser = Tokeniser(model.settings)
    (example,) = tokeniser.examples([Caption(picture, as_flickr_spells(caption), ())])
    hidden = np.equal(example.ids, tokeniser.mask_id)
    batch = cloze_batch(model, [Masked(example, example.ids, hidden)], [picture], None)
    output = run_model(model, batch)
    probs, rows = output.word_logits[0].softmax(dim=-1).topk(top)
    words = tokeniser.decode(model.word_head.vocabulary.cpu()[rows].tolist())
    boxes = [picture.to_pixels(box) for box in model.boxes_at(output, 0, batch.hidden) or []]
    return Answer(list(zip(words, probs.tolist(), strict=True)), boxes)


def predict_items(model: Model, path: Path) -> list[Answer]:
    """Answer each line of a JSON Lines file. A relative `image` is taken from the file's folder."""
    answers = []
    for number, item in read_json_lines(path, Item):
        try:
            answers.append(predict(model, path.parent / item.image, item.caption))
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    return answers
