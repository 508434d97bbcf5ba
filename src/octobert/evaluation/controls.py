"""What a result must beat before it means anything."""

import random
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octobert.data.images import WHOLE_IMAGE
from octobert.data.records import Cloze, Picture
from octobert.data.tokens import Tokeniser
from octobert.errors import InputError
from octobert.evaluation.cloze import prediction_for, word_outcome
from octobert.evaluation.predictions import Prediction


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
