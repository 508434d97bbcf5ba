"""A table of trials, with the model's answers beside the user's columns."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from octobert.data.readers.trials import Trial, read_trials
from octobert.model.base import Model
from octobert.predict import Answer, WordScore, predict_trials


def run_trials(model: Model, path: str | Path) -> pd.DataFrame:
    """Answer a CSV file, a workbook or JSON Lines."""
    trials = read_trials(path)
    return results_table(model, trials, predict_trials(model, trials))


def results_table(
    model: Model, trials: Mapping[str, Trial], answers: Sequence[Answer]
) -> pd.DataFrame:
    """Put each answer beside the user's columns. A trial with several words gets a row for each."""
    theirs, ours = [], []
    not_shown = "no picture" + ", which it was never trained without" * (not model.settings.absence)
    for trial, answer in zip(trials.values(), answers, strict=True):
        for score in answer.asked or [WordScore("", 0)]:
            theirs.append({name: _as_cell(value) for name, value in trial.columns.items()})
            notes = [score.note, not_shown if answer.image is None else None]
            row: dict[str, object] = {
                "surprisal": None if score.log_prob is None else -score.log_prob * score.tokens,
                "rank": score.rank,
                "guess": answer.words[0][0] if answer.words else None,
                "boxes": json.dumps([[round(x, 1) for x in box] for box in answer.boxes]),
                "score": max(answer.scores, default=None),
                "note": "; ".join(filter(None, notes)),
            }
            stated = "word" in map(str.lower, trial.columns) and len(answer.asked) == 1
            ours.append({"word": score.word, **row} if answer.asked and not stated else row)
    table, results = pd.DataFrame(theirs), pd.DataFrame(ours).astype({"rank": "Int64"})
    for name, column in results.items():
        while name in map(str.lower, table):
            name = f"model_{name}"
        table[name] = column
    return table


def _as_cell(value: object) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
