"""A list of words in a file of its own."""

import re
from pathlib import Path

from octobert.data.columns import read_columns
from octobert.errors import InputError
from octobert.storage import numbered_lines

HEADING = r"words?|names?"


def read_word_list(path: Path) -> list[str]:
    """A table's column `word`, or else every word of the file, between separators or line ends."""
    rows = [
        (number, [cell for part in re.split("[,;\t|]", line) if (cell := part.strip(' "\xa0'))])
        for number, line in numbered_lines(path)
    ]
    rows = [(number, cells) for number, cells in rows if cells and not cells[0].startswith("#")]
    # Only a title, which has spaces, can stand above a header. Lower down, "name" is just a word.
    top = next((cells for _, cells in rows if len(cells) > 1 or " " not in cells[0]), [])
    if any(re.fullmatch(HEADING, cell.lower()) for cell in top):
        rows = list(read_columns(path, {"word": HEADING}))
    for number, cells in rows:
        if phrases := [cell for cell in cells if len(cell.split()) > 1]:
            raise InputError(
                f"{path}, line {number}: {phrases[0]!r} is not one word. "
                "Below a title, head the list with `word`."
            )
    return [cell for _, cells in rows for cell in cells if cell]
