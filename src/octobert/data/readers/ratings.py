"""Human ratings of words: the MRC database (`mrc2.dct`, or a table) and other norms."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from octobert.data.readers.columns import Row, read_columns, read_sheets
from octobert.errors import InputError

RATINGS = ["familiarity", "concreteness", "imageability"]
HEADINGS = {
    "word": r"words?",
    "FAM": r"(mrc.)?(fam|familiarity)(.m|.mean)?",
    "CONC (or CNC)": r"(mrc.)?(conc|cnc|concreteness)(.m|.mean)?",
    "IMAG": r"(mrc.)?(imag|img|image?ability)(.m|.mean)?",
}
LOWEST = [0.4, 1, 1]  # MRC merged three studies' scales, and its familiarity goes down to 43
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
# 43 digits, 8 columns of codes, and then the word. The three ratings are in columns 26 to 34.
DCT_LINE = re.compile(r"[\d ]{25}([\d ]{3})([\d ]{3})([\d ]{3}).{17}([^|]*)\|.*")


def read_ratings(path: str | Path) -> pd.DataFrame:
    """One row per lower-case word, on a scale of 1 to 7, with NaN where a rating is missing.

    There is a column for each of the `RATINGS` that the file has.
    Repeated entries are averaged. Those of a word's senses, as in "bank (river)", count only if
    the word has no entry of its own.
    """
    path = Path(path)
    lines = read_sheets(path)[0]
    is_dct = path.suffix.lower() == ".dct" or any(map(DCT_LINE.fullmatch, lines[:5]))
    entries = {}
    rows = _dct_rows(path, lines) if is_dct else read_columns(path, HEADINGS, [*HEADINGS][1:])
    for number, (entry, *cells) in rows:
        word, bracket, _ = entry.lower().partition("(")
        if word.strip():
            values = (_value(cell, path, number) for cell in cells)
            entries[number] = [word.strip(), bool(bracket), *values]
    table = pd.DataFrame([*entries.values()], [*entries], ["word", "is_sense", *RATINGS])
    table = table.astype({"word": object})
    for name, lowest in zip(RATINGS, LOWEST, strict=True):
        scale = 100 if table[name].median() > 10 else 1  # MRC often multiplies its scale by 100
        for line, value in table[name].dropna().items():
            if not lowest <= value / scale <= 7:
                fault = f"'{value:g}' is not a rating of {scale} to {7 * scale}"
                raise InputError(f"{path}, line {line}: {fault}, the scale taken for {name}")
        table[name] /= scale
    own = table["is_sense"] == table.groupby("word")["is_sense"].transform("min")
    ratings = table[own].groupby("word")[RATINGS].mean().dropna(how="all")
    if ratings.empty:
        raise InputError(f"{path}: holds no ratings")
    return ratings.dropna(how="all", axis=1)


def _dct_rows(path: Path, lines: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        if match := DCT_LINE.fullmatch(line):
            yield number, [match[4], *match.groups()[:3]]
        elif line.strip():
            raise InputError(f"{path}, line {number}: is not in the columns of mrc2.dct")


def _value(cell: str, path: Path, number: int) -> float:
    """MRC writes 0 for a missing rating."""
    text = cell.strip().lower()
    if text in MISSING:
        return float("nan")
    if re.fullmatch(r"\+?\d+([.,]\d*)?(e[+-]?\d+)?", text):
        return float(text.replace(",", ".")) or float("nan")
    raise InputError(f"{path}, line {number}: {cell!r} is not a rating of 1 to 7, or 100 to 700")
