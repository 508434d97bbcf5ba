"""Run a table of trials, and put the model's answers beside the user's own columns."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from octobert.data.readers.trials import Trial, read_trials, trials_in_frame
from octobert.model.base import Model
from octobert.predict import Answer, WordScore, predict_trials


def run_trials(model: Model, table: pd.DataFrame | str | Path) -> pd.DataFrame:
    """Run every trial of a table, after checking them all.

    Args:
        model: A model from `load_model` or `learn`.
        table: A DataFrame, or the path of a CSV file, an Excel workbook or JSON Lines. It has the
            columns `image` and `caption`. A caption has a `<mask>`, at which the column `word` is
            scored, or else the column `phrase` names a part of it to locate. In a DataFrame,
            `image` may hold paths, PIL images, NumPy arrays or None.

    Returns:
        A new table with the given columns, and `surprisal`, `rank`, `guess`, `boxes`, `score` and
        `note`. A DataFrame keeps its index and its types.
    """
    if not isinstance(table, pd.DataFrame):
        trials = read_trials(table)
        return results_table(model, trials, predict_trials(model, trials))
    trials = trials_in_frame(table)
    answers = predict_trials(model, trials)
    rows = [
        _result(model, trial, answer, answer.asked[0] if answer.asked else None)
        for trial, answer in zip(trials.values(), answers, strict=True)
    ]
    return _side_by_side(table, rows)


def results_table(
    model: Model, trials: Mapping[str, Trial], answers: Sequence[Answer]
) -> pd.DataFrame:
    """Put each answer beside the user's columns. A trial with several words gets a row for each."""
    theirs, ours = [], []
    for trial, answer in zip(trials.values(), answers, strict=True):
        has_own_word = "word" in map(str.lower, trial.columns) and len(answer.asked) == 1
        scores: Sequence[WordScore | None] = answer.asked or [None]
        for score in scores:
            theirs.append({name: _as_cell(value) for name, value in trial.columns.items()})
            row = _result(model, trial, answer, score)
            ours.append({"word": score.word, **row} if score and not has_own_word else row)
    return _side_by_side(pd.DataFrame(theirs), ours)


def _result(
    model: Model, trial: Trial, answer: Answer, score: WordScore | None
) -> dict[str, object]:
    notes = []
    if score and score.note:
        notes.append(score.note)
    if not score and answer.phrase is None:
        has_column = "word" in map(str.lower, trial.columns)
        notes.append(
            "no word to score" if has_column else "no surprisal: there is no column `word`"
        )
    if answer.phrase is not None and not answer.boxes:
        notes.append("the phrase was not found in the image")
    if answer.image is None:
        trained = model.settings.absence
        notes.append("no picture" if trained else "no picture, though training always had one")
    return {
        "surprisal": None if not score or score.log_prob is None else 0.0 - score.log_prob,
        "rank": score.rank if score else None,
        "guess": answer.words[0][0] if answer.words else None,
        "boxes": json.dumps([[round(edge, 1) for edge in box] for box in answer.boxes]),
        "score": max(answer.scores, default=None),
        "note": "; ".join(notes),
    }


def _side_by_side(theirs: pd.DataFrame, ours: list[dict[str, object]]) -> pd.DataFrame:
    """Append our columns to a copy of the user's. A name that is taken gets `model_` in front."""
    table = theirs.copy()
    results = pd.DataFrame(ours).astype({"surprisal": float, "rank": "Int64", "score": float})
    for name, column in results.items():
        while name in {str(taken).lower() for taken in table.columns}:
            name = f"model_{name}"
        table[name] = column.array  # by position, whatever the index
    return table


def _as_cell(value: object) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
