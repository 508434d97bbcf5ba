"""Executed notebooks as linked HTML pages that read offline: no script, and equations in MathML."""

import re
from collections.abc import Sequence
from html import escape
from io import StringIO
from pathlib import Path
from posixpath import normpath
from string import Template
from typing import Any
from urllib.parse import quote

import mistune
import nbformat
import pandas as pd
from latex2mathml.converter import convert
from lxml import html
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from octobert.report.tables import save_csv
from octobert.storage import write_text

INTRODUCTION = """Can a model learn what a word refers to, and learn a new word from a few pictures?
This companion rebuilds the experiments of two papers on that question,
<a href="https://aclanthology.org/2023.acl-long.31/">World-to-Words</a> and
<a href="https://aclanthology.org/P17-1023/">Obtaining referential word meanings</a>, with small
models, and tests each of their claims. A claim that fails at our size may well hold at theirs."""
PAGE = Template(Path(__file__).with_name("page.html").read_text("utf-8"))


class _Prose(mistune.HTMLRenderer):
    def __init__(self, pages: Sequence[str]) -> None:
        super().__init__(escape=False)  # what notebooks print of users' text is escaped already
        self.pages = pages

    def link(self, text: str, url: str, title: str | None = None) -> str:
        """Render a link. One into the repository, or to a notebook not run, becomes its path."""
        if (page := url.removesuffix(".ipynb")) in self.pages:
            return super().link(text, f"{page}.html", title)
        if url.startswith(("https://", "http://")):
            return super().link(text, url, title)
        return f"{text} (<code>{escape(normpath(f'notebooks/{url}'))}</code>)"

    def block_code(self, code: str, info: str | None = None) -> str:
        return highlight(code, PythonLexer(), HtmlFormatter())

    def inline_math(self, text: str) -> str:
        return _mathml(text, "inline")

    def block_math(self, text: str) -> str:
        return _mathml(text, "block")


def _mathml(latex: str, display: str) -> str:
    """Convert an equation. Browsers put no space around `log`, and stretch only some norm bars."""
    spaced = re.sub(r"\\(log|ln)\b(_\d+)?", r"\\,\\\1\2\\,", latex)
    bars = re.sub(r"\\[lr]Vert\b", r"\\text{‖}", spaced)
    return convert(bars, display=display)


def _with_downloads(body: str, folder: Path, page: str) -> str:
    """Let each table scroll by itself, and link it to a CSV file of exactly its cells."""
    root = html.fragment_fromstring(body, create_parent="main")
    for number, table in enumerate(root.xpath("//table"), start=1):
        rows = [[cell.text_content().strip() for cell in row] for row in table.xpath(".//tr")]
        name = f"tables/{page}-{number}.csv"
        whole = pd.read_html(
            StringIO(html.tostring(table, encoding="unicode")),
            converters=dict.fromkeys(range(len(rows[0])), str),
            keep_default_na=False,
            thousands=None,
        )[0]
        flat = [" ".join(top) if isinstance(top, tuple) else str(top) for top in whole.columns]
        save_csv(
            whole.set_axis([re.sub(r"Unnamed: \w+", "", top).strip() for top in flat], axis=1),
            folder / name,
        )
        if max(len(cell) for row in rows for cell in row) > 40:
            table.classes.add("wordy")
            for row in table.xpath(".//tbody/tr"):
                for cell, heading in zip(row, rows[0], strict=False):
                    cell.set("data-heading", heading)
        table.addprevious(frame := html.Element("div", {"class": "table"}))
        frame.append(table)
        frame.addnext(
            html.fromstring(f'<p class="download">{_link(name, "Download this table")}</p>')
        )
    return html.tostring(root, encoding="unicode")


