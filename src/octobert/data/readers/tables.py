"""Read word lists, and named columns of CSV files and workbooks, as people save them."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from io import StringIO
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from octobert.core.errors import InputError
from octobert.core.storage import read_text
from octobert.data.readers.workbooks import (
    WORKBOOKS,
    Sheet,
    column_letter,
    is_workbook,
    read_workbook,
)

Row = tuple[int, list[str]]  # a line's number, and its cells
HEADING = r"words?|names?"
OTHER_HEADING = r"pos|tags?|category|class|type|kind|group|split|lemma|notes?|comments?|id|count"
SKIPPED = ("#", "```", "sep=")  # a comment, a Markdown fence, and Excel's hint
SEPARATORS = ",;\t|"


class Header(NamedTuple):
    line: int  # its line number, from 1
    separator: str
    names: list[str]  # of all columns
    places: list[int | None]  # the index in `names` of each column that was asked for


def read_sheets(path: str | Path) -> list[list[str]]:
    """Read the lines of a text file, or of each visible sheet with tabs between its cells."""
    return list(_named_sheets(path).values())


def _named_sheets(path: str | Path) -> dict[str, list[str]]:
    if not is_workbook(path):
        return {"": normalize("NFC", read_text(path)).split("\n")}
    return {name: _as_lines(sheet) for name, sheet in read_workbook(path).items()} or {"": []}


def _as_lines(sheet: Sheet) -> list[str]:
    """Write each row as one line. A vertical tab stands for a line break inside a cell."""
    lines = [""] * max(sheet, default=0)
    for number, row in sheet.items():
        cells = (row.get(column, "") for column in range(1, max(row) + 1))
        line = StringIO()
        writer = csv.writer(line, delimiter="\t", lineterminator="")
        writer.writerow(re.sub(r"\r\n?|\n", "\v", cell) for cell in cells)
        lines[number - 1] = line.getvalue()
    return lines


def read_columns(
    path: str | Path, headings: Mapping[str, str], any_of: Collection[str] = ()
) -> Iterator[Row]:
    """Yield some columns of the filled rows below the header, which `read_table` finds.

    If the file lacks a column of `any_of`, that column's cells are empty.
    """
    header, rows = read_table(path, headings, any_of)
    for number, cells in rows:
        for place in header.places:
            if place is not None:
                check_computed(path, number, place, cells[place])
        yield number, ["" if place is None else cells[place].strip() for place in header.places]


def check_computed(path: str | Path, line: int, place: int, cell: str) -> None:
    """Refuse a formula that a script wrote into a workbook and no spreadsheet has computed."""
    if is_workbook(path) and cell.startswith("="):
        raise InputError(
            f"{path}, line {line}: cell {column_letter(place + 1)}{line} holds a formula with no "
            "computed value. Open the workbook in a spreadsheet program and save it again."
        )


def read_table(
    path: str | Path, headings: Mapping[str, str], any_of: Collection[str] = ()
) -> tuple[Header, Iterator[Row]]:
    """Find a table's header, and return it with the filled rows below it.

    Args:
        path: A text file with commas, semicolons, tabs or bars between its cells, or a workbook.
        headings: For each column that is wanted, a pattern for its lower-case spellings. The
            header is the first line that has these columns.
        any_of: The headings of which one is enough.
    """
    sheets = _named_sheets(path)
    headers = {
        name: header
        for name, lines in sheets.items()
        if (header := _find_header(path, lines, headings, any_of))
    }
    if not headers:
        required = ", ".join(name for name in headings if name not in any_of)
        choice = f" and one of {', '.join(any_of)}" if any_of else ""
        raise InputError(f"{path}: no line names the columns {required}{choice}")
    tables = {name: list(_rows(path, sheets[name], header)) for name, header in headers.items()}
    filled = [name for name, rows in tables.items() if rows] or list(tables)[:1]
    if len(filled) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(map(repr, filled))} each hold such a table. "
            "Put all rows on one sheet, or hide the sheets that should not be read."
        )
    return headers[filled[0]], iter(tables[filled[0]])


def _find_header(
    path: str | Path, lines: list[str], headings: Mapping[str, str], any_of: Collection[str]
) -> Header | None:
    required = [name for name in headings if name not in any_of]
    filled = ((number, line) for number, line in enumerate(lines, start=1) if line)
    for (number, line), separator in product(filled, SEPARATORS):
        names = [name.strip(' "\N{NO-BREAK SPACE}').lower() for name in line.split(separator)]
        if not all(any(re.fullmatch(headings[h], name) for name in names) for h in required):
            continue
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        names = [cell.strip() for cell in cells]
        found = {
            heading: [i for i, name in enumerate(names) if re.fullmatch(pattern, name.lower())]
            for heading, pattern in headings.items()
        }
        if not all(map(found.get, required)) or (any_of and not any(map(found.get, any_of))):
            continue
        if any(len(places) > 1 for places in found.values()):
            raise InputError(f"{path}, line {number}: names a column twice")
        return Header(number, separator, names, [min(at, default=None) for at in found.values()])
    return None


def _rows(path: str | Path, lines: list[str], header: Header) -> Iterator[Row]:
    """Yield the rows that are not blank, each with at least as many cells as the header."""
    body, width = [f"{line}\n" for line in lines[header.line :]], len(header.names)
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True)
    # In a sheet, an extra cell is a column with no name. In text, it is a stray separator.
    may_be_wider = is_workbook(path) and header.separator == "\t"
    lines_read = 0
    try:
        for row in reader:
            number = header.line + lines_read + 1
            if any("\n" in cell for cell in row):
                # A valid line break passes strict parsing. A stray quotation mark, which has
                # swallowed the following rows, does not.
                own = body[lines_read : reader.line_num]
                next(csv.reader(own, reader.dialect, strict=True))
            lines_read = reader.line_num
            cells = [cell.strip() for cell in row]
            if any(cells[width:]) and not may_be_wider:
                raise InputError(
                    f"{path}, line {number}: has more cells than the header. "
                    f"Put quotation marks around any cell that contains {header.separator!r}."
                )
            if any(cells) and cells[0] != "```":
                yield number, [cell.replace("\v", "\n") for cell in row] + [""] * (width - len(row))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {header.line + lines_read + 1}: "
            "a quotation mark opens here and does not close"
        ) from error


def read_word_list(path: str | Path) -> list[str]:
    """Read a table's column `word`, or else every word between separators or line ends."""
    rows = []
    for number, line in enumerate(read_sheets(path)[0], start=1):
        parts = re.split("[,;\t|]", line)
        cells = [cell for part in parts if (cell := part.strip().strip(' "\xa0'))]
        if cells and not cells[0].startswith(SKIPPED):
            check_computed(path, number, 0, parts[0])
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
