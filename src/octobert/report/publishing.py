"""Copying a run's results into the checkout, and the notebooks out of it for a class."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat

from octobert.core.errors import InputError
from octobert.core.storage import ROOT, read_text, write_text
from octobert.pipeline.claims import EFFECTS, add_effects, read_effects
from octobert.pipeline.notebooks import find_notebooks, on_request, place_in_book
from octobert.pipeline.study import Study
from octobert.report.links import DOCS, write_linked

UNTRACKED_FORMATS = (".pdf", ".tex")
SAME_STUDY = ("world", "gova", "model", "training")
BY_STAGE = ("notebook_seconds", "notebook_commits", "notebook_devices", "training_seconds")


def publish_results(
    study: Study, results: Sequence[Path], executed: Sequence[Path], root: Path = ROOT
) -> None:
    """Publish tables, figures, and the executed notebooks if this is their default study.

    Effects and running times join those that earlier stages published. A seed other than 0 adds
    only its effects.
    """
    target = root / "figures" / study.profile.name
    target.mkdir(parents=True, exist_ok=True)
    if study.figures / EFFECTS in results:
        add_effects(read_effects(study.figures), target)
    if study.profile.seed != 0:
        return
    for path in results:
        if path.name == "run.json":
            _add_record(path, target / path.name)
        elif path.name != EFFECTS and path.suffix not in UNTRACKED_FORMATS:
            shutil.copy(path, target)
    demo = study.profile.name == "demo" and not (study.data or study.profile.naming.referit)
    for path in executed if demo or not study.live else ():
        if on_request(path) == demo:
            cleaned = nbformat.writes(for_readers(nbformat.read(path, 4)))
            write_text(root / "notebooks" / place_in_book(path), f"{cleaned}\n")


def _add_record(source: Path, target: Path) -> None:
    record = json.loads(read_text(source))
    earlier = json.loads(read_text(target)) if target.exists() else {"settings": {}}
    executed = record["notebook_seconds"]
    record["notebook_commits"] = dict.fromkeys(executed, record["commit"])
    record["notebook_devices"] = dict.fromkeys(executed, record["hardware"]["device"])
    if _study_of(earlier) == _study_of(record):
        for name in BY_STAGE:
            record[name] = dict(sorted((earlier.get(name, {}) | record[name]).items()))
    write_text(target, json.dumps(record, indent=1) + "\n")


def _study_of(record: dict[str, Any]) -> dict[str, Any]:
    """Pick the settings that decide the trained model. Which snapshots are kept does not."""
    settings = {name: record["settings"].get(name) for name in SAME_STUDY}
    return settings | {"training": (settings["training"] or {}) | {"snapshots": None}}


def for_readers(notebook: Any) -> Any:
    """Drop progress bars, timings and papermill's injected cell, which would override CI's."""
    for name in ("papermill", "widgets", "key"):  # a widget needs a running kernel
        notebook.metadata.pop(name, None)
    for cell in notebook.cells:
        tags = cell.metadata.get("tags")
        cell.metadata = {"tags": tags} if tags else {}
        if "hide-input" in (tags or ()):  # the book reads the tag, and JupyterLab reads this
            cell.metadata["jupyter"] = {"source_hidden": True}
    injected = {"tags": ["injected-parameters"]}
    notebook.cells = [cell for cell in notebook.cells if cell.metadata != injected]
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, cell in enumerate(code, start=1):
        cell.outputs = [output for output in cell.outputs if not _is_progress(output)]
        for output in cell.outputs:
            if output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None):
                output.data["text/plain"] = "Run this cell in JupyterLab to use the widget."
        for counted in (cell, *cell.outputs):
            if "execution_count" in counted:
                counted.execution_count = count
    return notebook


def _is_progress(output: Any) -> bool:
    return output.get("name") == "stderr" and not output.text.startswith("Warning: ")


def copy_notebooks(folder: str | Path, solutions: bool = False) -> list[Path]:
    """Copy every notebook and the docs into a folder, or none if one of their names is taken."""
    sources, folder = find_notebooks(), Path(folder).expanduser()
    targets = [folder / place_in_book(source) for source in sources]
    if taken := [path for path in [*targets, folder / DOCS] if path.exists() or path.is_symlink()]:
        raise InputError(
            f"{taken[0]}: is there already, so nothing was copied. Give another folder."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror})") from error
    read = {place_in_book(source): nbformat.read(source, 4) for source in sources}
    write_linked({name: _solved(n) if solutions else n for name, n in read.items()}, folder)
    return targets


def _solved(notebook: Any) -> Any:
    """Fill each exercise's cell with the code of its solution, which must then pass its check."""
    exercises, solutions = (
        [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]
        for tag in ("exercise", "solution")
    )
    for exercise, solution in zip(exercises, solutions, strict=True):
        (code,) = re.findall(r"(?s)```python\n(.*?)```", solution.source)
        exercise.source = code
    for cell in notebook.cells:
        cell.source = re.sub(r'^(check\(.*"[\w.]+")\)$', r"\1, strict=True)", cell.source)
    return notebook
