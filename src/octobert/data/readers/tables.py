"""Read word lists, and named columns of CSV files and workbooks, as people save them."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any
from unicodedata import normalize

from octobert.core.errors import InputError
from octobert.core.storage import expand_path, read_text

Row = tuple[int, list[str]]  # a line's number, and its cells in the order of the headings
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
HEADING = r"words?|names?"
OTHER_HEADING = r"pos|tags?|category|class|type|kind|group|split|lemma|notes?|comments?|id|count"
SKIPPED = ("#", "```", "sep=")  # a comment, a Markdown fence, and Excel's hint


def read_sheets(path: str | Path) -> list[list[str]]:
    """Read the lines of a text file, or of each sheet of a workbook with tabs between cells."""
    if Path(path).suffix.lower() not in WORKBOOKS:
        return [normalize("NFC", read_text(path)).split("\n")]
    import pandas as pd

    try:
        sheets = pd.read_excel(
            expand_path(path), sheet_name=None, header=None, dtype=str, na_filter=False
        )
    except Exception as error:  # the ZIP, XML and workbook layers each have errors of their own
        raise InputError(f"{path}: cannot be read as a workbook ({error})") from error
    # Until the rows are parsed, \v stands for a line break in a cell, so that a row is a line.
    flat = (sheet.replace(r"\r\n?|\n", "\v", regex=True) for sheet in sheets.values())
    texts = (s.to_csv(sep="\t", header=False, index=False, lineterminator="\n") for s in flat)
    return [text.split("\n") for text in texts]


def read_columns(
    path: str | Path, headings: Mapping[str, str], any_of: Collection[str] = ()
) -> Iterator[Row]:
    """Yield the filled rows below the header, which is the first line that has the `headings`.

    They map each column's name to a pattern for its lower-case spellings. One of the columns
    `any_of` is enough, and the cells of the others are then empty.
    """
    _, places, rows = read_table(path, headings, any_of)
    for number, cells in rows:
        yield number, [cells[place].strip() if place is not None else "" for place in places]


def read_table(
    path: str | Path, headings: Mapping[str, str], any_of: Collection[str] = ()
) -> tuple[list[str], list[int | None], Iterator[Row]]:
    """Find that header. Return all of its names, the place of each heading, and the whole rows."""
    required = [name for name in headings if name not in any_of]
    for lines in read_sheets(path):
        for top, separator in product(range(len(lines)), ",;\t|"):
            names = [n.strip(' "\N{NO-BREAK SPACE}').lower() for n in lines[top].split(separator)]
            if not all(any(re.fullmatch(headings[h], n) for n in names) for h in required):
                continue
            names = [name.strip() for name in next(_cells(lines[top : top + 1], separator), [])]
            found = {
                heading: [i for i, name in enumerate(names) if re.fullmatch(pattern, name.lower())]
                for heading, pattern in headings.items()
            }
            if not all(map(found.get, required)) or (any_of and not any(map(found.get, any_of))):
                continue
            if any(len(places) > 1 for places in found.values()):
                raise InputError(f"{path}, line {top + 1}: names a column twice")
            places = [places[0] if places else None for places in found.values()]
            return names, places, _rows(path, lines, top, separator, len(names))
    choice = f" and one of {', '.join(any_of)}" if any_of else ""
    raise InputError(f"{path}: no line names the columns {', '.join(required)}{choice}")


def _cells(lines: list[str], separator: str) -> Any:
    return csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)


def _rows(
    path: str | Path, lines: list[str], top: int, separator: str, width: int
) -> Iterator[Row]:
    reader, number = _cells(lines[top + 1 :], separator), top + 2
    with suppress(csv.Error):  # which it raises when a cell has swallowed 128 KB
        for row in reader:
            if any("\n" in cell and cell.count(separator) >= width - 1 for cell in row):
                break
            cells = [cell.strip() for cell in row]
            if any(cells[width:]):
                raise InputError(f"{path}, line {number}: has more cells than the header")
            if any(cells) and cells[0] != "```":
                yield number, [cell.replace("\v", "\n") for cell in row] + [""] * width
            number = top + 2 + reader.line_num
        else:
            return
    raise InputError(f"{path}, line {number}: a quotation mark opens here and does not close")


def read_word_list(path: str | Path) -> list[str]:
    """Read a table's column `word`, or else every word between separators or line ends."""
    rows = []
    for number, line in enumerate(read_sheets(path)[0], start=1):
        parts = re.split("[,;\t|]", line)
        cells = [cell for part in parts if (cell := part.strip().strip(' "\xa0'))]
        if cells and not cells[0].startswith(SKIPPED):
            rows.append((number, cells))
    # A file with no numbers is a table only if its header comes first, or after a title.
    top = next((cells for _, cells in rows if len(cells) > 1 or " " not in cells[0]), [])
    if len(top) == 1 and rows[1:] and len(rows[1][1]) > 1 and rows[1][1][0].lower() == "word":
        top = rows[1][1]  # the title is one word
    numbers = any(re.fullmatch(r"[-+\d.]+", cell) for _, cells in rows for cell in cells)
    if numbers or _is_header([cell.lower() for cell in top], Path(path), rows):
        rows = list(read_columns(path, {"word": HEADING}))
    for number, cells in rows:
        if phrases := [cell for cell in cells if len(cell.split()) > 1]:
            raise InputError(
                f"{path}, line {number}: {phrases[0]!r} is not one word. "
                "Below a title, head the list with `word`."
            )
    if not (words := [cell for _, cells in rows for cell in cells if cell]):
        raise InputError(f"{path}: holds no word")
    return words


def _is_header(top: list[str], path: Path, rows: list[Row]) -> bool:
    """Say whether the first row is a header, given that `word` and `name` are words too."""
    spreadsheet = path.suffix.lower() in (".csv", ".tsv", *WORKBOOKS)
    known = any(re.fullmatch(OTHER_HEADING, cell) for cell in top)
    if not any(re.fullmatch(HEADING, cell) for cell in top):  # a table then lacks its column
        return spreadsheet and known and len(top) > 1 and len(rows) > 1
    if len(rows) < 2:  # a header with nothing below it, or a list on one line
        return len(top) > 1 and all(re.fullmatch(f"{HEADING}|{OTHER_HEADING}", c) for c in top)
    if len(top) == 1:
        return spreadsheet or top != ["name"]
    known |= spreadsheet and top[0] in ("word", "words")
    columns = re.fullmatch(HEADING, top[0]) and len(rows[-1][1]) == len(top)
    if (spreadsheet or columns) and not known:
        raise InputError(
            f"{path}, line {rows[0][0]}: may be a header or words. Keep one column, under `word`."
        )
    return known
