"""Human ratings of words: the MRC database (`mrc2.dct`, or CSV) and the Glasgow norms."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from octobert.data.readers.columns import Row, read_columns
from octobert.errors import InputError
from octobert.storage import read_text

RATINGS = ["familiarity", "concreteness", "imageability"]
HEADINGS = {
    "word": r"words?",
    "FAM": r"(mrc.)?(fam|familiarity)(.m|.mean)?",
    "CONC (or CNC)": r"(mrc.)?(conc|cnc|concreteness)(.m|.mean)?",
    "IMAG": r"(mrc.)?(imag|img|image?ability)(.m|.mean)?",
}
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
# 43 digits, 8 columns of codes, and then the word. The three ratings are in columns 26 to 34.
DCT_LINE = re.compile(r"[\d ]{25}([\d ]{3})([\d ]{3})([\d ]{3}).{17}([^|]*)\|.*")


def read_ratings(path: str | Path) -> pd.DataFrame:
    """One row per lower-case word, on a scale of 1 to 7, with NaN where a rating is missing.

    Repeated entries are averaged. Those of a word's senses, as in "bank (river)", count only if
    the word has no entry of its own.
    """
    path = Path(path)
    lines = read_text(path).split("\n")
    is_dct = path.suffix.lower() == ".dct" or any(map(DCT_LINE.fullmatch, lines[:5]))
    entries = []
    rows = _dct_rows(path, lines) if is_dct else read_columns(path, HEADINGS)
    for number, (entry, *cells) in rows:
        word, bracket, _ = entry.lower().partition("(")
        if word.strip():
            entries.append([word.strip(), bool(bracket), *(_value(c, path, number) for c in cells)])
    table = pd.DataFrame(entries, columns=["word", "is_sense", *RATINGS]).astype({"word": object})
    own = table["is_sense"] == table.groupby("word")["is_sense"].transform("min")
    ratings = table[own].groupby("word")[RATINGS].mean().dropna(how="all")
    if ratings.empty:
        raise InputError(f"{path}: holds no ratings")
    return ratings


def _dct_rows(path: Path, lines: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        if match := DCT_LINE.fullmatch(line):
            yield number, [match[4], *match.groups()[:3]]
        elif line.strip():
            raise InputError(f"{path}, line {number}: is not in the columns of mrc2.dct")


def _value(cell: str, path: Path, number: int) -> float:
    """MRC writes 0 for a missing rating, and often multiplies its scale by 100."""
    text = cell.strip().lower()
    if text in MISSING:
        return float("nan")
    if re.fullmatch(r"\+?\d+([.,]\d*)?(e[+-]?\d+)?", text):
        value = float(text.replace(",", "."))
        if value < 10 or 90 <= value <= 750:
            return (value if value < 10 else value / 100) or float("nan")
    raise InputError(f"{path}, line {number}: {cell!r} is not a rating of 1 to 7, or 100 to 700")
