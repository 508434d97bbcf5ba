"""Asking a model about a picture: to fill a caption's gap, score words, or locate a phrase."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from octobert.core.errors import InputError, located
from octobert.data.photographs import Photograph
from octobert.data.readers.trials import Question, Trial, read_trials
from octobert.data.readers.trials import sample_photograph as sample_photograph
from octobert.data.records import GAP, Box, Caption, Cloze, Picture
from octobert.data.spelling import as_subject, find_uses, normalise_caption
from octobert.inputs.absence import bare_caption, no_picture
from octobert.inputs.batches import collate
from octobert.inputs.pixels import picture_of, read_pixels, whole_view
from octobert.inputs.tokens import Masked, Tokeniser
from octobert.metrics.evaluation import run_model, word_outcome
from octobert.model.additions.taught_words import TeachableHead
from octobert.model.base import Model
from octobert.model.heads import Output

NEVER_MET = "was never trained on, and has not been taught"
NO_PICTURE, BATCH = Picture("(none)", None, 1, 1, "test"), 64
MIN_PRESENCE = 0.4  # docs/departures.md says how it was chosen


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


class Tokenised(NamedTuple):
    question: Question
    items: list[Masked]  # the caption, and then a copy for each word to score, or the bare phrase
    words: list[str]  # those words, as the model reads them


@dataclass(frozen=True)
class Answer:
    """In a notebook, it shows as the picture with its boxes and words."""

    words: list[tuple[str, float]]  # the top of the model's softmax, unfiltered
    boxes: list[Box]  # in the upright image's pixels
    image: Photograph | None = field(repr=False, compare=False)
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

        if self.image is None:
            raise InputError("This answer has no picture to draw")
        save_picture(draw_answer(self), target, "predict")

    def _repr_png_(self) -> bytes | None:
        if self.image is None:
            return None
        self.draw(png := BytesIO())
        return png.getvalue()


def predict(
    model: Model,
    image: Photograph | None,
    caption: str,
    top: int = 5,
    *,
    phrase: str | None = None,
    words: Sequence[str] = (),
    tokens: int = 1,
) -> Answer:
    """Find the likeliest words for the caption's one `<mask>`, and the boxes of what it refers to.

    The gap stands for a word of `tokens` tokens, and each of `words` is scored in it. With a
    `phrase`, the caption has no gap, and that part of it is located. A model that was trained for
    `absence` gives no box if it judges that the thing is not there.
    """
    listed = [words] if isinstance(words, str) else words
    (question := Question(image, caption, phrase, listed, tokens)).check()
    picture = NO_PICTURE if image is None else picture_of(image)
    return _answer(model, [_tokenise(model, question, picture)], top)[0]


def predict_items(model: Model, path: str | Path) -> list[Answer]:
    """Answer each row of a table or line of JSON, once all of them are known to be good."""
    return predict_trials(model, read_trials(path))


def predict_trials(model: Model, trials: Mapping[str, Trial]) -> list[Answer]:
    """Answer trials picture by picture, so that each picture is encoded once."""
    pictures: dict[Any, Picture] = {None: NO_PICTURE}
    by_picture: dict[Any, dict[str, Tokenised]] = defaultdict(dict)
    answers: dict[str, Answer] = {}
    for place, (question, _, _) in trials.items():
        with located(place):
            if (image := question.image) is not None and image not in pictures:
                pictures[image] = picture_of(image)
            by_picture[image][place] = _tokenise(model, question, pictures[image])
    with tqdm(desc="Trials", total=len(trials), leave=False, delay=2) as bar:
        for alike in by_picture.values():
            answers |= zip(alike, _answer(model, [*alike.values()], 5, bar.update), strict=True)
    return [replace(answers[place], extra=trial.extra) for place, trial in trials.items()]


def _answer(
    model: Model, asked: list[Tokenised], top: int, done: Callable[[], object] = lambda: None
) -> list[Answer]:
    """Answer some questions about one picture. Inputs that are alike are run once."""
    picture, tokeniser = asked[0].items[0].example.picture, Tokeniser(model.settings)
    images, answers = [_features(model, picture)] if model.settings.sees else [], []
    size = max(BATCH // max(len(question.items) for question in asked), 1)
    for chunk in (asked[start : start + size] for start in range(0, len(asked), size)):
        inputs = {_input(item): item for question in chunk for item in question.items}
        batch = collate([*inputs.values()], images, [0] * len(inputs), tokeniser.pad_id)
        output, row_of = run_model(model, batch), {key: row for row, key in enumerate(inputs)}
        counts = [int(item.is_masked.sum()) for item in inputs.values()]
        log_probs = output.word_logits.log_softmax(dim=-1).split(counts)
        for question, (item, *others), named in chunk:
            row = row_of[_input(item)]
            likeliest = _likeliest(log_probs[row], top) if question.phrase is None else []
            words = [(model.word_head.decode(rows, tokeniser), prob) for rows, prob in likeliest]
            scored = [
                _score(model, word, other, log_probs[row_of[_input(other)]])
                for word, other in zip(named, others, strict=False)
            ]
            answer = Answer(
                words, [], question.image, question.caption, [], scored, question.phrase
            )
            bare = others[0] if question.phrase and others else None
            presence = _presence(output, row_of[_input(bare)], bare) if bare else 1
            if picture is not NO_PICTURE and presence >= MIN_PRESENCE:
                place = output, row, _positions(item)
                answer.boxes.extend(map(picture.to_pixels, model.boxes_at(*place) or []))
                answer.scores.extend(score * presence for score in model.scores_at(*place))
            answers.append(answer)
            done()
    return answers


def _input(item: Masked) -> tuple[bytes, bytes]:
    return item.ids.tobytes(), item.is_masked.tobytes()


def _positions(item: Masked) -> Tensor:
    return torch.from_numpy(item.is_masked.nonzero()[0])


def _presence(output: Output, row: int, bare: Masked) -> float:
    """Return the probability that the thing of a phrase alone is in the one picture."""
    if output.presence is None:
        return 1
    phrases = torch.zeros(output.presence.queries.shape[:2])[:, None]
    phrases[row, 0, _positions(bare)] = 1
    return float(output.presence.logits(phrases)[row].sigmoid())


def _features(model: Any, picture: Picture) -> Tensor:
    """Run the frozen backbone on a picture."""
    backbone = model.image_encoder.backbone
    if picture is NO_PICTURE:
        return no_picture(backbone.channels)
    pixels = read_pixels(picture, whole_view(picture, model.settings.image))
    return backbone(pixels[None].to(model.device))[0]


def as_trained(model: Model, caption: str, phrase: str | None = None) -> str:
    """Bring a typed caption to the form of the training captions: a sentence, not in capitals."""
    text = normalise_caption(caption).text
    plain = text.replace(GAP, "")
    shouted = plain.isupper() or plain.istitle() and len(plain.split()) > 2
    words = [_usual_case(model, word, shouted) for word in text.split()]
    if model.words and "." not in model.words:  # its captions were no sentences
        return " ".join(words)
    if phrase and find_uses(phrase, text)[0][0] == 0:
        words[:1] = as_subject(_usual_case(model, words[0], True)).split()
    words[0] = words[0][0].upper() + words[0][1:]
    return " ".join(words if words[-1] in ".!?\"'..." else [*words, "."])


def _usual_case(model: Model, word: str, shouted: bool = False) -> str:
    forms = [word.lower(), word.capitalize(), word]
    forms = forms if shouted or word.isupper() and len(word) > 1 else [word, *forms]
    return next((form for form in forms if form in (model.words or forms)), forms[0])


def _tokenise(model: Model, question: Question, picture: Picture) -> Tokenised:
    if model.settings.detector:
        raise InputError("This model reads a detector's cached regions, and cannot take a picture")
    text = as_trained(model, question.caption, question.phrase)
    caption, tokeniser = Caption(picture, text, ()), Tokeniser(model.settings)
    if question.phrase:
        asked = [Cloze(caption, *find_uses(question.phrase, text)[-1], ())]
        if model.settings.absence:  # in a caption the rest may be true, so it is also asked alone
            bare = bare_caption(picture, asked[0].word)
            asked.append(Cloze(bare, bare.phrases[0].start, bare.phrases[0].end, ()))
        items = [replace(item, ids=item.example.ids) for item in tokeniser.clozes(asked)]
        return Tokenised(question, items, [])
    taught = {normalise_caption(word).text.lower(): word for word in model.word_head.word_rows}
    named = [
        taught.get(word.lower()) or " ".join(_usual_case(model, part) for part in word.split())
        for word in (normalise_caption(typed).text for typed in question.words)
    ]
    gap = Cloze(caption, text.index(GAP), text.index(GAP) + len(GAP), ())
    fillings = [GAP * question.tokens, *(GAP if w in taught.values() else w for w in named)]
    return Tokenised(question, tokeniser.clozes([*map(gap.filled, fillings)]), named)


def _score(model: Model, word: str, item: Masked, log_probs: Tensor) -> WordScore:
    """Score a word, unless the model has never had reason to say it."""
    head = model.word_head
    rows = head.row_of.cpu()[item.example.ids[item.is_masked]]
    if word in head.word_rows:
        rows = torch.tensor([head.word_rows[word]])
    elif not can_score(model, word):
        return WordScore(word, len(rows), note=NEVER_MET)
    elif (rows < 0).any():  # as the caption's first word, it has other tokens
        return WordScore(word, len(rows), note="is outside the model's vocabulary")
    rank, log_prob = word_outcome(log_probs, rows)
    return WordScore(word, len(rows), rank, math.exp(log_prob), log_prob)


def can_score(model: Model, word: str) -> bool:
    """Say whether a word was taught or trained on. An older model knows only its tokens."""
    head = model.word_head
    rows = head.row_of[Tokeniser(model.settings).word_ids(word)]
    if word in head.word_rows:
        return True
    if model.words:
        return model.words >= {*word.split()} and bool((rows >= 0).all())
    met = head.experience.counts[rows] if isinstance(head, TeachableHead) else rows >= 0
    return bool(met.all() and (rows >= 0).all())


def _likeliest(log_probs: Tensor, top: int) -> list[tuple[Tensor, float]]:
    """Find the best choices of one row for each mask, with their mean log-probability's exp."""
    totals, chosen = torch.zeros(1), torch.zeros(1, 0, dtype=torch.long)
    for mask in log_probs:
        sums = (totals[:, None] + mask).flatten()
        totals, best = sums.topk(min(top, len(sums)))
        chosen = torch.cat([chosen[best // len(mask)], best[:, None] % len(mask)], dim=1)
    return list(zip(chosen, (totals / len(log_probs)).exp().tolist(), strict=True))
