"""Read tables about words: ratings, ages of acquisition, and the authors' per-word results."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from octobert.core.errors import InputError
from octobert.data.readers.tables import Row, read_columns, read_sheets

RATINGS = ["familiarity", "concreteness", "imageability"]
HEADINGS = {
    "word": r"words?",
    "FAM": r"(mrc.)?(fam|familiarity)(.m|.mean)?",
    "CONC (or CNC)": r"(mrc.)?(conc|cnc|concreteness)(.m|.mean)?",
    "IMAG": r"(mrc.)?(imag|img|image?ability)(.m|.mean)?",
}
LOWEST = [0.4, 1, 1]  # MRC merged three studies' scales, and its familiarity goes down to 43
NO_RATING = "not a rating of 1 to 7, or 100 to 700"
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
NUMBER = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
# 43 digits, 8 columns of codes, and then the word. The three ratings are in columns 26 to 34.
DCT_LINE = re.compile(r"[\d ]{25}([\d ]{3})([\d ]{3})([\d ]{3}).{17}([^|]*)\|.*")
MONTHS = range(16, 31)  # Wordbank's ages
AUTHORS_COLUMNS = ["model", "shots", "split", "word", "log_ppl", "iou_all"]
# Their model without grounding was fine-tuned before it was tested.
MODELS = {"octobert": "octobert", "without-g": "without-g-ft"}


def read_ratings(path: str | Path) -> pd.DataFrame:
    """Read each lower-case word's ratings, on a scale of 1 to 7, with NaN where one is missing.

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
            place = f"{path}, line {number}"
            # MRC writes 0 for a missing rating.
            values = (_number_or_nan(c, place, fault=NO_RATING) or math.nan for c in cells)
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
    counted = table["is_sense"] == table.groupby("word")["is_sense"].transform("min")
    ratings = table[counted].groupby("word")[RATINGS].mean().dropna(how="all")
    if ratings.empty:
        raise InputError(f"{path}: holds no ratings")
    return ratings.dropna(how="all", axis=1)


def _dct_rows(path: Path, lines: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        if match := DCT_LINE.fullmatch(line):
            yield number, [match[4], *map(str.strip, match.groups()[:3])]
        elif line.strip():
            raise InputError(f"{path}, line {number}: is not in the columns of mrc2.dct")


def read_wordbank(path: str | Path) -> pd.DataFrame:
    """Read the fraction of children who say each word, with a column for each month of age.

    "chicken (animal)" and "chicken (food)" are averaged, and "soda/pop" is two words.
    """
    headings = {"definition": r"(item.)?definition|word"} | {f"{m}": f"x?{m}" for m in MONTHS}
    table = _read_numbers(path, headings, most=1).set_axis(list(MONTHS), axis=1)
    words = table.index.str.replace(r"\(.*\)|\*", "", regex=True).str.split("/")
    table = table.assign(word=words).explode("word")
    return table.groupby(table.pop("word").str.strip()).mean()


def read_adult_ages(path: str | Path) -> pd.Series:
    """Read the age, in years, at which adults say that they learned each word."""
    headings = {"word": r"words?", "Rating.Mean": r"rating.mean|aoa(.kup)?"}
    return _read_numbers(path, headings, most=30)[0].dropna().groupby(level=0).mean()


def read_authors_words(path: str | Path) -> pd.DataFrame:
    """Read the seen words' scores after pre-training, indexed by model and word."""
    scores = {}
    for number, cells in read_columns(
        path, {name: name.replace("_", ".") for name in AUTHORS_COLUMNS}
    ):
        model, shots, split, word, log_ppl, iou = (cell.lower() for cell in cells)
        place = f"{path}, line {number}"
        if split not in ("seen", "unseen"):
            raise InputError(f"{place}: the splits are seen and unseen, and not {split!r}")
        if split != "seen" or _number(shots, place) != 0:
            continue
        if model not in MODELS:
            raise InputError(f"{place}: the models are {' and '.join(MODELS)}, and not {model!r}")
        if (MODELS[model], word) in scores:
            raise InputError(f"{place}: repeats {word!r} for {model}")
        if _number(iou, place) > 1:
            raise InputError(f"{place}: {iou} is not between 0 and 1")
        scores[MODELS[model], word] = _number(log_ppl, place), _number(iou, place)
    if not scores:
        raise InputError(f"{path}: has no row of a seen word at 0 shots")
    index = pd.MultiIndex.from_tuples(scores, names=["model", "word"])
    return pd.DataFrame(scores.values(), index, AUTHORS_COLUMNS[-2:])


def _read_numbers(path: str | Path, headings: dict[str, str], most: float) -> pd.DataFrame:
    """Read the columns after the first, indexed by the word in it. Missing values are NaN."""
    words, rows = [], []
    for number, (word, *cells) in read_columns(path, headings):
        words.append(word.lower())
        rows.append([_number_or_nan(cell, f"{path}, line {number}", most) for cell in cells])
    if not any(words):
        raise InputError(f"{path}: holds no words")
    return pd.DataFrame(rows, pd.Index(words, name="word"))


def _number_or_nan(cell: str, place: str, most: float = math.inf, fault: str = "") -> float:
    return math.nan if cell.lower() in MISSING else _number(cell, place, most, fault)


def _number(cell: str, place: str, most: float = math.inf, fault: str = "") -> float:
    """Parse a number from 0 to `most`, with a decimal point or comma."""
    if NUMBER.fullmatch(cell) and (value := float(cell.replace(",", "."))) <= most:
        return value
    raise InputError(f"{place}: {cell!r} is {fault or f'no number from 0 to {most}'}")
