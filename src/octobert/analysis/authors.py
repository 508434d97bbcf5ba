"""The per-word results that the authors of World-to-Words stored for their own two models."""

import math
from pathlib import Path

import pandas as pd

from octobert.data.readers.columns import read_columns
from octobert.errors import InputError
from octobert.evaluation.scoring import with_log_g_ppl

COLUMNS = ["model", "shots", "split", "word", "log_ppl", "iou_all"]
# Their model without grounding was fine-tuned before it was tested.
MODELS = {"octobert": "octobert", "without-g": "without-g-ft"}


def read_authors_words(path: str | Path) -> pd.DataFrame:
    """The seen words' scores after pre-training, indexed by model and word."""
    scores = {}
    for number, cells in read_columns(path, {name: name.replace("_", ".") for name in COLUMNS}):
        model, shots, split, word, log_ppl, iou = (cell.lower() for cell in cells)
        place = f"{path}, line {number}"
        if split != "seen" or _number(shots, place) != 0:
            continue
        if model not in MODELS:
            raise InputError(f"{place}: the models are {' and '.join(MODELS)}, and not {model!r}")
        if (MODELS[model], word) in scores:
            raise InputError(f"{place}: repeats {word!r} for {model}")
        scores[MODELS[model], word] = _number(log_ppl, place), _number(iou, place, most=1)
    if not scores:
        raise InputError(f"{path}: has no row of a seen word at 0 shots")
    index = pd.MultiIndex.from_tuples(scores, names=["model", "word"])
    return with_log_g_ppl(pd.DataFrame(scores.values(), index, COLUMNS[-2:]))


def _number(cell: str, place: str, most: float = math.inf) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        raise InputError(f"{place}: {cell!r} is not a number") from None
    if not 0 <= value <= most:
        raise InputError(f"{place}: {cell} is not between 0 and {most}")
    return value
