"""A Sphinx extension that lets each table scroll by itself, and offers its numbers as CSV."""

import re
from collections import Counter
from decimal import Decimal
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd
from lxml import html

from octobert.core.csv_files import save_csv

FORMATS = {".csv": "numbers (CSV)", ".tex": "formatted table (LaTeX)"}
NUMBER = r"([+-]?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?)%?"
# The ways in which a cell shows numbers, with what each number adds to its column's heading.
CELL_SHAPES = {
    NUMBER: [""],
    rf"{NUMBER} \[{NUMBER}, {NUMBER}\]": ["", " low", " high"],
    rf"{NUMBER} \({NUMBER}\)": ["", " in brackets"],
    rf"{NUMBER} / {NUMBER}": ["", " after the slash"],
}


def add_downloads(app: Any, page: str, _: str, context: dict[str, Any], tree: Any) -> None:
    """Offer the files that a notebook saved for a table, or else the numbers in its cells."""
    if "<table" not in context.get("body", ""):
        return
    root = html.fragment_fromstring(context["body"], create_parent="div")
    tables_under = Counter[str]()
    for table in root.xpath("//table"):
        saved = [Path(app.outdir, "figures", table.get("data-saved", "") + end) for end in FORMATS]
        files = [file for file in saved if file.exists()]
        if not files and (numbers := read_numbers(table)) is not None:
            heading = table.xpath("(preceding::h1 | preceding::h2 | preceding::h3)[last()]")[0]
            name = "_".join(re.findall(r"[a-z0-9]+", heading.text_content().lower()))
            tables_under[name] += 1
            files = [Path(app.outdir, "tables", page, f"{name}_{tables_under[name]}.csv")]
            save_csv(numbers, files[0])

        for cell in table.iter("td"):
            if len(text := cell.text_content().strip()) > 24:
                cell.classes.add("wordy")
            elif re.search("[a-z]", text):
                cell.classes.add("wraps")
        table.addprevious(frame := html.Element("div", {"class": "scrolls"}))
        frame.append(table)
        if files:
            frame.addnext(line := html.fromstring('<p class="download">Download: </p>'))
        for file in files:
            target = context["pathto"](file.relative_to(app.outdir).as_posix(), True)
            line.append(link := html.Element("a", href=target, download=""))
            link.text, link.tail = FORMATS[file.suffix], " "
    context["body"] = html.tostring(root, encoding="unicode")


def read_numbers(table: Any) -> pd.DataFrame | None:
    """Read an HTML table, with a column for each number of a cell. Return None if it has none."""
    as_text = dict.fromkeys(range(len(table.xpath(".//tr")[-1])), str)
    source = StringIO(html.tostring(table, encoding="unicode"))
    shown = pd.read_html(source, converters=as_text, keep_default_na=False, thousands=None)[0]
    columns = []
    for heading, cells in shown.items():
        levels = heading if isinstance(heading, tuple) else [heading]
        name = re.sub(r"Unnamed: \w+", "", " ".join(map(str, levels))).strip()
        parts = [_split_cell(str(cell)) for cell in cells]
        columns.append(pd.DataFrame(parts, dtype=object).add_prefix(name))
    numbers = pd.concat(columns, axis=1)
    return numbers if any(isinstance(value, Decimal) for value in numbers.to_numpy().flat) else None


def _split_cell(text: str) -> dict[str, Any]:
    """Turn "1,200" or "45% [40, 50]" into plain numbers. Any other text stays as it is."""
    for shape, suffixes in CELL_SHAPES.items():
        if found := re.fullmatch(shape, text.replace("−", "-")):
            exponent = -2 if "%" in text else 0
            values = [Decimal(part.replace(",", "")).scaleb(exponent) for part in found.groups()]
            return dict(zip(suffixes, values, strict=True))
    return {"": text}


def setup(app: Any) -> None:
    app.connect("html-page-context", add_downloads)
