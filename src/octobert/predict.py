"""Ask a model about an image: fill a mask, score words, locate phrases or read hidden states."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path

from tqdm import tqdm

from octobert.core.errors import InputError, located
from octobert.data.photographs import Photograph
from octobert.data.readers.trials import Question, Trial, image_identity, read_trials
from octobert.data.readers.trials import sample_photograph as sample_photograph
from octobert.data.records import GAP, Span
from octobert.data.spelling import NormalisedCaption, find_uses, normalise_caption
from octobert.inference.answers import Answer as Answer
from octobert.inference.answers import WordScore as WordScore
from octobert.inference.captions import as_trained, phrase_cloze
from octobert.inference.encoding import Encoding as Encoding
from octobert.inference.encoding import encode_pair
from octobert.inference.predictor import NO_PICTURE, Predictor, picture_or_none
from octobert.inference.progress import Progress
from octobert.inputs.pixels import picture_of
from octobert.inputs.tokens import Tokeniser
from octobert.model.additions.taught_words import TeachableHead
from octobert.model.base import Model
from octobert.model.octobert import OctoBERT


def predict(
    model: Model,
    image: Photograph | None,
    caption: str,
    top: int = 5,
    *,
    phrase: str | None = None,
    words: Sequence[str] = (),
    tokens: int | None = None,
) -> Answer:
    """Predict the word at a caption's `<mask>`, and the boxes of what it refers to.

    Args:
        model: A model from `load_model` or `learn`.
        image: A path, a file's bytes, a PIL image or a NumPy array. None asks without an image.
        caption: A caption with exactly one `<mask>`, or with none if `phrase` is given.
        top: How many of the most probable words to return.
        phrase: A part of the caption to locate, in place of a mask. See also `ground`.
        words: Words to score at the mask. Letter case and surrounding punctuation are ignored.
        tokens: Restrict the distribution to words of exactly this many tokens, from 1 to 8.

    Returns:
        The most probable words, the boxes with their scores, and the scores of `words`. All
        probabilities come from one distribution over whole words.
    """
    question = Question(
        image, caption, phrase, [words] if isinstance(words, str) else words, tokens
    )
    question.check()
    return Predictor(model).answer(question, picture_or_none(image), top)


def ground(
    model: Model, image: Photograph, caption: str, phrases: Sequence[str | Span]
) -> list[Answer]:
    """Locate several phrases of one caption. A phrase's answer does not depend on the others.

    Args:
        model: A model from `load_model` or `learn`.
        image: A path, a file's bytes, a PIL image or a NumPy array.
        caption: A caption with no `<mask>`.
        phrases: Each phrase's text, or its characters `(start, end)` in `caption`. Use the span
            for a phrase that occurs more than once.

    Returns:
        One answer for each phrase, with `boxes` and `scores`. Both are empty if the model judges
        that the phrase's referent is not in the image.
    """
    phrases = [phrases] if isinstance(phrases, str) else list(phrases)
    spelt = normalise_caption(caption)
    if GAP in spelt.text:
        raise InputError(f"`ground` takes a caption with no {GAP}. Use `predict` for a mask.")
    if image is None:
        raise InputError("Locating a phrase needs an image")
    spans = [_span_of(phrase, caption, spelt) for phrase in phrases]
    predictor, picture, answers = Predictor(model), picture_of(image), []
    for phrase, span in zip(phrases, spans, strict=True):
        boxes, scores = predictor.locate(phrase_cloze(model, picture, spelt.text, span))
        text = phrase if isinstance(phrase, str) else caption[phrase[0] : phrase[1]]
        answers.append(Answer([], boxes, image, caption, scores, phrase=text))
    return answers


def _span_of(phrase: str | Span, caption: str, spelt: NormalisedCaption) -> Span:
    """Find a phrase's characters in the normalised caption."""
    if isinstance(phrase, str):
        uses = find_uses(phrase, spelt.text)
        if not uses:
            raise InputError(f"The caption does not contain {phrase[:60]!r}")
        if len(uses) > 1:
            raise InputError(
                f"The caption contains {phrase[:60]!r} {len(uses)} times. "
                f"Give the span of the one that you mean: {spelt.typed_uses(phrase)}"
            )
        return uses[0]
    is_pair = hasattr(phrase, "__len__") and len(phrase) == 2
    if not (is_pair and all(isinstance(place, Integral) for place in phrase)):
        raise InputError(f"Each phrase must be a text or a (start, end) pair, not {phrase!r}")
    start, end = phrase
    span = spelt.span(start, end) if 0 <= start < end <= len(caption) else None
    if span is None:
        raise InputError(
            f"The span ({start}, {end}) must cover a word within the caption's "
            f"{len(caption)} characters"
        )
    return span


