"""Writing notebooks elsewhere, together with the docs and whatever else their links lead to."""

import posixpath
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from octobert.core.storage import PACKAGE, ROOT, read_text, write_text

# Code is matched too, so that `models[name](image)` is passed over and not taken for a link.
CODE_OR_LINK = re.compile(
    r"(?P<ticks>`+)(?s:.+?)(?P=ticks)"
    r"|(?P<image>!)?\[(?P<text>[^\]]*)\]\((?!https?:)(?P<target>[^)#\s]+)(?P<anchor>#[^)\s]*)?\)"
)
DOCS = "docs"  # the one folder that is written beside the notebooks
PAGES = (".md", ".ipynb")
IMAGES = (".png", ".jpg", ".svg")
LANGUAGES = {".yml": "yaml", ".py": "python", ".json": "json", ".jsonl": "json"}


def place_of(name: str) -> str:
    """Say where a file of the repository goes."""
    top, _, rest = name.partition("/")
    return {"notebooks": rest, DOCS: name}.get(top, f"{DOCS}/files/{name}")


def write_linked(notebooks: Mapping[str, Any], folder: Path, for_book: bool = False) -> None:
    """Write notebooks by file name. A link to a folder or to what is not at hand becomes text.

    With `for_book`, a link to an image, a table, settings or code leads to a page that shows the
    file, since a browser would open the raw file with no way back to the book.
    """
    waiting = {f"{DOCS}/{path.name}" for path in (ROOT / DOCS).glob("*.md")}
    written = {f"notebooks/{name}" for name in notebooks}

    def relinked(text: str, origin: str) -> str:
        def moved(link: re.Match[str]) -> str:
            if link["ticks"]:
                return link[0]
            name = posixpath.normpath(posixpath.join(posixpath.dirname(origin), link["target"]))
            if name not in written and (name.endswith(".ipynb") or not _source(name).is_file()):
                return link["text"]
            waiting.add(name)
            place = place_of(name)
            if for_book and not link["image"] and not name.endswith(PAGES):
                place += ".page.md"
                write_text(folder / place, _page_showing(name))
            target = posixpath.relpath(place, posixpath.dirname(place_of(origin)) or ".")
            return f"{link['image'] or ''}[{link['text']}]({target}{link['anchor'] or ''})"

        return CODE_OR_LINK.sub(moved, text)

    for name, notebook in notebooks.items():
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = relinked(cell.source, f"notebooks/{name}")
        write_text(folder / name, nbformat.writes(notebook))
    while waiting - written:
        written.add(name := min(waiting - written))
        (target := folder / place_of(name)).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".md"):
            text = relinked(read_text(_source(name)), name)
            write_text(target, text if text.startswith("#") else f"# {name}\n\n{text}")
        else:
            shutil.copyfile(_source(name), target)


def _page_showing(name: str) -> str:
    """Return a page of MyST Markdown that lies beside a file, shows it, and offers it to save."""
    file = Path(name)
    page = f"# `{name}`\n\n{{download}}`Download this file <{file.name}>`\n\n"
    if file.suffix in IMAGES:
        page += f"![The figure {file.stem.replace('_', ' ')}]({file.name})\n"
    elif file.suffix == ".csv":
        cells = pd.read_csv(_source(name), dtype=str, keep_default_na=False)
        page += " ".join(cells.to_html(index=False, border=0).split())
    elif file.suffix in LANGUAGES:
        page += f"```{{literalinclude}} {file.name}\n:language: {LANGUAGES[file.suffix]}\n```\n"
    return page


def _source(name: str) -> Path:
    inside = name.removeprefix("src/octobert/")
    return ROOT / name if inside == name else PACKAGE / inside
