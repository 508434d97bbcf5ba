"""The per-word results that the authors of World-to-Words stored for their own two models."""

from io import StringIO
from pathlib import Path

import pandas as pd

from octobert.errors import InputError
from octobert.evaluation.scoring import with_log_g_ppl
from octobert.storage import read_text

COLUMNS = ["model", "shots", "split", "word", "log_ppl", "iou_all"]


def read_authors_words(path: Path) -> pd.DataFrame:
    """The seen words' scores after pre-training, indexed by model and word."""
    try:
        text = StringIO(read_text(path))
        table = pd.read_csv(text, sep=None, engine="python", dtype=str, keep_default_na=False)
        table = table.rename(columns=lambda name: name.strip().lower())[COLUMNS]
        table = table[(table["shots"] == "0") & (table["split"].str.lower() == "seen")]
        # Their model without grounding was fine-tuned before it was tested.
        table = table.replace({"model": {"without-g": "without-g-ft"}})
        scores = table.set_index(["model", "word"])[["log_ppl", "iou_all"]]
        scores = scores.replace(",", ".", regex=True).astype(float)
    except (KeyError, ValueError) as error:
        needed = ", ".join(COLUMNS)
        raise InputError(
            f"{path}: must be a CSV file that starts with {needed} ({error})"
        ) from error
    if scores.empty or not scores.index.is_unique:
        raise InputError(f"{path}: needs one row per model and seen word at 0 shots")
    if unknown := set(table["model"]) - {"octobert", "without-g-ft"}:
        raise InputError(f"{path}: the models are octobert and without-g, and not {min(unknown)}")
    return with_log_g_ppl(scores)
