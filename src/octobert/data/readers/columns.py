"""Named columns of a CSV file, as people and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from octobert.errors import InputError
from octobert.storage import read_text

Row = tuple[int, list[str]]  # a line's number, and its cells in the order of the headings


def read_columns(path: str | Path, headings: Mapping[str, str]) -> Iterator[Row]:
    """The filled rows below the header, which is the first line that has all the `headings`.

    They map each column's name to a pattern for its lower-case spellings.
    """
    lines = read_text(path).split("\n")
    for top, line in enumerate(lines):
        for separator in ",;\t|":
            names = [name.strip(' "\N{NO-BREAK SPACE}').lower() for name in line.split(separator)]
            found = [
                [i for i, n in enumerate(names) if re.fullmatch(h, n)] for h in headings.values()
            ]
            if not all(found):
                continue
            if any(len(places) > 1 for places in found):
                raise InputError(f"{path}, line {top + 1}: names a column twice")
            reader = csv.reader(lines[top + 1 :], delimiter=separator, skipinitialspace=True)
            for row in reader:
                number, cells = top + 1 + reader.line_num, [cell.strip() for cell in row]
                if any(cells[len(names) :]):
                    raise InputError(f"{path}, line {number}: has more cells than the header")
                if any(cells):
                    cells += [""] * len(names)
                    yield number, [cells[place] for (place,) in found]
            return
    raise InputError(f"{path}: no line names the columns {', '.join(headings)}")
