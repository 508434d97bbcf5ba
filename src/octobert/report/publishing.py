"""Copying a run's results into the tracked `figures/` and `notebooks/`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat

from octobert.config import ROOT
from octobert.study import Study


def publish_results(study: Study, executed: Sequence[Path], root: Path = ROOT) -> None:
    """Publish tables and figures, except `private/`, and for `demo` the executed notebooks."""
    target = root / "figures" / study.profile.name
    shutil.copytree(
        study.figures, target, ignore=shutil.ignore_patterns("private", ".*"), dirs_exist_ok=True
    )
    if study.profile.name == "demo" and study.data is None:
        for path in executed:
            nbformat.write(for_readers(nbformat.read(path, 4)), root / "notebooks" / path.name)


def for_readers(notebook: Any) -> Any:
    """Drop progress bars, timings and papermill's injected cell, which would override CI's."""
    notebook.metadata.pop("papermill", None)
    notebook.cells = [c for c in notebook.cells if "injected-parameters" not in c.metadata["tags"]]
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata["tags"] else {}
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, cell in enumerate(code, start=1):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for counted in (cell, *cell.outputs):
            if "execution_count" in counted:
                counted.execution_count = count
    return notebook
