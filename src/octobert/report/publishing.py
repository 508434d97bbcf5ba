"""Copying a run's results into the tracked `figures/` and `notebooks/`."""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import nbformat

from octobert.pipeline.claims import EFFECTS, add_effects, read_effects
from octobert.pipeline.notebook_cache import marked
from octobert.pipeline.study import Study
from octobert.storage import ROOT, atomic, read_text

SAME_STUDY = ("world", "gova", "model", "training")
BY_STAGE = ("notebook_seconds", "notebook_commits", "notebook_devices", "training_seconds")


def shareable_results(study: Study, results: Iterable[Path]) -> list[Path]:
    """Those outside `private/`, which shows a real corpus's photographs and captions."""
    return sorted(path for path in results if path.parent == study.figures)


def publish_results(
    study: Study, results: Sequence[Path], executed: Sequence[Path], root: Path = ROOT
) -> None:
    """Publish tables, figures, and the executed notebooks of `demo` or of the recorded study.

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
        elif path.name != EFFECTS:
            shutil.copy(path, target)
    demo = study.profile.name == "demo" and not (study.data or study.profile.naming.referit)
    for path in executed if demo or not study.live else ():
        if marked(path, "recorded") != demo:
            nbformat.write(for_readers(nbformat.read(path, 4)), root / "notebooks" / path.name)


def _add_record(source: Path, target: Path) -> None:
    record = json.loads(read_text(source))
    earlier = json.loads(read_text(target)) if target.exists() else {"settings": {}}
    executed = record["notebook_seconds"]
    record["notebook_commits"] = dict.fromkeys(executed, record["commit"])
    record["notebook_devices"] = dict.fromkeys(executed, record["hardware"]["device"])
    if _study_of(earlier) == _study_of(record):
        for name in BY_STAGE:
            record[name] = dict(sorted((earlier.get(name, {}) | record[name]).items()))
    with atomic(target) as scratch:
        scratch.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def _study_of(record: dict[str, Any]) -> dict[str, Any]:
    """The settings that decide the trained model. Which snapshots are kept does not."""
    settings = {name: record["settings"].get(name) for name in SAME_STUDY}
    return settings | {"training": (settings["training"] or {}) | {"snapshots": None}}


def for_readers(notebook: Any) -> Any:
    """Drop progress bars, timings and papermill's injected cell, which would override CI's."""
    notebook.metadata.pop("papermill", None)
    notebook.metadata.pop("widgets", None)  # a widget needs a running kernel
    notebook.cells = [c for c in notebook.cells if "injected-parameters" not in c.metadata["tags"]]
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata["tags"] else {}
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, cell in enumerate(code, start=1):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None):
                output.data["text/plain"] = "Run this cell in JupyterLab to use the widget."
        for counted in (cell, *cell.outputs):
            if "execution_count" in counted:
                counted.execution_count = count
    return notebook
