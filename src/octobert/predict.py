"""Asking a model about one picture: to fill a caption's gap, score words, or locate a phrase."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor

from octobert.data.batches import Batch, collate
from octobert.data.images import cut, whole_view
from octobert.data.photographs import Photograph, open_image, upright_size
from octobert.data.records import GAP, Box, Caption, Cloze, Picture
from octobert.data.spelling import find_uses, normalise_caption
from octobert.data.tokens import Tokeniser
from octobert.errors import InputError
from octobert.metrics.evaluation import run_model, word_outcome
from octobert.model.base import Model
from octobert.storage import beside, read_json_lines

MAX_TOKENS, MAX_WORDS = 8, 100


class WordScore(NamedTuple):
    """A word of several tokens has its worst token's rank, and the mean of their log-probabilities.

    One with a token outside the model's vocabulary has None for all three.
    """

    word: str
    tokens: int
    rank: int | None = None
    prob: float | None = None
    log_prob: float | None = None


@dataclass(frozen=True)
class Answer:
    """In a notebook, it shows as the picture with its boxes and words."""

    words: list[tuple[str, float]]  # the top of the model's softmax, unfiltered
    boxes: list[Box]  # in the upright image's pixels
    image: Photograph = field(repr=False, compare=False)
    caption: str = field(repr=False, compare=False)
    scores: list[float] = field(default_factory=list)  # one for each box
    asked: list[WordScore] = field(default_factory=list)
    phrase: str | None = None  # what was located, if the caption has no gap

    def as_json(self) -> dict[str, object]:
        words = [{"word": word, "prob": prob} for word, prob in self.words]
        asked = {"asked": [own._asdict() for own in self.asked]} if self.asked else {}
        return {"words": words, "boxes": self.boxes, "scores": self.scores, **asked}

    def draw(self, target: str | Path | BytesIO) -> None:
        from octobert.report.drawing import draw_answer, save_picture

        both = isinstance(target, str | Path) and isinstance(self.image, str | Path)
        if both and Path(str(target)).exists() and Path(str(target)).samefile(str(self.image)):
            raise InputError(f"{target}: is the photograph itself. Draw into another file.")
        save_picture(draw_answer(self), target)

    def _repr_png_(self) -> bytes:
        self.draw(png := BytesIO())
        return png.getvalue()


class Item(BaseModel):
    image: str
    caption: str


class Question(Item):
    phrase: str | None = None
    words: list[str] = []
    tokens: int = 1


def sample_photograph() -> Path:
    """Grace Hopper, by James S. Davis for the US Navy: public domain, and part of Matplotlib."""
    return Path(str(files("matplotlib") / "mpl-data" / "sample_data" / "grace_hopper.jpg"))


def as_flickr_spells(caption: str) -> str:
    """A caption with one gap, spelt as those that models are trained on."""
    text = normalise_caption(caption).text
    if text.count(GAP) != 1:
        raise InputError(f"The caption needs exactly one {GAP}, and has {text.count(GAP)}")
    return text


def predict(
    model: Model,
    image: Photograph,
    caption: str,
    top: int = 5,
    *,
    phrase: str | None = None,
    words: Sequence[str] = (),
    tokens: int = 1,
) -> Answer:
    """The likeliest words for the caption's one `<mask>`, and the boxes of what it refers to.

    The gap stands for a word of `tokens` tokens, and each of `words` is scored in it. With a
    `phrase`, the caption has no gap, and that part of it is located.
    """
    picture, batch, named = _question(model, image, caption, phrase, words, tokens)
    output, tokeniser = run_model(model, batch), Tokeniser(model.settings)
    rows, places = (
        batch.masked_positions // batch.ids.shape[1],
        batch.masked_positions % batch.ids.shape[1],
    )
    log_probs, own = output.word_logits.log_softmax(dim=-1), places[rows == 0]
    asked, head = [], model.word_head
    for row, word in enumerate(named, start=1):
        right = head.row_of.cpu()[batch.labels[rows == row]]
        right = torch.tensor([head.taught_rows[word]]) if word in head.taught_rows else right
        if (right < 0).any():
            asked.append(WordScore(word, len(right)))
        else:
            rank, log_prob = word_outcome(log_probs[rows == row], right)
            asked.append(WordScore(word, len(right), rank, math.exp(log_prob), log_prob))
    likeliest = _likeliest(log_probs[rows == 0], top) if phrase is None else []
    filled = [(head.spell_word(own, tokeniser), prob) for own, prob in likeliest]
    boxes = [picture.to_pixels(box) for box in model.boxes_at(output, 0, own) or []]
    return Answer(filled, boxes, image, caption, model.scores_at(output, 0, own), asked, phrase)


def _question(
    model: Model,
    image: Photograph,
    caption: str,
    phrase: str | None,
    words: Sequence[str],
    tokens: int,
) -> tuple[Picture, Batch, list[str]]:
    """A batch whose first row is the caption, and whose others have one of the words in its gap."""
    if model.settings.detector:
        raise InputError("This model reads a detector's cached regions, and cannot take a picture")
    words = [words] if isinstance(words, str) else words
    if not 1 <= tokens <= MAX_TOKENS or len(words) > MAX_WORDS:
        raise InputError(f"A gap takes 1 to {MAX_TOKENS} tokens, and up to {MAX_WORDS} words")
    name = Path(image).name if isinstance(image, str | Path) else "in memory"
    picture, tokeniser = (
        Picture(name, None, *upright_size(image), "test"),
        Tokeniser(model.settings),
    )
    taught = {normalise_caption(word).text.lower(): word for word in model.word_head.taught_rows}
    named = [
        taught.get(own.lower(), own) for own in (normalise_caption(word).text for word in words)
    ]
    if not all(named) or any(GAP in word for word in named):
        raise InputError(f"A word to score cannot be empty, or be {GAP}")
    if phrase is None:
        text = as_flickr_spells(caption)
        gap = Cloze(Caption(picture, text, ()), text.index(GAP), text.index(GAP) + len(GAP), ())
        fillings = [GAP * tokens, *(GAP if word in taught.values() else word for word in named)]
        items = tokeniser.clozes([gap.filled(own) for own in fillings])
    else:
        text = normalise_caption(caption).text
        if GAP in text or named or tokens != 1:
            raise InputError(f"A phrase is located in a caption with no {GAP}, words or tokens")
        if len(uses := find_uses(phrase, text)) != 1:
            raise InputError(f"The caption must have {phrase[:60]!r} once, not {len(uses)} times")
        (item,) = tokeniser.clozes([Cloze(Caption(picture, text, ()), *uses[0], ())])
        items = [replace(item, ids=item.example.ids)]
    view = whole_view(picture, model.settings.image)
    pixels = cut(open_image(image, (view.width, view.height)), view)
    return picture, collate(items, [pixels], [0] * len(items), tokeniser.pad_id), named


def _likeliest(log_probs: Tensor, top: int) -> list[tuple[Tensor, float]]:
    """The best choices of one row for each mask, with the geometric mean of their probabilities."""
    totals, chosen = torch.zeros(1), torch.zeros(1, 0, dtype=torch.long)
    for own in log_probs:
        sums = (totals[:, None] + own).flatten()
        totals, best = sums.topk(min(top, len(sums)))
        chosen = torch.cat([chosen[best // len(own)], best[:, None] % len(own)], dim=1)
    return list(zip(chosen, (totals / len(log_probs)).exp().tolist(), strict=True))


def read_items(path: str | Path) -> dict[str, tuple[str | Path, str]]:
    """Each line's place, with its `image` (relative to the file's folder) and `caption`."""
    return {
        f"{path}, line {number}": (beside(path, item.image), item.caption)
        for number, item in read_json_lines(path, Item)
    }


def predict_items(model: Model, path: str | Path) -> list[Answer]:
    """Answer each line of a JSON Lines file, once all of them are known to be good."""
    questions: dict[str, dict[str, Any]] = {
        f"{path}, line {number}": dict(own) | {"image": beside(path, own.image)}
        for number, own in read_json_lines(path, Question)
    }
    faults = []
    for place, question in questions.items():
        try:
            _question(model, **question)
        except InputError as error:
            faults.append(f"{place}: {error}")
    if faults:
        raise InputError("\n".join(faults[:20]))
    return [predict(model, **question) for question in questions.values()]
