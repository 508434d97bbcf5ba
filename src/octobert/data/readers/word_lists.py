"""A list of words in a file of its own."""

import re
from pathlib import Path

from octobert.data.readers.columns import read_columns
from octobert.errors import InputError
from octobert.storage import numbered_lines

HEADING = r"words?|names?"


def read_word_list(path: str | Path) -> list[str]:
    """A table's column `word`, or else every word of the file, between separators or line ends."""
    rows = [
        (number, [cell for part in re.split("[,;\t|]", line) if (cell := part.strip(' "\xa0'))])
        for number, line in numbered_lines(path)
    ]
    rows = [(number, cells) for number, cells in rows if cells and not cells[0].startswith("#")]
    # A file with no numbers is a table only if its header comes first, or after a title.
    top = next((cells for _, cells in rows if len(cells) > 1 or " " not in cells[0]), [])
    numbers = any(re.fullmatch(r"[-+\d.]+", cell) for _, cells in rows for cell in cells)
    if numbers or any(re.fullmatch(HEADING, cell.lower()) for cell in top):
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
