"""Print a command's result, as text for people or as JSON for programs."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

import octobert

OUTPUT = {"json": False}
# The columns of a table in the terminal.
MAIN = ["n", "hr@1", "log_ppl", "iou_all", "acc_all", "g_hr@1_all", "log_g_ppl_all"]


def show(document: Mapping[str, Any], text: str | None = None) -> None:
    """Print one result. JSON has no infinity or NaN, so they become null."""
    if OUTPUT["json"]:
        print(json.dumps(json.loads(to_json(document, inf_nan_mode="null"))))
    else:
        print(text or "\n".join(f"{name}: {value}" for name, value in document.items()))


def as_text(table: Any) -> str:
    """Format a table for a terminal of 100 columns."""
    short = table.rename(index=lambda name: re.sub(r"^(.{22}).{2,}", r"\1…", str(name)))
    return short.round(4).to_string(line_width=98, na_rep="")


def scores_as_json(count: int, scores: Any) -> dict[str, Any]:
    """Flatten a table of scores and confidence intervals into one JSON document."""
    intervals = dict(zip(scores.index, scores[["low", "high"]].to_numpy().tolist(), strict=True))
    return {"n": count, **scores["value"].to_dict(), "intervals": intervals}


def describe_scores(
    predictions: Any, split: str = "", per_word: bool = False
) -> tuple[dict[str, Any], str]:
    """Score some predictions, and return the scores both as a JSON document and as text."""
    scores = octobert.score_intervals(predictions)
    document = ({"split": split} if split else {}) | scores_as_json(len(predictions), scores)
    kind = f" of {split} words" if split else ""
    text = f"{len(predictions):,} test examples{kind}, with 95% confidence intervals\n"
    text += as_text(scores)
    if per_word:
        words = octobert.score_words(predictions)
        document["words"] = words.to_dict("index")
        text += f"\n\n{as_text(words.filter(MAIN))}\n(--json gives every metric)"
    return document, text
