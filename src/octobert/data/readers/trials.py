"""Read the trials of `predict` and the examples of `learn`, and check them before a model loads."""

import json
import logging
import os
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from unicodedata import normalize

from pydantic import BaseModel, model_validator

from octobert.core.errors import InputError, located
from octobert.core.storage import (
    beside,
    expand_path,
    numbered_lines,
    read_json_lines,
    read_text,
    validated,
)
from octobert.data.photographs import SUFFIXES, Photograph, open_image
from octobert.data.readers.tables import check_computed, read_table
from octobert.data.readers.workbooks import column_letter, is_workbook
from octobert.data.records import GAP
from octobert.data.spelling import find_uses, normalise_caption

if TYPE_CHECKING:
    import pandas as pd

MAX_TOKENS, MAX_WORDS, MAX_TRIALS, MAX_FAULTS = 8, 100, 100_000, 20
COLUMNS = ("image", "caption", "word", "phrase")  # a table's other columns are the user's own
R_MISSING = "NA"  # how R writes an empty cell
SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!")


class Question(NamedTuple):
    """The arguments of one call of `predict`."""

    image: Photograph | None  # None asks without an image
    caption: str
    phrase: str | None = None
    words: Sequence[str] = ()
    tokens: int | None = None

    def check(self) -> None:
        """Raise an `InputError` if no model could answer this question."""
        text = normalise_caption(self.caption).text
        if self.tokens is not None and not 1 <= self.tokens <= MAX_TOKENS:
            raise InputError(f"`tokens` must be from 1 to {MAX_TOKENS}, not {self.tokens}")
        if len(self.words) > MAX_WORDS:
            raise InputError(f"Up to {MAX_WORDS} words can be scored, not {len(self.words)}")
        for typed in self.words:
            word = normalise_caption(typed).text
            if not word or GAP in word:
                raise InputError(f"A word to score cannot be empty or contain {GAP}")
        if self.phrase is None:
            if text.count(GAP) != 1:
                raise InputError(f"The caption needs exactly one {GAP}, and has {text.count(GAP)}")
            return
        if GAP in text or self.words or self.tokens not in (None, 1):
            raise InputError(f"A phrase cannot be combined with a {GAP}, words to score or tokens")
        if (uses := len(find_uses(self.phrase, text))) != 1:
            raise InputError(
                f"The caption must contain {self.phrase[:60]!r} once, not {uses} times"
            )
        if self.image is None:
            raise InputError("Locating a phrase needs an image")


class Trial(NamedTuple):
    question: Question
    columns: dict[Any, Any]  # the whole row, as the user wrote it
    extra: dict[str, Any]  # the columns that are repeated in JSON output


class ExampleLine(BaseModel):
    image: str
    caption: str


class QuestionLine(BaseModel):
    """The keys of a trial that we read. Any others are the user's own."""

    image: str | None
    caption: str
    phrase: str | None = None
    word: str | None = None
    words: list[str] = []
    tokens: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, record: dict[str, Any]) -> dict[str, Any]:
        if fault := _misspelling(record, cls.model_fields):
            raise ValueError(fault)
        return record


def _misspelling(names: Collection[str], fields: Collection[str]) -> str | None:
    """Describe a name that is a missing field's with two letters swapped, such as `wrod`.

    Any looser rule would refuse ordinary columns, such as `world`, `phase` and `phrase_id`.
    """
    for field in sorted({*fields} - {*names}):
        for at in range(len(field) - 1):
            swapped = field[:at] + field[at + 1] + field[at] + field[at + 2 :]
            if swapped in names:
                return f"{swapped!r} looks like a misspelling of {field!r}. Rename it."
    return None


def read_lesson(path: str | Path) -> dict[str, tuple[Photograph, str]]:
    """Read the examples of `learn`: each line's `image` and `caption`, by file and line."""
    examples: dict[str, tuple[Photograph, str]] = {}
    for number, line in read_json_lines(path, ExampleLine):
        with located(place := f"{path}, line {number}"):
            examples[place] = find_image(path, line.image), line.caption
    return examples


