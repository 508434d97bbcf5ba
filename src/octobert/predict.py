"""Asking a model about one picture: to fill a caption's gap, score words, or locate a phrase."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from octobert.data.images import picture_of
from octobert.data.photographs import Photograph
from octobert.data.records import GAP, Box, Caption, Cloze
from octobert.data.spelling import find_uses, normalise_caption
from octobert.data.tokens import Masked, Tokeniser
from octobert.errors import InputError, located
from octobert.few_shot.head import TeachableHead
from octobert.metrics.evaluation import cloze_batch, run_model, word_outcome
from octobert.model.base import Model
from octobert.questions import Question, read_questions
from octobert.questions import sample_photograph as sample_photograph

NEVER_MET = "was never trained on, and has not been taught"
OPENERS = "a an the some one two three four five six several many this that these those his her"


class WordScore(NamedTuple):
    """A word of several tokens has its worst token's rank, and the mean of their log-probabilities.

    A word that the model cannot judge has None for all three, and a `note` that says why.
    """

    word: str
    tokens: int
    rank: int | None = None
    prob: float | None = None
    log_prob: float | None = None
    note: str | None = None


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
    extra: dict[str, object] = field(default_factory=dict)  # the other keys of its line

    def as_json(self) -> dict[str, object]:
        words = [{"word": word, "prob": prob} for word, prob in self.words]
        asked = {"asked": [score._asdict() for score in self.asked]} if self.asked else {}
        return self.extra | {"words": words, "boxes": self.boxes, "scores": self.scores, **asked}

    def as_text(self) -> str:
        likeliest = ", ".join(f"{word} {prob:.1%}" for word, prob in self.words)
        lines = [f"{name}: {value}" for name, value in self.extra.items()]
        lines += [f"words: {likeliest}"] if likeliest else []
        lines += [f"boxes: {[[*map(round, box)] for box in self.boxes] or 'none'}"]
        lines += [f"scores: {[round(score, 2) for score in self.scores]}"] if self.boxes else []
        for word, _, rank, prob, log_prob, note in self.asked:
            lines += [
                f"{word}: {note or f'rank {rank}, probability {prob:.3g}, log {log_prob:.2f}'}"
            ]
        return "\n".join(lines)

    def draw(self, target: str | Path | BytesIO) -> None:
        from octobert.report.drawing import draw_answer, save_picture

        save_picture(draw_answer(self), target, "predict")

    def _repr_png_(self) -> bytes:
        self.draw(png := BytesIO())
        return png.getvalue()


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
    """Find the likeliest words for the caption's one `<mask>`, and the boxes of what it refers to.

    The gap stands for a word of `tokens` tokens, and each of `words` is scored in it. With a
    `phrase`, the caption has no gap, and that part of it is located.
    """
    question = Question(
        image, caption, phrase, [words] if isinstance(words, str) else words, tokens
    )
    question.check()
    items, named = _tokenise(model, question)
    picture, head = items[0].example.picture, model.word_head
    batch = cloze_batch(model, items, [picture] * len(items), None)
    output, length = run_model(model, batch), batch.ids.shape[1]
    rows, log_probs = batch.masked_positions // length, output.word_logits.log_softmax(dim=-1)
    asked = [
        _score(model, word, batch.labels[rows == row], log_probs[rows == row])
        for row, word in enumerate(named, start=1)
    ]
    likeliest = _likeliest(log_probs[rows == 0], top) if phrase is None else []
    filled = [(head.decode(chosen, Tokeniser(model.settings)), p) for chosen, p in likeliest]
    gap = batch.masked_positions[rows == 0]
    boxes = [picture.to_pixels(box) for box in model.boxes_at(output, 0, gap) or []]
    return Answer(filled, boxes, image, caption, model.scores_at(output, 0, gap), asked, phrase)


def predict_items(model: Model, path: str | Path) -> list[Answer]:
    """Answer each line of a JSON Lines file, once all of them are known to be good."""
    questions = read_questions(path)
    for place, (question, _) in questions.items():
        with located(place):
            _tokenise(model, question)
    return [replace(predict(model, **q._asdict()), extra=extra) for q, extra in questions.values()]


def as_trained(model: Model, caption: str, phrase: str | None = None) -> str:
    """Bring a typed caption to the form of the training captions: a sentence, not in capitals."""
    text = normalise_caption(caption).text
    plain = text.replace(GAP, "")
    shouted = plain.isupper() or plain.istitle() and len(plain.split()) > 2
    words = [_usual_case(model, word, shouted) for word in text.split()]
    if model.words and "." not in model.words:  # its captions were no sentences
        return " ".join(words)
    # RoBERTa gives a caption's first word other tokens, which the model has seldom had to locate.
    if phrase and find_uses(phrase, text)[0][0] == 0 and words[0].lower() not in OPENERS.split():
        words = ["The", _usual_case(model, words[0], True), *words[1:]]
    words[0] = words[0][0].upper() + words[0][1:]
    return " ".join(words if words[-1] in ".!?\"'..." else [*words, "."])


def _usual_case(model: Model, word: str, shouted: bool = False) -> str:
    forms = [word.lower(), word.capitalize(), word]
    forms = forms if shouted or word.isupper() and len(word) > 1 else [word, *forms]
    return next((form for form in forms if form in (model.words or forms)), forms[0])


def _tokenise(model: Model, question: Question) -> tuple[list[Masked], list[str]]:
    """Return the caption, then a copy for each word to score, and those words as they are read."""
    if model.settings.detector:
        raise InputError("This model reads a detector's cached regions, and cannot take a picture")
    text, tokeniser = (
        as_trained(model, question.caption, question.phrase),
        Tokeniser(model.settings),
    )
    caption = Caption(picture_of(question.image), text, ())
    if question.phrase:
        (item,) = tokeniser.clozes([Cloze(caption, *find_uses(question.phrase, text)[-1], ())])
        return [replace(item, ids=item.example.ids)], []
    taught = {normalise_caption(word).text.lower(): word for word in model.word_head.word_rows}
    named = [
        taught.get(word.lower()) or " ".join(_usual_case(model, part) for part in word.split())
        for word in (normalise_caption(typed).text for typed in question.words)
    ]
    gap = Cloze(caption, text.index(GAP), text.index(GAP) + len(GAP), ())
    fillings = [GAP * question.tokens, *(GAP if w in taught.values() else w for w in named)]
    return tokeniser.clozes([gap.filled(filling) for filling in fillings]), named


def _score(model: Model, word: str, ids: Tensor, log_probs: Tensor) -> WordScore:
    """Score a word, unless the model has never had reason to say it."""
    head = model.word_head
    rows = head.row_of.cpu()[ids]
    if word in head.word_rows:
        rows = torch.tensor([head.word_rows[word]])
    elif (rows < 0).any():
        return WordScore(word, len(rows), note="is outside the model's vocabulary")
    elif (
        model.words
        and not model.words >= {*word.split()}
        or not model.words
        and isinstance(head, TeachableHead)
        and not head.experience.counts[rows].all()
    ):
        return WordScore(word, len(rows), note=NEVER_MET)
    rank, log_prob = word_outcome(log_probs, rows)
    return WordScore(word, len(rows), rank, math.exp(log_prob), log_prob)


def _likeliest(log_probs: Tensor, top: int) -> list[tuple[Tensor, float]]:
    """Find the best choices of one row for each mask, with their mean log-probability's exp."""
    totals, chosen = torch.zeros(1), torch.zeros(1, 0, dtype=torch.long)
    for mask in log_probs:
        sums = (totals[:, None] + mask).flatten()
        totals, best = sums.topk(min(top, len(sums)))
        chosen = torch.cat([chosen[best // len(mask)], best[:, None] % len(mask)], dim=1)
    return list(zip(chosen, (totals / len(log_probs)).exp().tolist(), strict=True))
