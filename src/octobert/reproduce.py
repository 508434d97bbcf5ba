"""Running the notebooks through papermill, and recording what ran."""

import json
import os
import platform
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import nbformat
import torch
from filelock import Timeout

from octobert.baselines.released import kind_of
from octobert.checkpoints.loading import locate_model
from octobert.core.devices import describe_device
from octobert.core.errors import InputError, NotRecorded, OctobertError
from octobert.core.hub import revision_of
from octobert.core.precision import name_of, training_precision
from octobert.core.settings import BLOBS
from octobert.core.storage import INSTALLED, claim_folder, current_commit, lock, write_text
from octobert.data.readers import norms
from octobert.data.readers.profiles import map_leaves, without_folder
from octobert.inputs.backbone import check_backbone
from octobert.metrics.answers import read_answers
from octobert.naming.referit import read_referit
from octobert.pipeline.execution import Kernel, execute
from octobert.pipeline.notebooks import find_notebooks, notebook_key, on_request, place_in_book
from octobert.pipeline.study import Study
from octobert.pipeline.variant_run import check_duration
from octobert.pipeline.variants import BUILT_IN, check_variants
from octobert.record import is_fully_recorded, record_side_by_side
from octobert.report.book import write_report
from octobert.report.publishing import publish_results

MAX_KERNELS = 4  # a kernel needs up to 2 GB of memory
PACKAGES = ("octobert", "torch", "transformers", "timm", "numpy", "scipy")
READERS = {
    **dict.fromkeys(["ratings", "mrc", "concreteness"], norms.read_ratings),
    "wordbank": norms.read_wordbank,
    "adult_ages": norms.read_adult_ages,
    "authors": norms.read_authors_words,
}


def reproduce(study: Study, only: Sequence[str] = (), publish: bool = False) -> list[Path]:
    """Run the notebooks on a study, and build the book in `study.out / "report"`.

    Args:
        study: The study. Its folder `out` receives the executed notebooks and all their results.
        only: The numbers or names of the notebooks to run. The default is all that make results.
        publish: Whether to copy the results into the checkout's tracked `figures` and `notebooks`.

    Returns:
        The tables and figures that were written. The list leaves out `private/`, whose figures show
        a corpus's own photographs and captions.
    """
    if publish and INSTALLED:
        raise InputError("--publish updates a checkout's files, and this is an installed package")
    notebooks = [path for path in find_notebooks(only) if only or not on_request(path)]
    study = study.changed({"seed": min(study.profile.seeds, default=study.profile.seed)})
    claim_folder(study.out)
    _check_inputs(study, trains=not (only or study.profile.checkpoint))
    with ExitStack() as held:
        try:
            held.enter_context(lock(study.out / ".lock", timeout=0))
        except Timeout:
            raise OctobertError(
                f"{study.out}: another `reproduce` is writing there. Wait, or give another --out."
            ) from None
        if study.live and not only:
            record_side_by_side(study)
        written = set[Path]()
        for results, executed in _run_all(study, notebooks, only):
            written.update(results)
            if publish:  # now, because a later notebook may fail
                publish_results(study, results, executed)
        _conclude(study)
        if publish:
            publish_results(study, [study.figures / "run.json"], [])
    return sorted(written | {study.figures / "run.json"})


