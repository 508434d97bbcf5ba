"""The executed notebooks and the docs as a book, which reads offline and wherever it is copied."""

import shutil
from collections.abc import Sequence
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import nbformat
from markdown_it import MarkdownIt
from sphinx.cmd.build import build_main

from octobert.core.errors import OctobertError
from octobert.core.storage import write_text
from octobert.pipeline.notebooks import find_notebooks, on_request, place_in_book
from octobert.report.links import DOCS, write_linked
from octobert.report.publishing import for_readers

INTRODUCTION = """# The OctoBERT companion

A word is *grounded* for someone who can both say it and point at what it refers to. Can a model
learn words so, and learn a new one from a few pictures? This book rebuilds the experiments of two
papers on that, [World-to-Words](https://aclanthology.org/2023.acl-long.31/) and
[Obtaining referential word meanings](https://aclanthology.org/P17-1023/), with small models. A
claim that fails at our size may well hold at theirs. The [glossary](docs/glossary.md) explains the
terms."""
NOT_RUN = "This run did not execute this notebook. These are the outputs that it comes with."
FOLDED_FROM = 16  # lines of code
MARKDOWN = MarkdownIt().enable("table")


def write_report(notebooks: Sequence[Path], figures: Path, folder: Path, about: str) -> Path:
    """Build the book in `folder`, with a copy of `figures`, and return its first page.

    The notebooks that run only on request join it as they are, unless they are among `notebooks`.
    """
    paths = {place_in_book(path): path for path in find_notebooks() if on_request(path)}
    paths |= {place_in_book(path): path for path in notebooks}
    pages, findings = {}, []
    for name in sorted(paths):
        pages[name] = page = for_readers(nbformat.read(paths[name], 4))
        answer = _lay_out(page, about if paths[name] in notebooks else NOT_RUN)
        if answer and paths[name] in notebooks:
            question = page.cells[0].source.partition("\n")[0].lstrip("# ")
            findings += [f"### [{question}](<{name}>)", _block(answer)]

    with TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "built")
        write_linked(pages, source)
        manual = sorted(f"{DOCS}/{path.name}" for path in (source / DOCS).glob("*.md"))
        index = [INTRODUCTION, _block(escape(about)), "## What it found" * bool(findings)]
        index += [*findings, _contents("Chapters", [*pages, "files"]), _contents("Manual", manual)]
        write_text(source / "index.md", "\n\n".join(index))
        hidden = shutil.ignore_patterns(".*", "private")
        files = shutil.copytree(figures, built / "figures", ignore=hidden)
        write_text(source / "files.md", f"# This run's files\n\n{_listing(files)}")
        options = ["-q", "-c", Path(__file__).parent, "-d", Path(scratch, "trees"), source, built]
        if build_main([*map(str, options)]):
            raise OctobertError("Sphinx could not build the report, for the reason above")
        shutil.copytree(built, folder, dirs_exist_ok=True)
    return folder / "index.html"


def _lay_out(notebook: Any, about: str) -> str:
    """Fold long code, and repeat the notebook's answer under its question. Return it as HTML."""
    answer = ""
    for cell in notebook.cells:
        tags = cell.metadata.setdefault("tags", [])
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if "text/markdown" in data:  # MyST would find markup of its own in users' words
                data["text/html"] = MARKDOWN.render(data.pop("text/markdown"))
                answer += data["text/html"] * ("answer" in tags)
        long = cell.source.count("\n") + 1 >= FOLDED_FROM
        if cell.cell_type == "code" and (long or {"parameters", "answer"} & {*tags}):
            tags.append("hide-input")
    box = _block(f"{answer}<p><small>{escape(about)}</small></p>", "answer")
    notebook.cells.insert(1, nbformat.v4.new_markdown_cell(box))
    return answer


def _block(html: str, kind: str = "") -> str:
    """Wrap HTML so that Markdown leaves it alone, which a blank line would end."""
    return f'<div class="{kind}">{" ".join(html.split())}</div>'


def _contents(caption: str, pages: Sequence[str]) -> str:
    return "\n".join(["```{toctree}", f":caption: {caption}", ":maxdepth: 1", *pages, "```"])


def _listing(figures: Path) -> str:
    links: dict[str, list[str]] = {}
    for path in sorted(figures.glob("*.*")):
        link = f'<a href="figures/{quote(path.name)}">{escape(path.suffix[1:])}</a>'
        links.setdefault(path.stem, []).append(link)
    items = (f"<li>{escape(name)}: {', '.join(kinds)}</li>" for name, kinds in links.items())
    return _block(f"<ul>{''.join(items)}</ul>")
