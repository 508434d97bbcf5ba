"""A list of words in a file of its own."""

import re
from pathlib import Path

from octobert.data.readers.columns import WORKBOOKS, Row, read_columns, read_sheets
from octobert.errors import InputError

HEADING = r"words?|names?"
OTHER_HEADING = r"pos|tags?|category|class|type|kind|group|split|lemma|notes?|comments?|id|count"
SKIPPED = ("#", "```", "sep=")  # a comment, a Markdown fence, and Excel's hint


def read_word_list(path: str | Path) -> list[str]:
    """A table's column `word`, or else every word of the file, between separators or line ends."""
    rows = [
        (
            number,
            [cell for part in re.split("[,;\t|]", line) if (cell := part.strip().strip(' "\xa0'))],
        )
        for number, line in enumerate(read_sheets(path)[0], start=1)
    ]
    rows = [(number, cells) for number, cells in rows if cells and not cells[0].startswith(SKIPPED)]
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
    """`word` and `name` are words too, so they head a column alone or beside other headings."""
    if len(rows) < 2 or not any(re.fullmatch(HEADING, cell) for cell in top):
        return False
    spreadsheet = path.suffix.lower() in (".csv", ".tsv", *WORKBOOKS)
    if len(top) == 1:
        return spreadsheet or top != ["name"]
    known = any(re.fullmatch(OTHER_HEADING, cell) for cell in top)
    known |= spreadsheet and top[0] in ("word", "words")
    columns = re.fullmatch(HEADING, top[0]) and len(rows[-1][1]) == len(top)
    if (spreadsheet or columns) and not known:
        raise InputError(
            f"{path}, line {rows[0][0]}: may be a header or words. Keep one column, under `word`."
        )
    return known
