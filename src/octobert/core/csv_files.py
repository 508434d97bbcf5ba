"""Writing tables as CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that starts with = + - or @ as a formula, unless it is a number.
NUMBER = r"(?:\d[\d,.]*|[.,]\d+)(?:e[+-]?\d+)?%?|inf|infinity|nan"
FORMULA = rf"(?i)^(?![+-](?:{NUMBER})?\Z)(\s*[=+\-@])"


def save_csv(table: "pd.DataFrame", path: str | Path, bom: bool = False) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe.

    Args:
        table: The table, whose index is not written.
        path: The file to write.
        bom: Whether to start with a byte-order mark, which Excel needs to recognise UTF-8.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    inert = table.replace(FORMULA, r"'\1", regex=True)
    inert = inert.rename(columns=lambda name: re.sub(FORMULA, r"'\1", str(name)))
    encoding = "utf-8-sig" if bom else "utf-8"
    inert.to_csv(path, index=False, float_format=format_number, encoding=encoding)


def format_number(number: float) -> str:
    """Keep five significant digits, but never round away a digit before the decimal point.

    A column of counts holds floats as soon as one of its cells is empty.
    """
    return f"{number:.0f}" if 99_999 < abs(number) < 1e16 else f"{number:.5g}"
