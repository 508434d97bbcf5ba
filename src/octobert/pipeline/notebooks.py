"""The notebooks as code: their definitions, and the experiments that they would run.

A cell tagged `definitions` imports or defines, and needs no study. One tagged `experiment` trains
or measures, and uses no result. `record` runs just those two kinds.
"""

import ast
import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from octobert.cache import cache_key
from octobert.code_hash import bare_source, run_source
from octobert.errors import InputError
from octobert.pipeline.measuring import SECTIONS, Experiment, Task, seeds_of, setting_values
from octobert.pipeline.study import Study
from octobert.storage import ROOT

FOLDER = ROOT / "notebooks"


def find_notebooks(names: Sequence[str] = ()) -> list[Path]:
    """Find the notebooks with some numbers, titles or file names, or else all of them."""
    known = {p: {p.stem, *p.stem.split("_", 1)} for p in sorted(FOLDER.glob("[0-9]*.ipynb"))}
    wanted = {Path(name).stem.lower() for name in names}
    if unknown := sorted(wanted.difference(*known.values())):
        stems = ", ".join(path.stem for path in known)
        raise InputError(f"{unknown[0]}: no such notebook. They are {stems}.")
    return [path for path in known if known[path] & wanted or not wanted]


def on_request(notebook: Path) -> bool:
    """Say whether it runs only when it is named, as it makes none of the study's results."""
    return "on_request" in json.loads(notebook.read_bytes())["metadata"].get("octobert", {})


def code_cells(notebook: Path, *tags: str) -> list[str]:
    """Return the source of the code cells with one of the tags, or of all."""
    cells = [c for c in json.loads(notebook.read_bytes())["cells"] if c["cell_type"] == "code"]
    chosen = (c for c in cells if not tags or {*tags} & {*c["metadata"].get("tags", [])})
    return ["".join(cell["source"]) for cell in chosen]


@cache
def load_notebook(number: str) -> SimpleNamespace:
    """Import a notebook's definitions, so that another can take the same measurement."""
    return SimpleNamespace(**_run_cells(find_notebooks([number])[0], "definitions"))


def _run_cells(notebook: Path, *tags: str, **names: Any) -> dict[str, Any]:
    names["__name__"] = notebook.stem
    for source in code_cells(notebook, *tags):
        run_source(source, notebook.name, names)
    return names


def planned_tasks(study: Study, notebook: Path) -> list[Task]:
    """List what a notebook measures, by running its cells on a study that only takes notes."""
    tasks: list[Task] = []

    def note(experiment: Experiment, models: Sequence[str]) -> pd.DataFrame:
        for model in models:
            seeds = seeds_of(study.profile, model, experiment.one_seed)
            tasks.extend(Task(study, experiment, model, seed) for seed in seeds)
        return pd.DataFrame()

    notes = SimpleNamespace(profile=study.profile, live=True, each=lambda *_: (), measure=note)
    _run_cells(notebook, "definitions", "experiment", study=notes)
    return tasks


def notebook_key(study: Study, number: str) -> str:
    """Return the key of a notebook's verdicts and tables. Seeds are no part of it, and add up."""
    (notebook,) = find_notebooks([number])
    source = re.sub(r"(?m)^\s*[%!].*", "", "\n".join(code_cells(notebook)))  # less IPython's magics
    read = sorted({*re.findall(r"profile\.(\w+)", source)} & {*SECTIONS.split()})
    study = study.changed({"seed": 0, "seeds": []})
    outcomes = [task.key for task in planned_tasks(study, notebook)] if study.live else []
    used = [value for name, value in vars(load_notebook(number)).items() if callable(value)]
    inputs = setting_values(study.profile, read, by_content=True), outcomes
    return cache_key(*inputs, code=[ast.unparse(bare_source(source)), *used])
