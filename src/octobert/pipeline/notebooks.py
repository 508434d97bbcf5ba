"""Finding the book's notebooks, and telling whether their stored tables and verdicts still hold."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from octobert.core.cache import CacheKey
from octobert.core.code_hash import package_code, source_hash
from octobert.core.errors import InputError
from octobert.core.plugins import plugin_code
from octobert.core.storage import ROOT, fingerprint
from octobert.pipeline.experiment import ALL_SETTINGS, PLANNED
from octobert.pipeline.measurement import MEASURING_CODE, setting_values
from octobert.pipeline.study import Study

FOLDER = ROOT / "notebooks"
PATTERNS = ("[0-9]*.ipynb", "extensions/[a-z]*.ipynb", "tutorials/[a-z]*.ipynb")
# Sections of a profile that most notebooks have nothing to do with.
SPECIALISED_SETTINGS = {"few_shot", "predictors", "naming", "fast_mapping"}


def find_notebooks(names: Sequence[str] = ()) -> list[Path]:
    """Find notebooks by number, title or file name. With no names, list them all."""
    paths = [path for pattern in PATTERNS for path in sorted(FOLDER.glob(pattern))]
    known = {path: {path.stem, short_name(path), path.stem.lstrip("0123456789_")} for path in paths}
    wanted = {Path(name).stem.lower() for name in names}
    if unknown := sorted(wanted.difference(*known.values())):
        stems = ", ".join(path.stem for path in paths)
        raise InputError(f"{unknown[0]}: no such notebook. They are {stems}.")
    return [path for path in paths if known[path] & wanted or not wanted]


def short_name(notebook: Path) -> str:
    """Return a chapter's number, or the name of any other notebook."""
    return re.sub(r"^(\d+)_.*", r"\1", notebook.stem)


def place_in_book(notebook: Path) -> str:
    """Return a notebook's path below `notebooks/`, for the original or for an executed copy."""
    in_subfolder = notebook.parent.name in ("extensions", "tutorials")
    return f"{notebook.parent.name}/{notebook.name}" if in_subfolder else notebook.name


def on_request(notebook: Path) -> bool:
    """Say whether a notebook runs only when named, as it makes none of the study's results."""
    return "on_request" in json.loads(notebook.read_bytes())["metadata"].get("octobert", {})


def code_cells(notebook: Path) -> list[str]:
    cells = json.loads(notebook.read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def defining_cell(experiment: str) -> str:
    """Return the source of the notebook cell that defines one of the study's experiments."""
    (notebook,) = find_notebooks([str(PLANNED[experiment].notebook)])
    for cell in code_cells(notebook):
        if f'@experiment("{experiment}"' in cell:
            return cell
    raise InputError(f"{notebook}: no cell defines the experiment {experiment!r}")


def notebook_key(study: Study, name: str) -> str:
    """Return the key of a notebook's tables and verdicts. The seed is no part of it."""
    (notebook,) = find_notebooks([name])
    cells = code_cells(notebook)
    mentioned = set(re.findall(r"\w+", " ".join(cells)))
    for entry in PLANNED.values():
        if entry.function in mentioned:
            mentioned |= set(re.findall(r"\w+", entry.reads))
    sections = {"world", "gova", "variants", *ALL_SETTINGS.split()}
    sections -= SPECIALISED_SETTINGS - mentioned

    inputs = {
        "the settings": setting_values(study.profile, sorted(sections), by_content=True),
        "the corpus": study.live and study.dataset.corpus_hash,
        "the option --reuse-old": study.profile.runtime.reuse_old,
    }
    code = package_code(*MEASURING_CODE, "report") | plugin_code(study.profile.plugins)
    code[notebook.name] = fingerprint([source_hash(cell) for cell in cells])
    return str(CacheKey(inputs, code))
