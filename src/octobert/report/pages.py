"""Executed notebooks as linked HTML pages that read offline: no script, and equations in MathML."""

import re
from collections.abc import Sequence
from html import escape
from io import StringIO
from pathlib import Path
from posixpath import normpath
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
from octobert.storage import atomic

STYLE = """
body { max-width: 62rem; margin: 0 auto; padding: 1rem; font: 16px/1.55 system-ui, sans-serif }
p, li { max-width: 46rem } nav { display: flex; gap: 1.5rem; margin: 1rem 0 } a { color: #0072B2 }
pre { font-size: 13px; overflow-x: auto; margin: 0; padding: .6rem } img { max-width: 100% }
.highlight { margin: 1rem 0 .5rem; border-left: 3px solid #56B4E9 } .output { overflow-x: auto }
.table { overflow-x: auto } .download { font-size: 13px } code { overflow-wrap: anywhere }
/* On a phone each row of a table of sentences becomes a block, so that no column is off screen. */
@media (max-width: 40rem) {
  .wordy thead { display: none } .wordy tr { display: block; margin-bottom: 1rem }
  .wordy td { display: block; border: 0; padding: 0 } .wordy td:empty { display: none }
  .wordy td:first-child { font-weight: bold }
  .wordy td + td::before { content: attr(data-heading) ": "; color: #666 }
}
table { border-collapse: collapse; font-size: 13px; margin: .8rem 0 }
td, th { padding: .2rem .6rem; border-bottom: 1px solid #ddd; text-align: left }
math { font-family: "STIX Two Math", "Cambria Math", "DejaVu Math TeX Gyre", math }
math[display=block] { padding: .7rem 0; overflow: auto hidden; font-size: 1.05rem }
/* Not every font can stretch an overline. */
mover:has(> mo[accent]) > :first-child { border-top: 1px solid; padding-top: 2px }
mover > mo[accent] { display: none }
"""
INTRODUCTION = """Can a model learn what a word refers to, and learn a new word from a few pictures?
This companion rebuilds the experiments of two papers on that question,
<a href="https://aclanthology.org/2023.acl-long.31/">World-to-Words</a> and
<a href="https://aclanthology.org/P17-1023/">Obtaining referential word meanings</a>, with small
models, and tests each of their claims. A claim that fails at our size may well hold at theirs."""
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style>
{body}
</html>
"""


class _Prose(mistune.HTMLRenderer):
    def __init__(self, pages: Sequence[str]) -> None:
        super().__init__(escape=False)  # what notebooks print of users' text is escaped already
        self.pages = pages

    def link(self, text: str, url: str, title: str | None = None) -> str:
        """A link into the repository, or to a notebook that has not run, becomes its path."""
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
    """Browsers put no space around a function's name, and stretch only some norm bars."""
    spaced = re.sub(r"\\(log|ln)\b(_\d+)?", r"\\,\\\1\2\\,", latex)
    bars = re.sub(r"\\[lr]Vert\b", r"\\text{‖}", spaced)
    return convert(bars, display=display)


def _with_downloads(body: str, folder: Path, page: str) -> str:
    """Each table scrolls by itself, and has a link to a CSV file of exactly its cells."""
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
        flat = [" ".join(own) if isinstance(own, tuple) else str(own) for own in whole.columns]
        save_csv(
            whole.set_axis([re.sub(r"Unnamed: \w+", "", own).strip() for own in flat], axis=1),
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
        f"<h3>{escape(verdict.capitalize())}</h3><ul><li>{'<li>'.join(map(escape, own))}</ul>"
        for verdict in ("holds", "does not hold", "inconclusive", "not testable here")
        if len(own := verdicts.loc[verdicts["verdict"] == verdict, "statement"])
    )
    return "<h2>What it found</h2>" + "".join(lists)


def write_report(
    notebooks: Sequence[Path],
    figures: Path,
    folder: Path,
    about: str,
    verdicts: pd.DataFrame | None = None,
) -> Path:
    """A page for each notebook, and an index that also links every file in `figures`."""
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
        nav = "".join(_link(f"{to}.html", text) for text, own in links.items() for to in own)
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
    rows = "".join(f"<tr><td>{escape(name)}<td>{' '.join(own)}" for name, own in files.items())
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
    style = STYLE + HtmlFormatter().get_style_defs(".highlight")
    with atomic(path) as scratch:
        scratch.write_text(PAGE.format(title=escape(title), style=style, body=body), "utf-8")
    return path
