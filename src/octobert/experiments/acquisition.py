"""Age of acquisition, after Chang and Bergen (2022): which uses to track, and the curve fit."""

import random
import re
import warnings
from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import curve_fit
from scipy.special import expit, logit

from octobert.data.records import Cloze
from octobert.data.words import clozes_of
from octobert.pipeline.study import Study

MIN_TRAINING_USES = 10


def tracked_examples(study: Study) -> list[Cloze]:
    """Draw the same number of uses of every common one-token word, on images never trained on.

    The word itself seeds the draw, so all models and steps are evaluated on the same examples.
    """
    trained = {caption.picture.id for caption in study.gova.pretraining}
    uses: dict[str, dict[str, Cloze]] = defaultdict(dict)
    for caption in study.captions:
        if caption.picture.id not in trained:
            boxes = {cloze.start: cloze.boxes for cloze in clozes_of(caption)}
            for found in re.finditer(r"(?<= )[a-z]+(?= |$)", caption.text):
                cloze = Cloze(caption, *found.span(), boxes.get(found.start(), ()))
                uses[found[0]].setdefault(caption.picture.id, cloze)

    count, examples = study.profile.experiments.acquisition_tests, []
    for word, by_image in sorted(uses.items()):
        ids = study.dataset.tokeniser.word_ids(word)
        is_common = len(ids) == 1 and study.dataset.token_counts[ids[0]] >= MIN_TRAINING_USES
        if is_common and len(by_image) >= count:
            examples += random.Random(word).sample(list(by_image.values()), count)
    return examples


def sigmoid(
    x: NDArray[np.float64], start: float, end: float, middle: float, width: float
) -> NDArray[np.float64]:
    return start + (end - start) * expit((x - middle) / width)


def crossing(x: ArrayLike, y: ArrayLike, level: float, rising: bool = False) -> float:
    """Fit a sigmoid through some points, and return the x at which it reaches a level.

    The result is NaN if the fit does not converge, runs the wrong way, or crosses outside the data.
    """
    x, y = np.asarray(x, float), np.asarray(y, float)
    guess = y[0], y[-1], x[np.abs(y - (y[0] + y[-1]) / 2).argmin()], np.ptp(x) / 8
    with warnings.catch_warnings(action="ignore"):
        try:
            start, end, middle, width = curve_fit(sigmoid, x, y, guess, maxfev=500)[0]
        except (RuntimeError, TypeError):  # no convergence, or too few points
            return np.nan
        found = middle + width * logit((level - start) / (end - start))
    right_way = ((end - start) * width > 0) == rising
    return found if right_way and x.min() <= found <= x.max() else np.nan
