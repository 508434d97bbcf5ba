"""Result tables: numbers for programs (CSV), and formatted for people (Markdown and LaTeX)."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from octobert.config import ROOT
from octobert.evaluation.predictions import Prediction
from octobert.evaluation.scoring import score_intervals

HEADINGS = {
    "g_hr@1_all": "G-HR@1",
    "log_g_ppl_all": "log G-PPL",
    "hr@1": "HR@1",
    "log_ppl": "log PPL",
    "acc_all": "All-Acc",
    "iou_all": "All-IoU",
    "iou_any_pred": "Any-IoU",
}


def published(table: str) -> pd.DataFrame:
    """A table of the paper, with rates as fractions."""
    return pd.read_csv(ROOT / "params" / "published" / f"{table}.csv").assign(source="published")


def score_row(predictions: Sequence[Prediction]) -> dict[str, float]:
    return interval_row(len(predictions), score_intervals(predictions))


def interval_row(tests: int, intervals: pd.DataFrame) -> dict[str, float]:
    """The number of tests, and each metric with the `_low` and `_high` ends of its interval."""
    row: dict[str, float] = {"n": tests}
    for metric, (value, low, high) in intervals.iterrows():
        row |= {f"{metric}": value, f"{metric}_low": low, f"{metric}_high": high}
    return row


def format_score(row: pd.Series, metric: str) -> str:
    """A rate in percent, a logarithm or a cosine, followed by its interval if it has one."""
    scale, digits = (1, 2) if metric.startswith(("log", "among", "gold")) else (100, 1)
    numbers = (row.get(metric + end) for end in ("", "_low", "_high"))
    value, low, high = ("" if pd.isna(x) else f"{x * scale:.{digits}f}" for x in numbers)
    return f"{value} [{low}, {high}]" if low else value


def whole(number: float) -> str:
    return "" if pd.isna(number) else f"{number:,.0f}"


def save_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    path.parent.mkdir(parents=True, exist_ok=True)
    inert = table.replace(r"^([=+\-@])", r"'\1", regex=True)
    inert.to_csv(path, index=False, float_format="%.5g")


def save_table(numbers: pd.DataFrame, text: pd.DataFrame, folder: Path, name: str) -> None:
    """`numbers` as CSV, and `text` as Markdown and LaTeX."""
    save_csv(numbers, folder / f"{name}.csv")
    escaped = text.replace(r"([\\|<>*_$`])", r"\\\1", regex=True)
    markdown = escaped.to_markdown(index=False, disable_numparse=True)
    (folder / f"{name}.md").write_text(markdown + "\n", encoding="utf-8")
    latex = text.style.format(escape="latex").hide(axis="index").to_latex(hrules=True)
    (folder / f"{name}.tex").write_text(latex, encoding="utf-8")