def _run_all(
    study: Study, notebooks: Sequence[Path], only: Sequence[str]
) -> Iterator[tuple[list[Path], list[Path]]]:
    """Execute the notebooks, and yield what `_run` returns for each.

    A notebook that may have to train gets a fresh kernel, and runs in this thread so that a signal
    reaches it. If all results are stored already, a few kernels share the notebooks between them,
    though with data no more than `runtime.jobs`. The chapter on the claims runs last, because it
    judges all the others.
    """
    last = [path for path in notebooks if "claims" in path.stem]
    first = [path for path in notebooks if path not in last]
    count = min(torch.get_num_threads(), len(notebooks), MAX_KERNELS)
    if study.live:
        count = min(count, study.profile.runtime.jobs)
    if study.live and (count == 1 or only or not is_fully_recorded(study)):
        yield from (_run(study, notebook, only) for notebook in first + last)
        return

    idle: SimpleQueue[Kernel] = SimpleQueue()

    def run(notebook: Path) -> tuple[list[Path], list[Path]]:
        kernel = idle.get()
        try:
            return _run(study, notebook, only, kernel)
        finally:
            idle.put(kernel)

    with ExitStack() as kernels:
        for _ in range(count):
            idle.put(kernels.enter_context(Kernel(threads=torch.get_num_threads() // count)))
        with ThreadPoolExecutor(count) as pool:
            yield from pool.map(run, first)
        yield from map(run, last)


def _run(
    study: Study, notebook: Path, only: Sequence[str], kernel: Kernel | None = None
) -> tuple[list[Path], list[Path]]:
    """Execute one notebook.

    Returns:
        The tables and figures that were written while it ran, and a list that holds its executed
        copy if it ran to its end.
    """

    def results() -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in study.figures.glob("[!.]*.*")}

    print(f"Running {notebook.name}", file=sys.stderr)
    before, ended = results(), [study.out / "notebooks" / place_in_book(notebook)]
    try:
        execute(notebook, ended[0], study, kernel)
        executed = nbformat.read(ended[0], 4)
        executed.metadata["key"] = _page_key(study, notebook)
        nbformat.write(executed, ended[0])
    except NotRecorded as error:
        if only:
            raise
        print(f"Skipped the rest of {notebook.name}. {error}", file=sys.stderr)
        ended = []
    return sorted(path for path, _ in results() - before), ended


def _page_key(study: Study, notebook: Path) -> str:
    return f"{notebook_key(study, notebook.stem)} {study.profile.seeds or study.profile.seed}"


def _conclude(study: Study) -> None:
    """Write `run.json` and the report, of every executed notebook whose key still holds."""
    seconds = {}
    for notebook in find_notebooks():
        if (page := study.out / "notebooks" / place_in_book(notebook)).exists():
            metadata = nbformat.read(page, 4).metadata
            if metadata.get("key") == _page_key(study, notebook):
                seconds[page] = round(metadata.papermill.duration)
    record = _provenance(study) | {"notebook_seconds": {p.stem: s for p, s in seconds.items()}}
    runs = [study.run(name) for name in BUILT_IN | study.profile.variants if study.live]
    trained = {run.variant: run.log()["seconds"].iloc[-1] for run in runs if run.finished}
    record["training_seconds"] = {variant: round(took) for variant, took in trained.items()}
    write_text(study.figures / "run.json", json.dumps(record, indent=1) + "\n")
    about = f"These results are of the profile {study.profile.name}, on {study.source}."
    about += "" if study.live else " They come from precomputed results, with no training."
    write_report([*seconds], study.figures, study.out / "report", about)


def _check_inputs(study: Study, trains: bool) -> None:
    """Open each file and model that the settings name, so that a bad one stops no notebook."""
    profile, baselines, naming = study.profile, study.profile.baselines, study.profile.naming
    if profile.checkpoint:
        locate_model(profile.checkpoint)
    for setting, read in READERS.items():
        if path := getattr(profile.predictors, setting):
            read(path)
    if profile.predictors.authors and profile.world:
        raise InputError("predictors.authors needs the annotations: use a profile with --data")
    if not study.live:
        print("No --data: this reads precomputed results, and trains nothing.", file=sys.stderr)
        return
    check_variants(profile, "octobert", *profile.variants)
    check_backbone(naming.backbone, naming.crop)
    if trains:
        check_duration(profile)
    if naming.vectors and not naming.vectors.is_file():
        raise InputError(f"naming.vectors: {naming.vectors}: no such file")
    if naming.referit:
        read_referit(naming.referit)
    for name in baselines.producers:
        kind_of(name, "producer")
    if baselines.localiser:
        kind_of(baselines.localiser, "localiser")
    tests = study.gova.tests
    for path in baselines.outside:
        read_answers(path, tests, every_split=False)


def _provenance(study: Study) -> dict[str, Any]:
    profile, baselines = study.profile, study.profile.baselines
    encoders = profile.model.backbone, profile.model.text, profile.naming.backbone
    names = {part.name for part in (*encoders, baselines.language_model, baselines.detector)} - {
        BLOBS
    }
    names |= {name for name in (*baselines.producers, baselines.localiser) if name}
    data = study.live and study.dataset.corpus.counts() | {"train captions": study.gova.fates}
    hardware = {"device": describe_device(study.device), "gpus": torch.cuda.device_count()}
    precision = training_precision(profile.training.precision, study.device)
    return {
        "format": 1,
        "commit": current_commit(),
        "recorded": not study.live,
        "settings": map_leaves(profile.model_dump(), without_folder),
        "data": data or None,
        "precision": name_of(precision) if study.live else None,
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "revisions": {without_folder(name): revision_of(name) for name in sorted(names)},
        "hardware": hardware | {"cores": os.cpu_count()},
    }
