"""Running the notebooks through papermill, and recording what ran."""

import json
import os
import platform
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from octobert.baselines.released import check_released
from octobert.data.readers.norms import (
    read_adult_ages,
    read_authors_words,
    read_ratings,
    read_wordbank,
)
from octobert.errors import InputError, NotRecorded
from octobert.metrics.answers import read_external
from octobert.model.backbone import check_backbone
from octobert.models import locate_model
from octobert.naming.referit import read_referit
from octobert.pipeline.claims import scorecard
from octobert.pipeline.execution import execute
from octobert.pipeline.notebook_cache import NotebookCache, files_in, marked
from octobert.pipeline.study import Study
from octobert.pipeline.variants import variant_names
from octobert.record import record_side_by_side
from octobert.report.pages import write_report
from octobert.report.publishing import publish_results, shareable_results
from octobert.report.scorecards import own_effects
from octobert.storage import INSTALLED, ROOT, atomic, current_commit
from octobert.training.distributed import describe_device

PACKAGES = ("octobert", "torch", "transformers", "timm", "numpy", "scipy")


def select_notebooks(only: Sequence[str]) -> list[Path]:
    """Those named by number, title or file name, or else all that make a table or a figure."""
    names = {
        path: {path.stem, *path.stem.split("_", 1)}
        for path in sorted((ROOT / "notebooks").glob("[0-9]*.ipynb"))
    }
    wanted = {Path(name).stem.lower() for name in only}
    if unknown := sorted(wanted.difference(*names.values())):
        known = ", ".join(path.stem for path in names)
        raise InputError(f"--only {unknown[0]}: no such notebook. They are {known}.")
    if wanted:
        return [path for path in names if names[path] & wanted]
    return [path for path in names if not marked(path, "on_request")]


def reproduce(study: Study, only: Sequence[str] = (), publish: bool = False) -> list[Path]:
    """Execute the notebooks into `study.out`, write the report, and list the results.

    A notebook that is up to date is skipped, unless `only` names it. The list leaves out
    `private/`, which shows a corpus's own content.
    """
    if publish and INSTALLED:
        raise InputError("--publish updates a checkout's files, and this is an installed package")
    notebooks = select_notebooks(only)
    if study.live:
        study.check(["octobert", *study.profile.variants])
        check_backbone(study.profile.naming.backbone, study.profile.naming.crop)
        if not (only or study.profile.checkpoint):
            study.check_duration()
    else:
        print("No --data: this reads the recorded outcomes, and trains nothing.", file=sys.stderr)
    with study.exclusively():
        study = study.with_seed(min(study.profile.seeds, default=study.profile.seed))
        executions = NotebookCache(study, _checked_inputs(study))
        record = _provenance(study)
        if study.live and not only and not all(map(executions.is_current, notebooks)):
            record_side_by_side(study)
        for notebook in notebooks:
            before = files_in(study.figures)
            try:
                _execute(study, notebook, executions, before, bool(only))
                results, ended = executions.results(notebook), [_executed(study, notebook)]
            except NotRecorded as error:
                if only:
                    raise
                print(f"Skipped the rest of {notebook.name}. {error}", file=sys.stderr)
                results, ended = _written_since(study, before), []
            if publish:  # each as it ends, since a later one may take hours or fail
                publish_results(study, shareable_results(study, results), ended)
        _conclude(study, executions, record)
        if publish:
            publish_results(study, [study.figures / "run.json"], [])
    written = {path for notebook in notebooks for path in executions.results(notebook)}
    return shareable_results(study, written | {study.figures / "run.json"})


def _executed(study: Study, notebook: Path) -> Path:
    return study.results / "notebooks" / notebook.name


def _execute(
    study: Study, notebook: Path, executions: NotebookCache, before: dict[Path, int], forced: bool
) -> None:
    target = _executed(study, notebook)
    forced = forced or marked(notebook, "always_run") or not target.exists()
    if not forced and executions.is_current(notebook):
        print(f"{notebook.name} is up to date", file=sys.stderr)
        return
    print(f"Running {notebook.name}", file=sys.stderr)
    parameters = {
        "profile": str(study.profile_file()),
        "data": str(study.data) if study.data else None,
        "out": str(study.out),
    }
    executions.forget(notebook)
    target.parent.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    execute(notebook, target, parameters)
    executions.enter(notebook, _written_since(study, before), time.monotonic() - started)


def _written_since(study: Study, before: dict[Path, int]) -> list[Path]:
    return sorted(path for path, _ in files_in(study.figures).items() - before.items())


def _conclude(study: Study, executions: NotebookCache, record: dict[str, Any]) -> None:
    """Write `run.json` and the report, of every notebook that is up to date."""
    every = sorted((ROOT / "notebooks").glob("[0-9]*.ipynb"))
    current = [notebook for notebook in every if executions.is_current(notebook)]
    record["notebook_seconds"] = {n.stem: executions.entries[n.stem]["seconds"] for n in current}
    runs = {name: study.run(name) for name in variant_names(study.profile) if study.live}
    record["training_seconds"] = {
        variant: round(run.log()["seconds"].iloc[-1])
        for variant, run in runs.items()
        if run.finished
    }
    with atomic(study.figures / "run.json") as scratch:
        scratch.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    about = f"This report is of the profile {study.profile.name}, on {study.source}."
    about += "" if study.live else " It was computed from recorded outcomes, with no training."
    pages = [_executed(study, notebook) for notebook in current]
    verdicts = scorecard(own_effects(study))
    write_report(
        [page for page in pages if page.exists()],
        study.figures,
        study.report.parent,
        about,
        verdicts,
    )


def _checked_inputs(study: Study) -> list[Path]:
    """The files that the settings name. A bad one stops the run before any notebook starts."""
    profile, files = study.profile, []
    baselines, predictors = profile.baselines, profile.predictors
    if profile.checkpoint:
        files.append(locate_model(profile.checkpoint))
    for path, reader in [
        *(
            (own, read_ratings)
            for own in (predictors.ratings, predictors.mrc, predictors.concreteness)
        ),
        (predictors.wordbank, read_wordbank),
        (predictors.adult_ages, read_adult_ages),
        (predictors.authors, read_authors_words),
    ]:
        if path:
            reader(path)
            files.append(path)
    if predictors.authors and profile.world:
        raise InputError("predictors.authors needs the annotations: use a profile with --data")
    if not study.live:
        files.append(study.outcomes)
    if vectors := profile.naming.vectors:
        if not vectors.is_file():
            raise InputError(f"naming.vectors: {vectors}: no such file")
        files.append(vectors)
    if referit := profile.naming.referit:
        photographs = {referent.picture.path for referent in read_referit(referit)}
        files += sorted(path for path in [*photographs, *referit.glob("*.*")] if path)
    for path in baselines.outside:
        read_external(path, study.gova.tests)
        files.append(path)
    for name, kind in ((baselines.producer, "vilt"), (baselines.localiser, "grounding-dino")):
        if name:
            check_released(name, kind)
    return files


def _provenance(study: Study) -> dict[str, Any]:
    return {
        "format": 1,
        "commit": current_commit(),
        "recorded": not study.live,
        "settings": study.profile.shareable(),
        "data": study.corpus.counts() | {"train captions": study.gova.fates}
        if study.live
        else None,
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "revisions": study.revisions(),
        "hardware": {
            "device": describe_device(study.device),
            "gpus": torch.cuda.device_count(),
            "cores": os.cpu_count(),
        },
    }
