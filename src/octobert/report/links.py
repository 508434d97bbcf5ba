"""Writing notebooks elsewhere, together with the docs and whatever else their links lead to."""

import posixpath
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat

from octobert.core.storage import PACKAGE, ROOT, read_text, write_text

LINK = re.compile(r"!?\[([^\]]*)\]\((?!https?:)([^)#\s]+)(?:#[^)\s]*)?\)")
DOCS = "docs"  # the one folder that is written beside the notebooks


def place_of(name: str) -> str:
    """Say where a file of the repository goes."""
    top, _, rest = name.partition("/")
    return {"notebooks": rest, DOCS: name}.get(top, f"{DOCS}/files/{name}")


def write_linked(notebooks: Mapping[str, Any], folder: Path) -> None:
    """Write notebooks by file name. A link to a folder or to what is not at hand becomes text."""
    waiting = {f"{DOCS}/{path.name}" for path in (ROOT / DOCS).glob("*.md")}
    written = {f"notebooks/{name}" for name in notebooks}

    def relinked(text: str, origin: str) -> str:
        def moved(link: re.Match[str]) -> str:
            name = posixpath.normpath(posixpath.join(posixpath.dirname(origin), link[2]))
            if name not in written and (name.endswith(".ipynb") or not _source(name).is_file()):
                return link[1]
            waiting.add(name)
            target = posixpath.relpath(place_of(name), posixpath.dirname(place_of(origin)) or ".")
            return link[0].replace(f"]({link[2]}", f"]({target}")

        return LINK.sub(moved, text)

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


def _source(name: str) -> Path:
    inside = name.removeprefix("src/octobert/")
    return ROOT / name if inside == name else PACKAGE / inside
