"""Evaluate a model on masked words, and run the controls that its scores are compared with."""

import random
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._pytree import tree_map_only

from octobert.core.errors import InputError
from octobert.core.precision import fast_products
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

    The rank is that of the word's worst token, and ties count against the word. The log-probability
    is the mean over its tokens.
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
    return TextCache(features.root, model.settings.text, model.device, features.precision)


@torch.no_grad()
def run_model(model: Model, batch: Batch) -> Output:
    """Run the model in evaluation mode, and move its output to the host."""
    was_training = model.training
    if was_training:  # visiting every module would cost a fifth of a single answer's pass
        model.eval()
    with fast_products(model.device):
        output = model(batch.to(model.device))
    if was_training:
        model.train()
    return tree_map_only(Tensor, Tensor.cpu, output)


def run_batches(
    model: Model,
    items: Sequence[Masked],
    shown: Sequence[Picture],
    features: FeatureCache | None,
    batch_size: int,
) -> Iterator[tuple[list[int], Output]]:
    """Run the model on all the items. Yield the indices of each batch's items, and its output."""
    if texts := text_cache(model, features):
        texts.fill(item.ids for item in items)
    # Sorting by image reads each image once. Without images, sorting by length saves padding.
    keys = [p.id for p in shown] if model.settings.sees else [len(item.ids) for item in items]
    order = np.argsort(keys, kind="stable").tolist()
    for start in range(0, len(order), batch_size):
        chunk = order[start : start + batch_size]
        batch = cloze_batch(model, [items[i] for i in chunk], [shown[i] for i in chunk], features)
        yield chunk, run_model(model, batch)


def predict_masks(
    model: Model,
    items: Sequence[Masked],
    shown: Sequence[Picture],
    features: FeatureCache | None,
    batch_size: int,
) -> Iterator[tuple[int, Tensor, list[Box] | None]]:
    """Yield each item's index, its masks' log-probabilities and their boxes, in any order."""
    for chunk, output in run_batches(model, items, shown, features, batch_size):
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
    """Return the model's word and boxes for each test example.

    `shown` replaces the pictures that the model sees. Without `words`, only the boxes are scored,
    so the masked words need not be in the vocabulary.
    """
    tokeniser, shown = Tokeniser(model.settings), shown or [test.picture for test in tests]
    asked, example_of = [], []
    for number, test in enumerate(tests):
        options = [test]  # if the vocabulary has no spelling of the word, `answer_rows` says so
        if words and len(spellings(test)) > 1:
            options = spellings_in_vocabulary(model, test) or options
        asked += options
        example_of += [number] * len(options)
    items = tokeniser.clozes(as_asked(asked, model.word_head.word_rows.keys()))
    rows = answer_rows(model, asked, items) if words else []
    pictures = [shown[number] for number in example_of]

    candidates: list[list[Prediction]] = [[] for _ in tests]
    for index, log_probs, boxes in predict_masks(model, items, pictures, features, batch_size):
        guess = model.word_head.decode(log_probs.argmax(dim=1), tokeniser).replace(" ", "")
        if words:
            rank, log_prob = word_outcome(log_probs, rows[index])
        else:
            rank, log_prob, boxes = None, None, boxes or []
        number = example_of[index]
        candidates[number].append(prediction_for(tests[number], rank, log_prob, boxes, guess))
    return [most_probable(predictions) for predictions in candidates]


def spellings(test: Cloze) -> list[Cloze]:
    """Return a copy of an example for each spelling of its masked word that counts as right.

    A tokenizer gives a word other tokens when it has a capital or opens the caption. Such a word is
    therefore tried in lower case, with a capital, and with the tokens that it has after a space.
    Any other word has one spelling, and that includes every masked word of the GOVA splits.
    """
    word = test.word
    if test.start > 0 and word == word.lower():
        return [test]
    forms = [word.lower(), word.capitalize(), word]
    if test.start == 0:
        forms += [f" {form}" for form in forms]
    return [test.filled(form) for form in dict.fromkeys(forms)]


