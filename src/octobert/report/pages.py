"""Executed notebooks as linked HTML pages that read offline: no script, and equations in MathML."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import mistune
import nbformat
from latex2mathml.converter import convert
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from octobert.storage import atomic

STYLE = """
body { max-width: 62rem; margin: 0 auto; padding: 1rem; font: 16px/1.55 system-ui, sans-serif }
p, li { max-width: 46rem } nav { display: flex; gap: 1.5rem; margin: 1rem 0 } a { color: #0072B2 }
pre { font-size: 13px; overflow-x: auto; margin: 0; padding: .6rem } img { max-width: 100% }
.highlight { margin: 1rem 0 .5rem; border-left: 3px solid #56B4E9 } .output { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; margin: .8rem 0 }
td, th { padding: .2rem .6rem; border-bottom: 1px solid #ddd; text-align: left }
math { font-family: "STIX Two Math", "Cambria Math", "DejaVu Math TeX Gyre", math }
math[display=block] { padding: .7rem 0; overflow: auto hidden; font-size: 1.05rem }
/* Not every font can stretch an overline. */
mover:has(> mo[accent]) > :first-child { border-top: 1px solid; padding-top: 2px }
mover > mo[accent] { display: none }
"""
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
        """A link into the repository, or to a notebook that has not run, would lead nowhere."""
        if (page := url.removesuffix(".ipynb")) in self.pages:
            return super().link(text, f"{page}.html", title)
        return super().link(text, url, title) if url.startswith("https://") else text

    def inline_math(self, text: str) -> str:
        return convert(text)

    def block_math(self, text: str) -> str:
        return convert(text, display="block")


def write_report(notebooks: Sequence[Path], figures: Path, folder: Path, about: str) -> Path:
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
        body = f"<nav>{nav}</nav>{''.join(map(str, parts))}<nav>{nav}</nav>"
        _write(folder / f"{path.stem}.html", titles[path.stem], body)

    contents = "".join(f"<p>{_link(f'{name}.html', title)}</p>" for name, title in titles.items())
    files: dict[str, list[str]] = {}
    for path in sorted(figures.rglob("[!.]*.*")):
        name = path.relative_to(figures)
        link = _link(f"../{figures.name}/{name.as_posix()}", path.suffix[1:])
        files.setdefault(name.with_suffix("").as_posix(), []).append(link)
    rows = "".join(f"<tr><td>{escape(name)}<td>{' '.join(own)}" for name, own in files.items())
    title = "The OctoBERT companion"
    body = f"<h1>{title}</h1><p>{escape(about)}</p>{contents}<h2>Files</h2><table>{rows}</table>"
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
