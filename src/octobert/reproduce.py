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

import torch

from octobert.analysis.authors import read_authors_words
from octobert.analysis.claims import add_effects, read_effects
from octobert.data.readers.ratings import read_ratings
from octobert.errors import InputError
from octobert.evaluation.outside import read_outside
from octobert.evaluation.released import check_released
from octobert.model.backbone import check_backbone
from octobert.model.loading import locate_model
from octobert.naming.referit import read_referit
from octobert.paths import INSTALLED, ROOT
from octobert.pipeline.execution import execute
from octobert.pipeline.notebook_cache import NotebookCache, always_runs, files_in
from octobert.pipeline.study import Study
from octobert.pipeline.variants import variant_names
from octobert.report.pages import write_report
from octobert.report.publishing import publish_results, shareable_results
from octobert.storage import atomic
from octobert.training.distributed import describe_device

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
    """Execute the notebooks into `study.out`, write the report, and list the results.

    A notebook that is up to date is skipped, unless `only` names it. The list leaves out
    `private/`, which shows a corpus's own content.
    """
    if publish and INSTALLED:
        raise InputError("--publish updates a checkout's files, and this is an installed package")
    notebooks = select_notebooks(only)
    study.check(["octobert", *study.profile.variants])
    check_backbone(study.profile.naming.backbone, study.profile.naming.crop)
    with study.exclusively():
        study = study.with_seed(min(study.profile.seeds, default=study.profile.seed))
        for seed in study.other_seeds:
            print(f"Seed {seed}", file=sys.stderr)
            _reproduce(other := study.with_seed(seed), notebooks, bool(only), False)
            if len(effects := read_effects(other.figures)):
                add_effects(effects, study.figures)
        return _reproduce(study, notebooks, bool(only), publish)


def _reproduce(study: Study, notebooks: list[Path], only: bool, publish: bool) -> list[Path]:
    executions = NotebookCache(study, _checked_inputs(study))
    record = _provenance(study)
    parameters = {
        "profile": str(study.profile_file()),
        "data": str(study.data) if study.data else None,
        "out": str(study.out),
    }
    executed = [study.results / "notebooks" / notebook.name for notebook in notebooks]
    executed[0].parent.mkdir(parents=True, exist_ok=True)
    for notebook, target in zip(notebooks, executed, strict=True):
        forced = only or always_runs(notebook) or not target.exists()
        if not forced and executions.is_current(notebook):
            print(f"{notebook.name} is up to date", file=sys.stderr)
        else:
            print(f"Running {notebook.name}", file=sys.stderr)
            executions.forget(notebook)
            before, started = files_in(study.figures), time.monotonic()
            execute(notebook, target, parameters)
            written = [path for path, _ in files_in(study.figures).items() - before.items()]
            executions.enter(notebook, sorted(written), time.monotonic() - started)
        if publish:  # each as it ends, since a later one may take hours or fail
            publish_results(study, shareable_results(study, executions.results(notebook)), [target])

    current = [notebook for notebook in select_notebooks(()) if executions.is_current(notebook)]
    record["notebook_seconds"] = {n.stem: executions.entries[n.stem]["seconds"] for n in current}
    runs = {variant: study.run(variant) for variant in variant_names(study.profile)}
    record["training_seconds"] = {
        variant: round(run.log()["seconds"].iloc[-1])
        for variant, run in runs.items()
        if run.finished
    }
    with atomic(study.figures / "run.json") as scratch:
        scratch.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    if publish:
        publish_results(study, [study.figures / "run.json"], [])
    about = f"Profile {study.profile.name}, seed {study.profile.seed}, on {study.source}."
    if study.other_seeds:
        about += f" Tables that count their seeds also pool seeds {study.other_seeds}."
    pages = [study.results / "notebooks" / notebook.name for notebook in current]
    write_report(
        [page for page in pages if page.exists()], study.figures, study.report.parent, about
    )
    results = {path for notebook in notebooks for path in executions.results(notebook)}
    return shareable_results(study, results | {study.figures / "run.json"})


def _checked_inputs(study: Study) -> list[Path]:
    """The files that the settings name. A bad one stops the run before any notebook starts."""
    profile, files = study.profile, []
    baselines, predictors = profile.baselines, profile.predictors
    if profile.checkpoint:
        files.append(locate_model(profile.checkpoint))
    if predictors.ratings:
        read_ratings(predictors.ratings)
        files.append(predictors.ratings)
    if predictors.authors:
        if study.data is None:
            raise InputError("predictors.authors needs the annotations: use a profile with --data")
        read_authors_words(predictors.authors)
        files.append(predictors.authors)
    if vectors := profile.naming.vectors:
        if not vectors.is_file():
            raise InputError(f"naming.vectors: {vectors}: no such file")
        files.append(vectors)
    if referit := profile.naming.referit:
        photographs = {referent.picture.path for referent in read_referit(referit)}
        files += sorted(path for path in [*photographs, *referit.glob("*.*")] if path)
    for path in baselines.outside:
        read_outside(path, study.gova.tests)
        files.append(path)
    for name, kind in ((baselines.producer, "vilt"), (baselines.localiser, "grounding-dino")):
        if name:
            check_released(name, kind)
    return files


def _provenance(study: Study) -> dict[str, Any]:
    describe = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=12"]
    tracked = (ROOT / ".git").exists()
    commit = subprocess.run(describe, capture_output=True, text=True).stdout if tracked else ""
    return {
        "format": 1,
        "commit": commit.strip() or None,
        "settings": study.profile.shareable(),
        "data": study.corpus.counts() | {"train captions": study.gova.fates},
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "revisions": study.revisions(),
        "hardware": {
            "device": describe_device(study.device),
            "gpus": torch.cuda.device_count(),
            "cores": os.cpu_count(),
        },
    }
