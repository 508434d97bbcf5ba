"""Read the visible sheets of an Excel workbook as text, as the user sees them."""

import datetime
import re
import warnings
from collections import defaultdict
from io import BytesIO
from pathlib import Path
from typing import Any

from octobert.core.errors import InputError
from octobert.core.storage import expand_path

READABLE = (".xlsx", ".xlsm")
WORKBOOKS = (*READABLE, ".xls", ".xlsb", ".ods", ".numbers")

# The text of each filled cell, by row and then by column, both counted from 1. Empty cells are
# not stored, so a stray cell in the sheet's far corner costs no memory.
Sheet = dict[int, dict[int, str]]


def is_workbook(path: str | Path) -> bool:
    return Path(path).suffix.lower() in WORKBOOKS


def read_workbook(path: str | Path) -> dict[str, Sheet]:
    """Read each visible sheet, by name.

    A merged cell fills all of its rows. An error is read as its code, such as `#N/A`. A formula
    is read as its value, or as its own text if the workbook was saved without computing it.
    """
    from openpyxl import load_workbook

    if Path(path).suffix.lower() not in READABLE:
        raise InputError(f"{path}: this kind of workbook cannot be read. Save it as .xlsx or .csv.")
    try:
        content = expand_path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles that openpyxl would not save
            values = load_workbook(BytesIO(content), data_only=True)
            formulas = load_workbook(BytesIO(content), read_only=True)
            return {
                sheet.title: _read_sheet(sheet, formulas[sheet.title])
                for sheet in values.worksheets
                if sheet.sheet_state == "visible"
            }
    except Exception as error:  # the ZIP, XML and workbook layers each have errors of their own
        raise InputError(f"{path}: cannot be read as a workbook ({error})") from error


def column_letter(number: int) -> str:
    """Return a spreadsheet's name for a column: A for 1, AA for 27."""
    from openpyxl.utils import get_column_letter

    return get_column_letter(number)


def _read_sheet(values: Any, formulas: Any) -> Sheet:
    sheet: Sheet = defaultdict(dict)
    formulas.reset_dimensions()  # otherwise every row is padded to the width of the widest
    for cells in formulas.iter_rows():
        for written in cells:
            if written.value is None:
                continue
            cell = values.cell(written.row, written.column)
            if cell.value is not None:
                sheet[cell.row][cell.column] = _as_text(cell)
            elif written.data_type == "f" and cell.data_type != "str":  # "str": it computed ""
                sheet[cell.row][cell.column] = str(getattr(written.value, "text", written.value))
    for merged in values.merged_cells.ranges:
        if text := sheet.get(merged.min_row, {}).get(merged.min_col):
            for row in range(merged.min_row, merged.max_row + 1):
                sheet[row][merged.min_col] = text
    return dict(sheet)


def _as_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # such as participant 007
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel's own precision
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return unescape(str(value))  # Excel writes a carriage return as _x000D_