def _findings(verdicts: pd.DataFrame | None) -> str:
    if verdicts is None or not verdicts["seeds"].any():
        return ""
    lists = (
        f"<h3>{escape(verdict.capitalize())}</h3><ul><li>{'<li>'.join(map(escape, claims))}</ul>"
        for verdict in ("holds", "does not hold", "inconclusive", "not testable here")
        if len(claims := verdicts.loc[verdicts["verdict"] == verdict, "statement"])
    )
    return "<h2>What it found</h2>" + "".join(lists)


def write_report(
    notebooks: Sequence[Path],
    figures: Path,
    folder: Path,
    about: str,
    verdicts: pd.DataFrame | None = None,
) -> Path:
    """Write a page for each notebook, and an index that also links every file in `figures`."""
    names = [path.stem for path in notebooks]
    prose = mistune.create_markdown(renderer=_Prose(names), plugins=["table", "math"])
    said = mistune.create_markdown(renderer=_Prose(names), plugins=["table"])
    titles = {}
    for place, path in enumerate(notebooks):
        cells = nbformat.read(path, 4).cells
        cells = [
            cell for cell in cells if "injected-parameters" not in cell.metadata.get("tags", [])
        ]
        headings = (
            cell.source.split("\n")[0][2:] for cell in cells if cell.source.startswith("# ")
        )
        titles[path.stem] = next(headings, path.stem)
        links = {
            "Contents": ["index"],
            "Previous": names[:place][-1:],
            "Next": names[place + 1 :][:1],
        }
        nav = "".join(_link(f"{to}.html", text) for text, pages in links.items() for to in pages)
        parts = (prose(c.source) if c.cell_type == "markdown" else _code(c, said) for c in cells)
        main = _with_downloads("".join(map(str, parts)), folder, path.stem)
        body = f"<nav>{nav}</nav>{main}<nav>{nav}</nav>"
        _write(folder / f"{path.stem}.html", titles[path.stem], body)

    contents = "".join(f"<p>{_link(f'{name}.html', title)}</p>" for name, title in titles.items())
    files: dict[str, list[str]] = {}
    for path in sorted(figures.rglob("[!.]*.*")):
        name = path.relative_to(figures)
        link = _link(f"../{figures.name}/{name.as_posix()}", path.suffix[1:])
        files.setdefault(name.with_suffix("").as_posix(), []).append(link)
    rows = "".join(f"<tr><td>{escape(name)}<td>{' '.join(kinds)}" for name, kinds in files.items())
    title = "The OctoBERT companion"
    body = f"<h1>{title}</h1><p>{INTRODUCTION}</p><p>{escape(about)}</p>{_findings(verdicts)}"
    body += f"<h2>Notebooks</h2>{contents}<h2>Files</h2><table>{rows}</table>"
    return _write(folder / "index.html", title, body)


def _code(cell: Any, markdown: mistune.Markdown) -> str:
    parts = [highlight(cell.source, PythonLexer(), HtmlFormatter())]
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        if "image/png" in data:
            shown = (
                f'<img alt="This cell\'s figure" src="data:image/png;base64,{data["image/png"]}">'
            )
        elif "text/markdown" in data:
            shown = str(markdown(data["text/markdown"]))
        elif "application/vnd.jupyter.widget-view+json" in data:
            shown = "<p>This widget needs JupyterLab.</p>"
        elif output.output_type == "error":
            shown = f"<pre>{escape(f'{output.ename}: {output.evalue}')}</pre>"
        else:
            text = output.text if output.get("name") == "stdout" else data.get("text/plain")
            shown = data.get("text/html") or (f"<pre>{escape(text)}</pre>" if text else "")
        parts.append(f'<div class="output">{shown}</div>')
    return "".join(parts)


def _link(target: str, text: str) -> str:
    return f'<a href="{quote(target)}">{escape(text)}</a>'


def _write(path: Path, title: str, body: str) -> Path:
    style = HtmlFormatter().get_style_defs(".highlight")
    write_text(path, PAGE.substitute(title=escape(title), highlighting=style, body=body))
    return path
