"""Running the notebooks through papermill, and recording what ran."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import papermill
import torch
from nbclient.exceptions import DeadKernelError

from octobert.config import ROOT
from octobert.errors import InputError, OctobertError
from octobert.model.loading import locate_model
from octobert.report.publishing import publish_results
from octobert.storage import atomic
from octobert.study import Study
from octobert.training.team import describe_device

PACKAGES = ("octobert", "torch", "transformers", "timm", "numpy", "scipy")


def select_notebooks(only: Sequence[str]) -> list[Path]:
    """All notebooks in order, or those named by number, title or file name."""
    names = {
        path: {path.stem, *path.stem.split("_", 1)}
        for path in sorted((ROOT / "notebooks").glob("[0-9]*.ipynb"))
    }
    wanted = {Path(name).stem.lower() for name in only}
    if unknown := sorted(wanted.difference(*names.values())):
        known = ", ".join(path.stem for path in names)
        raise InputError(f"--only {unknown[0]}: no such notebook. They are {known}.")
    return [path for path in names if not wanted or names[path] & wanted]


def reproduce(study: Study, only: Sequence[str] = (), publish: bool = False) -> list[Path]:
    """Execute the notebooks into `study.out`, and list the tables and figures they wrote."""
    notebooks = select_notebooks(only)
    # Bad input stops the run here, before any notebook starts.
    if study.profile.checkpoint:
        locate_model(study.profile.checkpoint)
    record = _provenance(study)
    earlier = shareable_results(study)

    parameters = {
        "profile": str(study.profile_file()),
        "data": str(study.data) if study.data else None,
        "out": str(study.out),
    }
    executed = [study.out / "notebooks" / notebook.name for notebook in notebooks]
    executed[0].parent.mkdir(exist_ok=True)
    for notebook, target in zip(notebooks, executed, strict=True):
        print(f"Running {notebook.name}", file=sys.stderr)
        started = time.monotonic()
        _execute(notebook, target, parameters)
        record["notebook_seconds"][notebook.stem] = round(time.monotonic() - started)
    if not study.profile.checkpoint and (run := study.run()).finished:
        record["training_seconds"] = round(run.log()["seconds"].iloc[-1])
    with atomic(study.figures / "run.json") as scratch:
        scratch.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    written = sorted(path for path, _ in shareable_results(study) - earlier)
    if publish:
        publish_results(study, written, executed)
    return written


def shareable_results(study: Study) -> set[tuple[Path, int]]:
    """The files that may be shared, with their times. `private/` shows a corpus's own content."""
    return {(path, path.stat().st_mtime_ns) for path in study.figures.glob("[!.]*.*")}


def _execute(notebook: Path, target: Path, parameters: dict[str, Any]) -> None:
    # papermill passes both paths through str.format.
    paths = (str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, target))
    try:
        papermill.execute_notebook(*paths, parameters, progress_bar=False, stderr_file=sys.stderr)
    except papermill.PapermillExecutionError as error:
        raise OctobertError(
            f"{error.ename}: {error.evalue}\nThe full trace is in {target}"
        ) from error
    except DeadKernelError as error:
        raise OctobertError(
            f"{notebook.name} was stopped or ran out of memory. The same command resumes."
        ) from error


def _provenance(study: Study) -> dict[str, Any]:
    describe = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=12"]
    tracked = (ROOT / ".git").exists()
    commit = subprocess.run(describe, capture_output=True, text=True).stdout if tracked else ""
    return {
        "format": 1,
        "commit": commit.strip() or None,
        "settings": study.profile.model_dump(),
        "data": study.corpus.counts() | {"train captions": study.gova.fates},
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "hardware": {
            "device": describe_device(study.device),
            "gpus": torch.cuda.device_count(),
            "cores": os.cpu_count(),
        },
        "notebook_seconds": {},
    }
