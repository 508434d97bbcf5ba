"""The executed notebooks and the docs as a book, which reads offline and wherever it is copied."""

import shutil
from base64 import b64decode
from collections.abc import Mapping, Sequence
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

A child who knows the word "dog" can use it in a sentence, and can also point at a dog. A word that
is tied to the world in this way is called *grounded*. Children can also learn a new word from a
few examples. This book is a tutorial on two papers that ask whether a model can do the same.

- [World-to-Words](https://aclanthology.org/2023.acl-long.31/) (2023) proposes a task, GOVA, and a
  model for it, OctoBERT. The model sees a photograph and a caption with one word hidden. It must
  supply the word, and draw a box around the object that the word refers to.
- [Obtaining referential word meanings](https://aclanthology.org/P17-1023/) (2017) compares three
  simple models that name the object in a given box, even when the name had no training images.

Each chapter asks one question. It works through the method in a few lines of code, repeats the
paper's experiment, and ends with exercises. You need to know Python, basic PyTorch and BERT, and
you need not have read the papers. Read the chapters in order. A term with a dotted underline leads
to its definition in the [glossary](docs/glossary.md).

Our models are far smaller than the papers', so that they train on a CPU. A claim that fails at our
size may well hold at theirs."""
ABOUT_ANSWERS = """The answers below were written for our precomputed study on photographs (profile
`flickr-cpu`). **They describe that study even if this run used another profile.** The tables and
figures inside the chapters are this run's."""
WRITTEN = "This answer describes our precomputed study, even if this run used another profile."
COMPUTED = "This answer was computed by this run."
NOT_RUN = "This run did not execute this notebook. These are the outputs that it comes with."
SECTIONS = {".": "Chapters", "tutorials": "Tutorials", "extensions": "Extensions"}  # by folder
MARKDOWN = MarkdownIt().enable("table")


def write_report(notebooks: Sequence[Path], figures: Path, folder: Path, about: str) -> Path:
    """Build the book in `folder`, with a copy of `figures`, and return its first page.

    The notebooks that run only on request join it as they are, unless they are among `notebooks`.
    `about` is plain text that says which profile and data this run used.
    """
    paths = {place_in_book(path): path for path in find_notebooks() if on_request(path)}
    paths |= {place_in_book(path): path for path in notebooks}
    pages = {name: for_readers(nbformat.read(paths[name], 4)) for name in sorted(paths)}

    with TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "built")
        answers = {}
        for name, page in pages.items():
            _prepare_cells(page)
            _save_figures(page, built / name)
            answers[name] = _add_answer_box(page, paths[name], paths[name] in notebooks, about)
        write_linked(pages, source, for_book=True)
        docs = sorted(f"{DOCS}/{path.name}" for path in (source / DOCS).glob("*.md"))
        write_text(source / "index.md", _front_page(pages, answers, docs, about))
        hidden = shutil.ignore_patterns(".*", "private")
        files = shutil.copytree(figures, built / "figures", ignore=hidden)
        write_text(source / "files.md", f"# This run's files\n\n{_listing(files)}")
        options = ["-q", "-c", Path(__file__).parent, "-d", Path(scratch, "trees"), source, built]
        if build_main([*map(str, options)]):
            raise OctobertError("Sphinx could not build the report, for the reason above")
        shutil.copytree(built, folder, dirs_exist_ok=True)
    return folder / "index.html"


def _prepare_cells(notebook: Any) -> None:
    """Collapse the parameters, and render Markdown outputs as HTML."""
    for cell in notebook.cells:
        tags = cell.metadata.setdefault("tags", [])
        if "parameters" in tags:
            tags.append("hide-input")
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if "text/markdown" in data:  # MyST would find markup of its own in users' words
                data["text/html"] = MARKDOWN.render(data.pop("text/markdown"))


def _save_figures(notebook: Any, page: Path) -> None:
    """Save each figure beside its page, and show it with its alt text, which MyST-NB would drop."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    figures = [output for output in outputs if "image/png" in output.get("data", {})]
    page.parent.mkdir(parents=True, exist_ok=True)
    for number, figure in enumerate(figures, start=1):
        file = page.with_suffix(f".{number}.png")
        file.write_bytes(b64decode(figure.data["image/png"]))
        alt = figure.metadata.get("image/png", {}).get("alt", f"Figure {number} of this page")
        figure.data = {"text/html": f'<img src="{quote(file.name)}" alt="{escape(alt)}">'}


def _add_answer_box(notebook: Any, path: Path, executed: bool, about: str) -> str:
    """Put the answer and its source under the title. Return what the front page repeats of it."""
    written, computed = _take_written_answer(notebook), _computed_answer(notebook)
    describes_study = written and not on_request(path)
    opening = _small_print(about if executed else NOT_RUN)
    if written or computed:
        note = _small_print(WRITTEN) if describes_study else ""
        opening = f'<div class="answer">\n\n{written or computed}\n\n{note}</div>\n\n{opening}'
    notebook.cells.insert(1, nbformat.v4.new_markdown_cell(opening))
    if describes_study:
        return written
    return f"{computed}\n\n{_small_print(COMPUTED)}" if computed and executed else ""


def _take_written_answer(notebook: Any) -> str:
    """Remove the Markdown cell that is tagged `answer`, if there is one, and return its text."""
    for cell in notebook.cells:
        if cell.cell_type == "markdown" and "answer" in cell.metadata.tags:
            notebook.cells.remove(cell)
            return cell.source
    return ""


def _computed_answer(notebook: Any) -> str:
    """Return, as HTML, the sentences that code cells tagged `answer` displayed."""
    cells = [cell for cell in notebook.cells if "answer" in cell.metadata.tags]
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}).get("text/html", "") for output in outputs]
    sentences = "".join(html for html in shown if not html.startswith("<img"))
    return _block(sentences) if sentences else ""


def _front_page(
    pages: Mapping[str, Any], answers: Mapping[str, str], docs: Sequence[str], about: str
) -> str:
    """Write the introduction, each notebook's question with its answer, and the contents."""
    findings, contents = [], []
    for subfolder, section in SECTIONS.items():
        names = [name for name in pages if Path(name).parent == Path(subfolder)]
        contents.append(_contents(section, names))
        for name in filter(answers.get, names):
            question = pages[name].cells[0].source.partition("\n")[0].lstrip("# ")
            findings += [f"### [{question}](<{name}>)", answers[name]]
    if findings:
        findings = ["## Questions and answers", ABOUT_ANSWERS, *findings]

    how_to = [name for name in docs if name.startswith(f"{DOCS}/howto-")]
    manual = [name for name in docs if name not in how_to and not name.endswith(".page.md")]
    contents += [_contents("How-to pages", how_to), _contents("Manual", [*manual, "files"])]
    return "\n\n".join([INTRODUCTION, _small_print(about), *findings, "## Contents", *contents])


def _block(html: str) -> str:
    """Wrap HTML so that Markdown leaves it alone, which a blank line would end."""
    line = " ".join(html.split()).replace("](", "]&#40;")  # or `write_linked` would see a link
    return f"<div>{line}</div>"


def _small_print(text: str) -> str:
    return _block(f'<p class="about">{escape(text)}</p>')


def _contents(caption: str, pages: Sequence[str]) -> str:
    return "\n".join(["```{toctree}", f":caption: {caption}", ":maxdepth: 1", *pages, "```"])


def _listing(figures: Path) -> str:
    """List the files for download. A table's Markdown is left out, as its chapter shows it."""
    links: dict[str, list[str]] = {}
    for path in sorted({*figures.glob("*.*")} - {*figures.glob("*.md")}):
        link = f'<a href="figures/{quote(path.name)}" download>{escape(path.suffix[1:])}</a>'
        links.setdefault(path.stem, []).append(link)
    items = (f"<li>{escape(name)}: {', '.join(kinds)}</li>" for name, kinds in links.items())
    return _block(f"<ul>{''.join(items)}</ul>")