def read_trials(path: str | Path) -> dict[str, Trial]:
    """Read and check JSON Lines, a CSV file or a workbook. Each key names a file and line."""
    if is_workbook(path):
        rows = _table_rows(path)
    elif "json" in Path(path).suffix.lower() or read_text(path).lstrip().startswith("{"):
        rows = _json_rows(path)
    else:
        rows = _table_rows(path)
    trials, images = {}, dict[str | None, Path | None]()
    for number, line, columns, extra in rows:
        with located(place := f"{path}, line {number}"):
            if line.image not in images:
                images[line.image] = _image_in_cell(path, line.image)
        trials[place] = Trial(_question(line, images[line.image]), columns, extra)
    return _checked(trials, f"{path}: has no trial")


def trials_in_frame(table: "pd.DataFrame") -> dict[str, Trial]:
    """Check the rows of a DataFrame. Its image paths are relative to the current folder."""
    names = [str(name).strip().lower() for name in table.columns]
    if not {"image", "caption"} <= {*names}:
        raise InputError("The table needs the columns `image` and `caption`")
    with located("The table"):
        _check_names(names)
    used = {name: place for place, name in enumerate(names) if name in COLUMNS}
    cells = table.iloc[:, list(used.values())].astype(object)
    trials = {}
    for number, values in enumerate(cells.where(cells.notna(), None).to_numpy()):
        place, row = f"Row {number} of the table", dict(zip(used, values, strict=True))
        image = row["image"]
        with located(place):
            if isinstance(image, str | Path):
                image = _image_in_cell("./table", str(image))
            texts = {
                name: "" if row[name] is None else str(row[name])
                for name in used.keys() - {"image"}
            }
            fields = _fields_of_row(texts | {"image": ""})
        trials[place] = Trial(_question(validated(QuestionLine, fields, place), image), row, {})
    return _checked(trials, "The table has no trial")


def _question(line: QuestionLine, image: Photograph | None) -> Question:
    words = [line.word, *line.words] if line.word and line.word.strip() else line.words
    phrase = line.phrase if line.phrase and line.phrase.strip() else None
    return Question(image, line.caption, phrase, words, line.tokens)


def _json_rows(path: str | Path) -> Iterator[tuple[int, QuestionLine, Any, Any]]:
    typed, arguments = dict(numbered_lines(path)), QuestionLine.model_fields.keys() - {"word"}
    for number, line in read_json_lines(path, QuestionLine):
        columns = json.loads(typed[number])
        extra = {key: value for key, value in columns.items() if key.lower() not in arguments}
        yield number, line, columns, extra


def _table_rows(path: str | Path) -> Iterator[tuple[int, QuestionLine, Any, Any]]:
    header, found = read_table(path, {"image": "image", "caption": "caption"})
    with located(f"{path}, line {header.line}"):
        _check_names([name.lower() for name in header.names])
    rows = list(found)
    names = {place: name for place, name in enumerate(header.names) if name}
    filled = {place for _, cells in rows for place, cell in enumerate(cells) if cell.strip()}
    for place in filled - names.keys():
        # R and pandas write their index as a first column with no name, and read it back so.
        names[place] = f"Unnamed: {place}" if place else ""
    names = dict(sorted(names.items()))
    used = {place: name.lower() for place, name in names.items() if name.lower() in COLUMNS}
    for number, cells in rows:
        for place in used:
            check_computed(path, number, place, cells[place])
            if cells[place].strip() in SPREADSHEET_ERRORS:
                raise InputError(
                    f"{path}, line {number}: cell {column_letter(place + 1)}{number} holds the "
                    f"spreadsheet error {cells[place].strip()}. Correct the cell, or empty it."
                )
        with located(f"{path}, line {number}"):
            fields = _fields_of_row({name: cells[place] for place, name in used.items()})
        columns = {name: cells[at] if at < len(cells) else "" for at, name in names.items()}
        yield number, QuestionLine.model_validate(fields), columns, columns


def _check_names(names: list[str]) -> None:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"two columns have the name {twice[0]!r}. Rename one.")
    if "words" in names and "word" not in names:
        raise InputError("name the column `word`, not `words`, and give each word its own row")
    if fault := _misspelling(names, COLUMNS):
        raise InputError(fault)


def _fields_of_row(cells: Mapping[str, str]) -> dict[str, str]:
    """Drop the cells that ask nothing. Beside a mask, `phrase` is one of the user's own columns."""
    fields = dict(cells)
    for name in ("word", "phrase"):
        if fields.get(name, "").strip() == R_MISSING:
            del fields[name]
    if "phrase" in fields and GAP in normalise_caption(fields["caption"]).text:
        del fields["phrase"]
    return fields


