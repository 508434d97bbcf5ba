"""Putting cloze tests to a model."""

import random
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octobert.data.batches import Batch, collate
from octobert.data.images import WHOLE_IMAGE, read_pixels, whole_view
from octobert.data.records import GAP, Box, Cloze, Picture
from octobert.data.tokens import Masked, Tokeniser
from octobert.errors import InputError
from octobert.features import FeatureCache, TextCache
from octobert.metrics.predictions import Prediction
from octobert.model.base import Model
from octobert.model.heads import Output


def word_outcome(log_probs: Tensor, rows: Tensor) -> tuple[int, float]:
    """A word's rank and log-probability, from (tokens, vocabulary) scores and its tokens' rows.

    The rank is its worst token's, and ties count against it.
    """
    own = log_probs.gather(1, rows[:, None])
    return int((log_probs >= own).sum(dim=1).max()), float(own.mean())


def cloze_batch(
    model: Model,
    items: Sequence[Masked],
    shown: Sequence[Picture],
    features: FeatureCache | None,
) -> Batch:
    """A batch without augmentation, in which each item is shown its picture in `shown`."""
    pictures = list(dict.fromkeys(shown))
    images = [
        read_pixels(p, whole_view(p, model.settings.image)) if features is None else features[p]
        for p in pictures
        if model.settings.sees
    ]
    pad_id = Tokeniser(model.settings).pad_id
    batch = collate(items, images, [pictures.index(p) for p in shown], pad_id)
    texts = text_cache(model, features)
    return texts.add_to(batch) if texts else batch


def text_cache(model: Model, features: FeatureCache | None) -> TextCache | None:
    """A frozen text encoder's states are kept beside the images' features."""
    if features is None or not model.settings.text.cacheable:
        return None
    return TextCache(features.root, model.settings.text, model.device)


@torch.no_grad()
def run_model(model: Model, batch: Batch) -> Output:
    """The model's output in evaluation mode, on the host."""
    was_training = model.training
    output = model.eval()(batch.to(model.device))
    model.train(was_training)
    return Output._make(part.cpu() for part in output)


def answer(
    model: Model,
    items: Sequence[Masked],
    shown: Sequence[Picture],
    features: FeatureCache | None,
    batch_size: int,
) -> Iterator[tuple[int, Tensor, list[Box] | None]]:
    """Each item's index, its hidden tokens' log-probabilities and their boxes, in any order."""
    if texts := text_cache(model, features):
        texts.fill(item.ids for item in items)
    # An image is read once. A model that reads none is spared the padding instead.
    keys = [p.id for p in shown] if model.settings.sees else [len(item.ids) for item in items]
    order = np.argsort(keys, kind="stable").tolist()
    for start in range(0, len(order), batch_size):
        chunk = order[start : start + batch_size]
        batch = cloze_batch(model, [items[i] for i in chunk], [shown[i] for i in chunk], features)
        output = run_model(model, batch)
        positions = [torch.from_numpy(np.flatnonzero(items[index].is_masked)) for index in chunk]
        log_probs = output.word_logits.log_softmax(dim=-1).split([len(own) for own in positions])
        for row, index in enumerate(chunk):
            yield index, log_probs[row], model.boxes_at(output, row, positions[row])


def take_tests(
    model: Model,
    tests: Sequence[Cloze],
    features: FeatureCache | None = None,
    shown: Sequence[Picture] | None = None,
    batch_size: int = 32,
) -> list[Prediction]:
    """The model's word and boxes for each test. `shown` swaps the pictures that it sees."""
    tokeniser = Tokeniser(model.settings)
    items = tokeniser.clozes(as_asked(tests, model.word_head.taught_rows.keys()))
    shown, rows = shown or [test.picture for test in tests], answer_rows(model, tests, items)
    predictions = {}
    for index, log_probs, boxes in answer(model, items, shown, features, batch_size):
        guess = "".join(model.word_head.spell(log_probs.argmax(dim=1), tokeniser))
        outcome = word_outcome(log_probs, rows[index])
        predictions[index] = prediction_for(tests[index], *outcome, boxes, guess)
    return [predictions[index] for index in range(len(tests))]


def as_asked(tests: Sequence[Cloze], taught: Set[str]) -> list[Cloze]:
    """A taught word has one output row, so it gets one mask whatever its tokens."""
    return [test.filled(GAP) if test.word in taught else test for test in tests]


def answer_rows(model: Model, tests: Sequence[Cloze], items: Sequence[Masked]) -> list[Tensor]:
    """For each test, the word head's row that belongs at each of its masks."""
    row_of, taught, rows = model.word_head.row_of.cpu(), model.word_head.taught_rows, []
    for test, item in zip(tests, items, strict=True):
        own = row_of[item.example.ids[item.is_masked]]
        rows.append(torch.tensor([taught[test.word]]) if test.word in taught else own)
        if (rows[-1] < 0).any():
            raise InputError(f"The model's vocabulary lacks the test word {test.word!r}")
    return rows


def locate(
    model: Model, tests: Sequence[Cloze], features: FeatureCache | None, batch_size: int = 32
) -> list[Prediction]:
    """Phrase grounding: the boxes of each test's word, with the word left in the caption."""
    items = [replace(m, ids=m.example.ids) for m in Tokeniser(model.settings).clozes(tests)]
    shown = [test.picture for test in tests]
    found = {i: boxes for i, _, boxes in answer(model, items, shown, features, batch_size)}
    return [prediction_for(test, boxes=found[index]) for index, test in enumerate(tests)]


def prediction_for(
    test: Cloze,
    rank: int | None = None,
    log_prob: float | None = None,
    boxes: Sequence[Box] | None = None,
    guess: str | None = None,
) -> Prediction:
    """A test's record, with its boxes turned from fractions into pixels."""
    return Prediction(
        word=test.word,
        rank=rank,
        log_prob=log_prob,
        gold_boxes=[test.picture.to_pixels(box) for box in test.boxes],
        boxes=None if boxes is None else [test.picture.to_pixels(box) for box in boxes],
        image=test.picture.id,
        guess=guess,
    )


def whole_image_box(tests: Sequence[Cloze]) -> list[Prediction]:
    """Answer every test with the whole picture, and no word."""
    return [prediction_for(test, boxes=[WHOLE_IMAGE]) for test in tests]


def unigram_guess(
    tests: Sequence[Cloze], tokeniser: Tokeniser, counts: NDArray[np.int64], vocabulary: Tensor
) -> list[Prediction]:
    """Rank words by their pre-training counts, plus one, over the model's sorted `vocabulary`."""
    smoothed = torch.from_numpy(counts)[vocabulary].double() + 1
    log_probs = (smoothed / smoothed.sum()).log()
    predictions = []
    for test in tests:
        rows = torch.searchsorted(vocabulary, torch.tensor(tokeniser.word_ids(test.word)))
        outcome = word_outcome(log_probs.expand(len(rows), -1), rows)
        predictions.append(prediction_for(test, *outcome))
    return predictions


def wrong_pictures(tests: Sequence[Cloze], seed: int = 0) -> list[Picture]:
    """For each test, another test's picture: a model that ignores the image will not notice."""
    pictures = list(dict.fromkeys(test.picture for test in tests))
    if len(pictures) < 2:
        raise InputError("The wrong-image control needs tests on at least two images")
    random.Random(seed).shuffle(pictures)
    other = dict(zip(pictures, pictures[1:] + pictures[:1], strict=True))
    return [other[test.picture] for test in tests]
