"""When people learn words: Wordbank's table of children, and Kuperman's ratings by adults."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from octobert.data.readers.columns import Row, read_columns
from octobert.data.readers.ratings import MISSING
from octobert.errors import InputError

MONTHS = range(16, 31)


def read_wordbank(path: str | Path) -> pd.DataFrame:
    """The share of children who say each word, with a column for each month of age.

    "chicken (animal)" and "chicken (food)" are averaged, and "soda/pop" is two words.
    """
    headings = {"definition": r"(item.)?definition|word"} | {f"{m}": f"x?{m}" for m in MONTHS}
    table = _numbers(path, read_columns(path, headings), 1).set_axis(list(MONTHS), axis=1)
    words = table.index.str.replace(r"\(.*\)|\*", "", regex=True).str.split("/")
    table = table.assign(word=words).explode("word")
    return table.groupby(table.pop("word").str.strip()).mean()


def read_adult_ages(path: str | Path) -> pd.Series:
    """The age, in years, at which adults say that they learned each word."""
    headings = {"word": r"words?", "Rating.Mean": r"rating.mean|aoa(.kup)?"}
    return _numbers(path, read_columns(path, headings), 30)[1].dropna().groupby(level=0).mean()


def _numbers(path: str | Path, rows: Iterable[Row], most: float) -> pd.DataFrame:
    """The cells after each row's word. They lie between 0 and `most`, or are missing."""
    cells = pd.DataFrame.from_dict(dict(rows), orient="index").map(str.lower)
    if cells.empty or not cells[0].any():
        raise InputError(f"{path}: holds no words")
    words = cells.pop(0)
    table = cells.replace(",", ".", regex=True).apply(pd.to_numeric, errors="coerce")
    fine = (table >= 0) & (table <= most) | cells.isin(MISSING)
    if len(bad := cells.where(~fine).stack().dropna()):
        line = bad.index[0][0]
        raise InputError(f"{path}, line {line}: {bad.iloc[0]!r} is no number from 0 to {most}")
    return table.set_axis(pd.Index(words, name="word"))
