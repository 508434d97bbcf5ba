"""Evaluating a model on cloze tests, and the controls that stand beside it."""

import random
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._pytree import tree_map_only

from octobert.core.errors import InputError
from octobert.data.records import GAP, Box, Cloze, Picture
from octobert.inputs.batches import Batch, collate
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.pixels import WHOLE_IMAGE, read_pixels, whole_view
from octobert.inputs.text_cache import TextCache
from octobert.inputs.tokens import Masked, Tokeniser
from octobert.metrics.predictions import Prediction
from octobert.model.base import Model
from octobert.model.heads import Output


def word_outcome(log_probs: Tensor, rows: Tensor) -> tuple[int, float]:
    """Return a word's rank and log-probability, from (tokens, vocabulary) scores and its rows.

    The rank is its worst token's, and ties count against it.
    """
    right = log_probs.gather(1, rows[:, None])
    return int((log_probs >= right).sum(dim=1).max()), float(right.mean())


def cloze_batch(
    model: Model,
    items: Sequence[Masked],
    shown: Sequence[Picture],
    features: FeatureCache | None,
) -> Batch:
    """Build a batch without augmentation, in which each item has its picture in `shown`."""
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
    """Open the cache of a frozen text encoder's states, which lies beside the images' features."""
    if features is None or not model.settings.text.cacheable:
        return None
    return TextCache(features.root, model.settings.text, model.device)


@torch.no_grad()
def run_model(model: Model, batch: Batch) -> Output:
    """Run the model in evaluation mode, and move its output to the host."""
    was_training = model.training
    output = model.eval()(batch.to(model.device))
    model.train(was_training)
    return tree_map_only(Tensor, Tensor.cpu, output)


def predict_masks(
    model: Model,
    items: Sequence[Masked],
    shown: Sequence[Picture],
    features: FeatureCache | None,
    batch_size: int,
) -> Iterator[tuple[int, Tensor, list[Box] | None]]:
    """Yield each item's index, its masks' log-probabilities and their boxes, in any order."""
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
        log_probs = output.word_logits.log_softmax(dim=-1).split([*map(len, positions)])
        for row, index in enumerate(chunk):
            yield index, log_probs[row], model.boxes_at(output, row, positions[row])


def evaluate(
    model: Model,
    tests: Sequence[Cloze],
    features: FeatureCache | None = None,
    shown: Sequence[Picture] | None = None,
    batch_size: int = 32,
    words: bool = True,
) -> list[Prediction]:
    """Return the model's word and boxes for each test. `shown` swaps the pictures that it sees.

    Without `words`, the right words get no score, and need not be in the vocabulary.
    """
    tokeniser = Tokeniser(model.settings)
    items = tokeniser.clozes(as_asked(tests, model.word_head.word_rows.keys()))
    shown, predictions = shown or [test.picture for test in tests], {}
    rows = answer_rows(model, tests, items) if words else []
    for index, log_probs, boxes in predict_masks(model, items, shown, features, batch_size):
        guess = model.word_head.decode(log_probs.argmax(dim=1), tokeniser).replace(" ", "")
        rank, log_prob = word_outcome(log_probs, rows[index]) if words else (None, None)
        predictions[index] = prediction_for(tests[index], rank, log_prob, boxes, guess)
    return [predictions[index] for index in range(len(tests))]


def as_asked(tests: Sequence[Cloze], taught: Set[str]) -> list[Cloze]:
    """Give each taught word one mask, whatever its tokens, since it has one output row."""
    return [test.filled(GAP) if test.word in taught else test for test in tests]


def answer_rows(model: Model, tests: Sequence[Cloze], items: Sequence[Masked]) -> list[Tensor]:
    """Find, for each test, the word head's row that belongs at each of its masks."""
    row_of, taught, rows = model.word_head.row_of.cpu(), model.word_head.word_rows, []
    for test, item in zip(tests, items, strict=True):
        of_tokens = row_of[item.example.ids[item.is_masked]]
        rows.append(torch.tensor([taught[test.word]]) if test.word in taught else of_tokens)
        if (rows[-1] < 0).any():
            raise InputError(f"The model's vocabulary lacks the test word {test.word!r}")
    return rows


def locate(
    model: Model, tests: Sequence[Cloze], features: FeatureCache | None, batch_size: int = 32
) -> list[Prediction]:
    """Find the boxes of each test's word, with the word left in the caption (phrase grounding)."""
    items = [replace(m, ids=m.example.ids) for m in Tokeniser(model.settings).clozes(tests)]
    shown = [test.picture for test in tests]
    found = {i: boxes for i, _, boxes in predict_masks(model, items, shown, features, batch_size)}
    return [prediction_for(test, boxes=found[index]) for index, test in enumerate(tests)]


def prediction_for(
    test: Cloze,
    rank: int | None = None,
    log_prob: float | None = None,
    boxes: Sequence[Box] | None = None,
    guess: str | None = None,
) -> Prediction:
    """Build a test's record, with its boxes turned from fractions into pixels."""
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
    model: Model, tests: Sequence[Cloze], token_counts: NDArray[np.int64]
) -> list[Prediction]:
    """Rank the model's vocabulary by each token's count in pre-training, plus one."""
    tokeniser, head = Tokeniser(model.settings), model.word_head
    smoothed = torch.from_numpy(token_counts)[head.vocabulary.cpu()].double() + 1
    log_probs, predictions = (smoothed / smoothed.sum()).log(), []
    for test in tests:
        rows = head.row_of[tokeniser.word_ids(test.word)].cpu()
        rows[rows < 0] = smoothed.argmin()  # a taught word's tokens may have no row
        outcome = word_outcome(log_probs.expand(len(rows), -1), rows)
        predictions.append(prediction_for(test, *outcome))
    return predictions


def controls(
    model: Model,
    tests: Sequence[Cloze],
    features: FeatureCache | None,
    token_counts: NDArray[np.int64],
    batch_size: int = 32,
    words: bool = True,
) -> dict[str, list[Prediction]]:
    """Answer the tests in the three ways that a model must beat before its score means anything."""
    found = {}
    if len({test.picture for test in tests}) > 1:
        shown = wrong_pictures(tests)
        found["wrong-image"] = evaluate(model, tests, features, shown, batch_size, words)
    found["whole-image-box"] = whole_image_box(tests)
    return found | ({"unigram-guess": unigram_guess(model, tests, token_counts)} if words else {})


def wrong_pictures(tests: Sequence[Cloze], seed: int = 0) -> list[Picture]:
    """Give each test another test's picture. A model that ignores the image will not notice."""
    pictures = list(dict.fromkeys(test.picture for test in tests))
    if len(pictures) < 2:
        raise InputError("The wrong-image control needs tests on at least two images")
    random.Random(seed).shuffle(pictures)
    other = dict(zip(pictures, pictures[1:] + pictures[:1], strict=True))
    return [other[test.picture] for test in tests]
