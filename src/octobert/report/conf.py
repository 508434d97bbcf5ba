"""Sphinx's settings for the book: equations in MathML, and a download under each table."""

import re
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd
from docutils import nodes
from latex2mathml.converter import convert
from lxml import html

from octobert.core.csv_files import save_csv

project = html_title = "The OctoBERT companion"
author = ""
extensions = ["myst_nb"]
suppress_warnings = ["toc.not_included"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_merge_streams = True
nb_code_prompt_show, nb_code_prompt_hide = "Show the code", "Hide the code"
html_theme = "sphinx_book_theme"
html_theme_options = {"use_download_button": False, "footer_content_items": []}
html_context = {"default_mode": "light"}  # figures have a white ground
html_copy_source = html_show_search_summary = False  # a page on a disk cannot fetch summaries
html_math_renderer = "mathml"
html_static_path = html_css_files = ["book.css"]


def write_math(writer: Any, node: Any) -> None:
    """Browsers put no space around `log`, and stretch only some norm bars."""
    spaced = re.sub(r"\\(log|ln)\b(_\d+)?", r"\\,\\\1\2\\,", node.astext())
    bars = re.sub(r"\\[lr]Vert\b", r"\\text{‖}", spaced)
    writer.body.append(convert(bars, display="inline" if isinstance(node, nodes.math) else "block"))
    raise nodes.SkipNode


def add_downloads(app: Any, page: str, _: str, context: dict[str, Any], tree: Any) -> None:
    """Let each table scroll by itself, over its saved files or else a CSV file of its cells."""
    if "<table" not in context.get("body", ""):
        return
    root, names = html.fragment_fromstring(context["body"], create_parent="div"), list[str]()
    for table in root.xpath("//table"):
        files = sorted(Path(app.outdir).glob(f"figures/{table.get('data-saved', '-')}.*"))
        if not files:
            heading = table.xpath("(preceding::h1 | preceding::h2 | preceding::h3)[last()]")[0]
            names.append("_".join(re.findall(r"[a-z0-9]+", heading.text_content().lower())))
            again = f"_{names.count(names[-1])}" * (names.count(names[-1]) > 1)
            files = [Path(app.outdir, "tables", Path(page).name, f"{names[-1]}{again}.csv")]
            save_csv(_cells(table), files[0])
        for cell in table.xpath(".//td[string-length(normalize-space()) > 24]"):
            cell.classes.add("wordy")
        table.addprevious(frame := html.Element("div", {"class": "scrolls"}))
        frame.append(table)
        frame.addnext(line := html.fromstring('<p class="download">Download: </p>'))
        for file in files:
            target = context["pathto"](file.relative_to(app.outdir).as_posix(), True)
            line.append(link := html.Element("a", href=target, download=""))
            link.text, link.tail = file.name, " "
    context["body"] = html.tostring(root, encoding="unicode")


def _cells(table: Any) -> pd.DataFrame:
    as_text = dict.fromkeys(range(len(table.xpath(".//tr")[0])), str)
    source = StringIO(html.tostring(table, encoding="unicode"))
    cells = pd.read_html(source, converters=as_text, keep_default_na=False, thousands=None)[0]
    flat = [" ".join(top) if isinstance(top, tuple) else str(top) for top in cells.columns]
    return cells.set_axis([re.sub(r"Unnamed: \w+", "", top).strip() for top in flat], axis=1)


def setup(app: Any) -> None:
    app.add_html_math_renderer("mathml", (write_math, None), (write_math, None))
    app.connect("html-page-context", add_downloads)
