"""Result tables: numbers for programs (CSV), and formatted for people (Markdown and LaTeX)."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

import pandas as pd

from octobert.core.csv_files import save_csv
from octobert.core.storage import ROOT
from octobert.metrics.formatting import HEADINGS, format_score, interval_row
from octobert.metrics.intervals import estimate
from octobert.metrics.predictions import Prediction
from octobert.metrics.scores import item_outcomes

THE_PAPER = "the paper"  # what readers see where a CSV file's source is `published`
BOX_RULES = {"suppressed": "NMS", "paper": "the paper's rule", "own": "the model's own"}
LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def published(table: str) -> pd.DataFrame:
    """Read a table of the paper, with rates as fractions."""
    return pd.read_csv(ROOT / "params" / "published" / f"{table}.csv").assign(source="published")


def as_outcomes(predictions: Sequence[Prediction]) -> pd.DataFrame:
    """Turn one run's predictions into per-example results."""
    images = [p.image or f"item {number}" for number, p in enumerate(predictions)]
    return item_outcomes(predictions).assign(
        seed=0, word=[p.word for p in predictions], image=images
    )


def summarise(outcomes: pd.DataFrame, keys: list[str], columns: Sequence[str] = ()) -> pd.DataFrame:
    """Return a row for each group of results: its `n` examples, its intervals, and its `seeds`."""
    rows = []
    for key, group in outcomes.groupby(keys, sort=False):
        seeds = group["seed"].nunique()
        scores = interval_row(len(group) // seeds, estimate(group, columns=columns))
        rows.append(dict(zip(keys, key, strict=True)) | scores | {"seeds": seeds})
    return pd.DataFrame(rows)


def whole(number: float | None) -> str:
    return "" if pd.isna(number) else f"{number:,.0f}"


def with_method(numbers: pd.DataFrame, text: pd.DataFrame) -> pd.DataFrame:
    """Add columns that say, in our rows, how many seeds and which box selection gave them."""
    ours = ~text.get("Source", pd.Series("", text.index)).isin(["published", THE_PAPER])
    for column, heading in (("seeds", "Seeds"), ("box_rule", "Boxes")):
        if column in numbers and heading not in text and "verdict" not in numbers:
            values = dict.fromkeys(numbers[column].dropna())
            said = ", ".join(v if isinstance(v, str) else whole(v) for v in values)
            text = text.assign(**{heading: ours.map({True: said, False: ""}).to_numpy()})
    return text.replace({"Source": {"published": THE_PAPER}, "Boxes": BOX_RULES})


def plain(text: str) -> str:
    """Escape text so that Markdown shows it as it is, and not as markup, HTML or an equation."""
    marked = re.sub(r"([\\|*_`~]|(?<=\])[(\[])", r"\\\1", " ".join(text.split()))
    # Jupyter looks for equations before it reads escapes, but stops at a tag.
    return escape(marked, quote=False).replace("$", "<span>$</span>")


def as_latex(text: object) -> str:
    line = " ".join(str(text).split()).translate(LATEX)
    return f"{{}}{line}" if line.startswith(("[", "*")) else line  # or it would join the \\ above


def score_columns(numbers: pd.DataFrame, *metrics: str) -> pd.DataFrame:
    """Format some metrics' columns, with their intervals, under their headings."""
    cells = {HEADINGS.get(m, m): numbers.apply(format_score, axis=1, metric=m) for m in metrics}
    return pd.DataFrame(cells)


def save_table(numbers: pd.DataFrame, text: pd.DataFrame, folder: str | Path, name: str) -> None:
    """Write `numbers` as CSV, and `text` as Markdown and LaTeX."""
    folder = Path(folder)
    save_csv(numbers, folder / f"{name}.csv")
    text = with_method(numbers, text).astype(object)
    text = text.map(str).where(text.notna(), "").rename(columns=str)
    markdown = text.map(plain).rename(columns=plain).to_markdown(index=False, disable_numparse=True)
    (folder / f"{name}.md").write_text(markdown + "\n", encoding="utf-8")
    styled = text.style.format(as_latex).format_index(as_latex, axis="columns").hide(axis="index")
    (folder / f"{name}.tex").write_text(styled.to_latex(hrules=True), encoding="utf-8")