def encode(
    model: Model, images: Sequence[Photograph | None], captions: Sequence[str]
) -> list[Encoding]:
    """Return a model's hidden states, for probing and representational similarity analysis.

    Args:
        model: An OctoBERT, from `load_model` or `learn`.
        images: One image for each caption. None encodes the caption alone, with NaN for boxes.
        captions: The captions, which may contain `<mask>`. They are respelt as in `predict`.

    Returns:
        One `Encoding` for each pair. It does not depend on the other pairs.
    """
    if not isinstance(model, OctoBERT):
        raise InputError("`encode` needs a model with an object decoder, such as OctoBERT")
    if isinstance(captions, str) or isinstance(images, str | Path | bytes) or images is None:
        raise InputError("`encode` takes a list of images and a list of captions")
    if len(images) != len(captions):
        raise InputError(f"There are {len(images)} images for {len(captions)} captions")
    predictor, encodings = Predictor(model), []
    for number, (image, caption) in enumerate(zip(images, captions, strict=True)):
        with located(f"Pair {number}"):
            picture, text = picture_or_none(image), normalise_caption(caption).text
            if not text:
                raise InputError("the caption is empty")
            encodings.append(encode_pair(predictor, picture, as_trained(model, text)))
    return encodings


def predict_items(model: Model, path: str | Path) -> list[Answer]:
    """Answer every trial of a file, after checking them all. `run_trials` returns a table instead.

    Args:
        model: A model from `load_model` or `learn`.
        path: A CSV file, an Excel workbook or JSON Lines.

    Returns:
        One answer for each trial, with the user's own columns in `extra`.
    """
    return predict_trials(model, read_trials(path))


def predict_trials(
    model: Model, trials: Mapping[str, Trial], progress_file: Path | None = None
) -> list[Answer]:
    """Answer checked trials image by image. Those that `progress_file` holds are not run again."""
    predictor = Predictor(model)
    by_image: dict[object, dict[str, Question]] = defaultdict(dict)
    for place, (question, _, _) in trials.items():
        with located(place):
            predictor.inputs(question, NO_PICTURE)  # a caption that is too long fails at once
        by_image[image_identity(question.image)][place] = question
    progress = Progress(progress_file, model) if progress_file else None
    if progress and progress.stored:
        print("Resuming an interrupted run. Unchanged trials are not run again.", file=sys.stderr)

    answers = {}
    with tqdm(desc="Trials", total=len(trials), leave=False, delay=2, disable=None) as bar:
        for questions in by_image.values():
            picture = picture_or_none(next(iter(questions.values())).image)
            for place, question in sorted(questions.items(), key=lambda pair: pair[1].caption):
                answer = progress.recall(question, picture) if progress else None
                if answer is None:
                    answer = predictor.answer(question, picture)
                    if progress:
                        progress.record(question, picture, answer)
                answers[place] = answer
                bar.update()
    return [replace(answers[place], extra=trial.extra) for place, trial in trials.items()]


def can_score(model: Model, word: str) -> bool:
    """Say whether a model was trained on or taught a word, in this exact spelling.

    Args:
        model: A model from `load_model` or `learn`.
        word: The word. A model that stores no word list is asked about the word's tokens.
    """
    head = model.word_head
    if word in head.word_rows:
        return True
    rows = head.row_of[Tokeniser(model.settings).word_ids(word)]
    if (rows < 0).any():
        return False
    if model.words:
        return model.words >= {*word.split()}
    return not isinstance(head, TeachableHead) or bool(head.experience.counts[rows].all())
