"""Putting cloze tests to a model."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_convert

from octobert.data.batches import Batch, collate
from octobert.data.features import FeatureCache
from octobert.data.images import read_pixels, whole_view
from octobert.data.records import Box, Cloze, Picture
from octobert.data.tokens import Masked, Tokeniser
from octobert.errors import InputError
from octobert.evaluation.predictions import Prediction
from octobert.model.octobert import OctoBERT, Output

MAX_NO_OBJECT = 0.3
MIN_ON_MASK = 0.1


def select_boxes(output: Output, row: int, hidden: Tensor) -> list[Box]:
    """Appendix B.1: the boxes of confident queries that point at any `hidden` token position."""
    confident = output.no_object_log_probs[-1, row].exp() < MAX_NO_OBJECT
    pointing = (output.token_log_probs[-1, row][:, hidden].exp() > MIN_ON_MASK).any(dim=-1)
    corners = box_convert(output.boxes[-1, row, confident & pointing], "cxcywh", "xyxy")
    return [tuple(box) for box in corners.clamp(0, 1).tolist()]


def word_outcome(log_probs: Tensor, rows: Tensor) -> tuple[int, float]:
    """A word's rank and log-probability, from (tokens, vocabulary) scores and its tokens' rows.

    The rank is its worst token's, and ties count against it.
    """
    own = log_probs.gather(1, rows[:, None])
    return int((log_probs >= own).sum(dim=1).max()), float(own.mean())


def cloze_batch(
    model: OctoBERT,
    items: Sequence[Masked],
    shown: Sequence[Picture],
    features: FeatureCache | None,
) -> Batch:
    """A batch without augmentation, in which each item is shown its picture in `shown`."""
    pictures = list(dict.fromkeys(shown))
    images = [
        read_pixels(p, whole_view(p, model.settings.image)) if features is None else features[p]
        for p in pictures
    ]
    pad_id = Tokeniser(model.settings).pad_id
    return collate(items, images, [pictures.index(p) for p in shown], pad_id)


@torch.no_grad()
def run_model(model: OctoBERT, batch: Batch) -> Output:
    """The model's output in evaluation mode, on the host."""
    was_training = model.training
    output = model.eval()(batch.to(model.device))
    model.train(was_training)
    return Output._make(part.cpu() for part in output)


def take_tests(
    model: OctoBERT,
    tests: Sequence[Cloze],
    features: FeatureCache | None = None,
    shown: Sequence[Picture] | None = None,
    batch_size: int = 32,
) -> list[Prediction]:
    """The model's word and boxes for each test. `shown` swaps the pictures that it sees."""
    tokeniser = Tokeniser(model.settings)
    items = tokeniser.clozes(tests)
    shown = shown or [test.picture for test in tests]
    vocabulary, row_of = model.word_head.vocabulary.cpu(), model.word_head.row_of.cpu()
    order = sorted(range(len(tests)), key=lambda index: shown[index].id)  # an image is read once
    predictions = {}
    for start in range(0, len(order), batch_size):
        chunk = order[start : start + batch_size]
        batch = cloze_batch(model, [items[i] for i in chunk], [shown[i] for i in chunk], features)
        output = run_model(model, batch)
        lengths = [int(items[index].hidden.sum()) for index in chunk]
        log_probs = output.word_logits.log_softmax(dim=-1).split(lengths)
        answers = row_of[batch.labels].split(lengths)
        for row, index in enumerate(chunk):
            test = tests[index]
            if (answers[row] < 0).any():
                raise InputError(f"The model's vocabulary lacks the test word {test.word!r}")
            rank, log_prob = word_outcome(log_probs[row], answers[row])
            boxes = select_boxes(output, row, torch.from_numpy(items[index].hidden).nonzero()[:, 0])
            guess = "".join(tokeniser.decode(vocabulary[log_probs[row].argmax(dim=1)].tolist()))
            predictions[index] = prediction_for(test, rank, log_prob, boxes, guess)
    return [predictions[index] for index in range(len(tests))]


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
