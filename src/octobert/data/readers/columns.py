"""Named columns of a CSV file or a workbook, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path

from octobert.errors import InputError
from octobert.storage import read_text

Row = tuple[int, list[str]]  # a line's number, and its cells in the order of the headings
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_sheets(path: str | Path) -> list[list[str]]:
    """The lines of a text file, or of each sheet of a workbook with tabs between the cells."""
    if Path(path).suffix.lower() not in WORKBOOKS:
        return [read_text(path).split("\n")]
    import pandas as pd

    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False)
    except Exception as error:  # the ZIP, XML and workbook layers each have errors of their own
        raise InputError(f"{path}: cannot be read as a workbook ({error})") from error
    flat = (sheet.replace(r"\s+", " ", regex=True) for sheet in sheets.values())
    return [sheet.to_csv(sep="\t", header=False, index=False).splitlines() for sheet in flat]


def read_columns(
    path: str | Path, headings: Mapping[str, str], any_of: Collection[str] = ()
) -> Iterator[Row]:
    """The filled rows below the header, which is the first line that has the `headings`.

    They map each column's name to a pattern for its lower-case spellings. One of the columns
    `any_of` is enough, and the cells of the others are then empty.
    """
    required = [name for name in headings if name not in any_of]
    for lines in read_sheets(path):
        for top, separator in product(range(len(lines)), ",;\t|"):
            names = [n.strip(' "\N{NO-BREAK SPACE}').lower() for n in lines[top].split(separator)]
            found = {
                heading: [i for i, name in enumerate(names) if re.fullmatch(pattern, name)]
                for heading, pattern in headings.items()
            }
            if not all(map(found.get, required)) or (any_of and not any(map(found.get, any_of))):
                continue
            if any(len(places) > 1 for places in found.values()):
                raise InputError(f"{path}, line {top + 1}: names a column twice")
            for number, cells in _rows(path, lines, top, separator):
                yield number, [cells[places[0]] if places else "" for places in found.values()]
            return
    choice = f" and one of {', '.join(any_of)}" if any_of else ""
    raise InputError(f"{path}: no line names the columns {', '.join(required)}{choice}")


def _rows(path: str | Path, lines: list[str], top: int, separator: str) -> Iterator[Row]:
    below = (f"{line}\n" for line in lines[top + 1 :])
    reader = csv.reader(below, delimiter=separator, skipinitialspace=True)
    number, width = top + 2, lines[top].count(separator) + 1
    with suppress(csv.Error):  # which it raises when a cell has swallowed 128 KB
        for row in reader:
            if any("\n" in cell and cell.count(separator) >= width - 1 for cell in row):
                break
            cells = [cell.strip() for cell in row]
            if any(cells[width:]):
                raise InputError(f"{path}, line {number}: has more cells than the header")
            if any(cells) and cells[0] != "```":
                yield number, cells + [""] * width
            number = top + 2 + reader.line_num
        else:
            return
    raise InputError(f"{path}, line {number}: a quotation mark opens here and does not close")
