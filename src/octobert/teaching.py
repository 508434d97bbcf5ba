"""Copies of the notebooks for a class."""

import re
from pathlib import Path
from typing import Any

import nbformat

from octobert.errors import InputError
from octobert.storage import ROOT


def copy_notebooks(folder: str | Path, solutions: bool = False) -> list[Path]:
    """Copy every notebook into a folder, or none if one of their names is taken there."""
    sources = sorted((ROOT / "notebooks").glob("[0-9]*.ipynb"))
    targets = [Path(folder).expanduser() / source.name for source in sources]
    if taken := [path for path in targets if path.exists() or path.is_symlink()]:
        raise InputError(
            f"{taken[0]}: is there already, so nothing was copied. Give another folder."
        )
    try:
        targets[0].parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror})") from error
    for source, target in zip(sources, targets, strict=True):
        notebook = nbformat.read(source, 4)
        with target.open("x", encoding="utf-8") as file:
            nbformat.write(_solved(notebook) if solutions else notebook, file)
    return targets


def _solved(notebook: Any) -> Any:
    """Each exercise's cell holds the code of its folded solution."""
    exercises, solutions = (
        [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]
        for tag in ("exercise", "solution")
    )
    for exercise, solution in zip(exercises, solutions, strict=True):
        (code,) = re.findall(r"(?s)```python\n(.*?)```", solution.source)
        exercise.source = f"{code}assert answer is not None"
    return notebook
