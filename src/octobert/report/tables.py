"""Result tables: numbers for programs (CSV), and formatted for people (Markdown and LaTeX)."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

import pandas as pd

from octobert.metrics.predictions import Prediction
from octobert.metrics.scores import item_outcomes
from octobert.pipeline.intervals import estimate
from octobert.storage import ROOT

HEADINGS = {
    "g_hr@1_all": "G-HR@1",
    "log_g_ppl_all": "log G-PPL",
    "hr@1": "HR@1",
    "log_ppl": "log PPL",
    "acc_all": "All-Acc",
    "iou_all": "All-IoU",
    "iou_any_pred": "Any-IoU",
}
THE_PAPER = "the paper"  # what readers see where a CSV file's source is `published`
# What a spreadsheet would run as a formula. A signed number is only a number.
FORMULA = r"^(?![+-](?:\d[\d,]*\.?\d*|\.\d+)(?:e[+-]?\d+)?%?\Z)(\s*[=+\-@])"
LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def published(table: str) -> pd.DataFrame:
    """Read a table of the paper, with rates as fractions."""
    return pd.read_csv(ROOT / "params" / "published" / f"{table}.csv").assign(source="published")


def as_outcomes(predictions: Sequence[Prediction]) -> pd.DataFrame:
    """Turn one run's predictions into an experiment's outcomes."""
    images = [p.image or f"item {number}" for number, p in enumerate(predictions)]
    return item_outcomes(predictions).assign(
        seed=0, word=[p.word for p in predictions], image=images
    )


def summarise(outcomes: pd.DataFrame, keys: list[str], columns: Sequence[str] = ()) -> pd.DataFrame:
    """Return a row for each group of outcomes: its `n` tests, its intervals, and its `seeds`."""
    rows = []
    for key, group in outcomes.groupby(keys, sort=False):
        seeds = group["seed"].nunique()
        scores = interval_row(len(group) // seeds, estimate(group, columns=columns))
        rows.append(dict(zip(keys, key, strict=True)) | scores | {"seeds": seeds})
    return pd.DataFrame(rows)


def interval_row(tests: int, intervals: pd.DataFrame) -> dict[str, float]:
    """Flatten intervals into a row: `n`, and each metric with its `_low` and `_high` ends."""
    row: dict[str, float] = {"n": tests}
    for metric, (value, low, high) in intervals.iterrows():
        row |= {f"{metric}": value, f"{metric}_low": low, f"{metric}_high": high}
    return row


def format_score(row: pd.Series, metric: str) -> str:
    """Format a rate in percent, a logarithm or a cosine, with its interval if it has one."""
    scale, digits = (1, 2) if metric.startswith(("log", "among", "gold", "errors")) else (100, 1)
    numbers = (row.get(metric + end) for end in ("", "_low", "_high"))
    value, low, high = ("" if pd.isna(x) else f"{x * scale:z.{digits}f}" for x in numbers)
    return f"{value} [{low}, {high}]" if low else value


def whole(number: float | None) -> str:
    return "" if pd.isna(number) else f"{number:,.0f}"


def with_method(numbers: pd.DataFrame, text: pd.DataFrame) -> pd.DataFrame:
    """Add columns that say, in our rows, how many seeds and which box rule gave them."""
    ours = ~text.get("Source", pd.Series("", text.index)).isin(["published", THE_PAPER])
    for column, heading in (("seeds", "Seeds"), ("box_rule", "Boxes")):
        if column in numbers and heading not in text and "verdict" not in numbers:
            values = dict.fromkeys(numbers[column].dropna())
            said = ", ".join(v if isinstance(v, str) else whole(v) for v in values)
            text = text.assign(**{heading: ours.map({True: said, False: ""}).to_numpy()})
    return text.replace({"Source": {"published": THE_PAPER}})


def plain(text: str) -> str:
    """Escape text so that Markdown shows it as it is, and not as markup, HTML or an equation."""
    marked = re.sub(r"([\\|*_`~]|(?<=\])[(\[])", r"\\\1", " ".join(text.split()))
    # Jupyter looks for equations before it reads escapes, but stops at a tag.
    return escape(marked, quote=False).replace("$", "<span>$</span>")


def as_latex(text: object) -> str:
    line = " ".join(str(text).split()).translate(LATEX)
    return f"{{}}{line}" if line.startswith(("[", "*")) else line  # or it would join the \\ above


def save_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    inert = table.replace(FORMULA, r"'\1", regex=True)
    inert = inert.rename(columns=lambda name: re.sub(FORMULA, r"'\1", str(name)))
    inert.to_csv(path, index=False, float_format="%.5g")


def score_columns(numbers: pd.DataFrame, *metrics: str) -> pd.DataFrame:
    """Format some metrics' columns, with their intervals, under their headings."""
    cells = {HEADINGS.get(m, m): numbers.apply(format_score, axis=1, metric=m) for m in metrics}
    return pd.DataFrame(cells)


def save_table(numbers: pd.DataFrame, text: pd.DataFrame, folder: str | Path, name: str) -> None:
    """Write `numbers` as CSV, and `text` as Markdown and LaTeX."""
    folder = Path(folder)
    save_csv(numbers, folder / f"{name}.csv")
    text = with_method(numbers, text).astype(object).fillna("").map(str).rename(columns=str)
    markdown = text.map(plain).rename(columns=plain).to_markdown(index=False, disable_numparse=True)
    (folder / f"{name}.md").write_text(markdown + "\n", encoding="utf-8")
    styled = text.style.format(as_latex).format_index(as_latex, axis="columns").hide(axis="index")
    (folder / f"{name}.tex").write_text(styled.to_latex(hrules=True), encoding="utf-8")