def _image_in_cell(file: str | Path, cell: str | None) -> Path | None:
    if cell is None or not cell.strip():
        return None
    path = find_image(file, cell)
    return None if cell.strip() == R_MISSING and not path.is_file() else path


def find_image(file: str | Path, name: str) -> Path:
    """Find an image that `file` names. As on Windows and macOS, letter case need not match."""
    stated = beside(file, name)
    found = _in_any_case(stated)
    if len(found) > 1:
        raise InputError(f"{name} could be {found[0]} or {found[1]}. Write its exact name.")
    return found[0] if found else stated


def _in_any_case(path: Path) -> list[Path]:
    if os.path.lexists(path):
        return [path]
    wanted = normalize("NFC", path.name).lower()
    return [
        sibling
        for folder in _in_any_case(path.parent)
        for sibling in sorted(folder.glob("*"))
        if normalize("NFC", sibling.name).lower() == wanted
    ]


def saved_by_excel(path: str | Path) -> bool:
    """Say whether a file is a workbook, or starts with a byte-order mark as Excel's CSV does."""
    with expand_path(path).open("rb") as file:
        return is_workbook(path) or file.read(len(BOM_UTF8)) == BOM_UTF8


def trials_of(place: Path, question: Question) -> dict[str, Trial]:
    """Ask one question about a photograph, or about every one in a folder and its subfolders."""
    question.check()
    folder, paths = (place, _photographs_in(place)) if place.is_dir() else (place.parent, [place])
    trials = {}
    for path in paths:
        name = _printable(path.relative_to(folder))
        columns = {"image": name, "caption": question.caption}
        extra = {"image": name} if place.is_dir() else {}
        trials[name] = Trial(question._replace(image=path), columns, extra)
    return _checked(trials, f"{place}: holds no photograph")


def _photographs_in(folder: Path) -> list[Path]:
    """List a folder's photographs, and report what else it holds. Hidden files do not count."""
    photographs, skipped = [], []
    for parent, subfolders, names in os.walk(folder, onerror=lambda e: skipped.append(e.filename)):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        skipped.extend(filter(Path.is_symlink, (Path(parent, name) for name in subfolders)))
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.suffix.lower() in SUFFIXES:
                photographs.append(path)
            else:
                skipped.append(path)
    if skipped:
        logging.getLogger(__name__).warning(
            "Skipped %d of the folder's entries, such as %s: "
            "they are not photographs, or are linked or unreadable folders.",
            len(skipped),
            min(map(_printable, skipped)),
        )
    return sorted(photographs)


def _printable(path: Path) -> str:
    r"""Write the bytes of a file's name that are not UTF-8 as escapes, as in `caf\xe9.jpg`."""
    return os.fsencode(path).decode(errors="backslashreplace")


def image_identity(image: Photograph | None) -> object:
    """Return a key under which the trials of one image can be grouped."""
    return image if isinstance(image, str | Path | bytes | None) else id(image)


def _checked(trials: dict[str, Trial], if_none: str) -> dict[str, Trial]:
    """Check every question and open every image, and report the first faults together."""
    if not trials:
        raise InputError(if_none)
    if len(trials) > MAX_TRIALS:
        raise InputError(f"There are {len(trials):,} trials, and the limit is {MAX_TRIALS:,}")
    faults, opened = [], set[object]([None])
    for place, (question, _, _) in trials.items():
        try:
            question.check()
            if image_identity(question.image) not in opened:
                open_image(question.image, needed=(1, 1))
                opened.add(image_identity(question.image))
        except InputError as error:
            faults.append(f"{place}: {error}")
    if len(faults) > MAX_FAULTS:
        faults[MAX_FAULTS:] = [f"{len(faults) - MAX_FAULTS:,} more trials have faults."]
    if faults:
        raise InputError("\n".join(faults))
    return trials


def sample_photograph() -> Path:
    """Find a sample image: Matplotlib's public-domain portrait of Grace Hopper.

    Returns:
        The path of the photograph, which is by James S. Davis (US Navy).
    """
    return Path(str(files("matplotlib") / "mpl-data" / "sample_data" / "grace_hopper.jpg"))