def spellings_in_vocabulary(model: Model, test: Cloze) -> list[Cloze]:
    """Return those of an example's `spellings` that the model has output embeddings for."""
    tokeniser, head, options = Tokeniser(model.settings), model.word_head, spellings(test)
    if taught := [option for option in options if option.word in head.word_rows]:
        return taught
    row_of = head.row_of.cpu()
    return [
        option
        for option, item in zip(options, tokeniser.clozes(options), strict=True)
        if (row_of[item.example.ids[item.is_masked]] >= 0).all()
    ]


def most_probable(predictions: Sequence[Prediction]) -> Prediction:
    """Choose, among the predictions for one example's spellings, that of the most probable."""
    return max(predictions, key=lambda prediction: prediction.log_prob or 0)


def as_asked(tests: Sequence[Cloze], taught: Set[str]) -> list[Cloze]:
    """Give each taught word one mask, whatever its tokens, since it has one output embedding."""
    return [test.filled(GAP) if test.word in taught else test for test in tests]


def answer_rows(model: Model, tests: Sequence[Cloze], items: Sequence[Masked]) -> list[Tensor]:
    """Find, for each example, the index of the right output embedding at each of its masks."""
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
    """Find the boxes of each example's word, with the word left unmasked in the caption."""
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
    """Build an example's prediction, with its boxes turned from fractions into pixels."""
    return Prediction(
        word=test.word.lower(),
        rank=rank,
        log_prob=log_prob,
        gold_boxes=[test.picture.to_pixels(box) for box in test.boxes],
        boxes=None if boxes is None else [test.picture.to_pixels(box) for box in boxes],
        image=test.picture.id,
        guess=guess,
    )


def whole_image_box(tests: Sequence[Cloze]) -> list[Prediction]:
    """Answer every example with the whole picture, and no word."""
    return [prediction_for(test, boxes=[WHOLE_IMAGE]) for test in tests]


def unigram_guess(
    model: Model, tests: Sequence[Cloze], token_counts: NDArray[np.int64]
) -> list[Prediction]:
    """Rank the model's vocabulary by each token's count in pre-training, plus one."""
    tokeniser, head = Tokeniser(model.settings), model.word_head
    smoothed = torch.from_numpy(token_counts)[head.vocabulary.cpu()].double() + 1
    log_probs, predictions = (smoothed / smoothed.sum()).log(), []
    for test in tests:
        candidates = []
        for spelling in spellings(test):
            rows = head.row_of[tokeniser.word_ids(spelling.word.strip())].cpu()
            rows[rows < 0] = smoothed.argmin()  # a taught word's tokens may have no embedding
            rank, log_prob = word_outcome(log_probs.expand(len(rows), -1), rows)
            candidates.append(prediction_for(test, rank, log_prob))
        predictions.append(most_probable(candidates))
    return predictions


def controls(
    model: Model,
    tests: Sequence[Cloze],
    features: FeatureCache | None,
    token_counts: NDArray[np.int64],
    batch_size: int = 32,
    words: bool = True,
) -> dict[str, list[Prediction]]:
    """Run the three controls: a mismatched image, the whole-image box, and word frequency."""
    found = {}
    if len({test.picture for test in tests}) > 1:
        shown = wrong_pictures(tests)
        found["wrong-image"] = evaluate(model, tests, features, shown, batch_size, words)
    found["whole-image-box"] = whole_image_box(tests)
    if words:
        found["unigram-guess"] = unigram_guess(model, tests, token_counts)
    return found


def wrong_pictures(tests: Sequence[Cloze], seed: int = 0) -> list[Picture]:
    """Give each example another one's picture, which changes nothing if a model ignores images."""
    pictures = list(dict.fromkeys(test.picture for test in tests))
    if len(pictures) < 2:
        raise InputError("The wrong-image control needs examples on at least two images")
    random.Random(seed).shuffle(pictures)
    other = dict(zip(pictures, pictures[1:] + pictures[:1], strict=True))
    return [other[test.picture] for test in tests]
