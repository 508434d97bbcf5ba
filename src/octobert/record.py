"""Computing a study's results model by model, so that losing `runs/` costs at most one model."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from filelock import Timeout

from octobert.core.errors import InputError, OctobertError
from octobert.core.storage import claim_folder, lock
from octobert.data.readers.profiles import profile_file
from octobert.experiments.plan import planned_measurements
from octobert.metrics.outcomes import copy_outcome, origin_of, outcome_file
from octobert.pipeline.execution import execute
from octobert.pipeline.experiment import PLANNED
from octobert.pipeline.measurement import Measurement, has_other_test_examples
from octobert.pipeline.notebooks import find_notebooks
from octobert.pipeline.study import Study
from octobert.pipeline.variant_run import check_duration
from octobert.pipeline.variants import check_variants
from octobert.training.distributed import run_copies, stop_resumably


def record(
    study: Study, folder: str | Path | None = None, only: Sequence[str] = ()
) -> list[tuple[str, str, int]]:
    """Train the study's models one at a time, and store all the results of each straight away.

    Several processes may run this side by side. Each skips the models that another is working on.

    Args:
        study: A study with data.
        folder: Where the results go. Those that it holds already are not computed again. The
            default is the study's own `outcomes` folder.
        only: Names of models, of experiments, or of both. The default is everything.

    Returns:
        The experiment, model and seed of each result that was added to the folder.
    """
    study = study.changed({"runtime.wait_for_others": True})
    target = Path(folder or study.outcomes).expanduser().resolve()
    planned = planned_measurements(study)
    wanted = _select(planned, only)
    check_variants(study.profile, "octobert", *study.profile.variants)
    check_duration(study.profile)
    claim_folder(study.out)
    if target != study.outcomes:
        _check_same_study(study, target, planned)

    done = []
    for (name, seed), job in _group_by_weights(planned).items():
        chosen = [measurement for measurement in job if measurement in wanted]
        if not chosen:
            continue  # holding its lock, however briefly, could make another process skip it
        try:
            with lock(study.cache / "locks" / f"{name}.{seed}", timeout=0):
                done += _run_job(job, chosen, target)
        except Timeout:
            print(f"Another process has {name}, seed {seed}", file=sys.stderr)
    return [measurement.id for measurement in done]


def _select(planned: list[Measurement], only: Sequence[str]) -> list[Measurement]:
    """Choose what `only` names. The list of test examples is always needed to read the rest."""
    experiments = {measurement.experiment.name for measurement in planned}
    models = {measurement.model for measurement in planned}
    if unknown := sorted({*only} - models - experiments):
        known = ", ".join(sorted(models) + sorted(experiments))
        raise InputError(f"--only {unknown[0]}: no such model or experiment. They are {known}.")
    experiments = experiments.intersection(only) or experiments
    models = models.intersection(only) or models
    return [
        measurement
        for measurement in planned
        if measurement.experiment.name == "tests"
        or (measurement.experiment.name in experiments and measurement.model in models)
    ]


def _group_by_weights(planned: list[Measurement]) -> dict[tuple[str, int], list[Measurement]]:
    """Group the measurements into jobs. A model that starts from another joins that one's job."""
    jobs = defaultdict(list)
    for measurement in sorted(planned, key=lambda measurement: measurement.seed):
        name = measurement.variants[-1] if measurement.variants else measurement.model
        jobs[name, measurement.seed].append(measurement)
    return jobs


def _check_same_study(study: Study, folder: Path, planned: list[Measurement]) -> None:
    foreign = []
    for measurement in planned:
        origin = origin_of(measurement.file_in(folder))
        if origin and not measurement.is_of_this_study(origin):
            foreign.append(measurement.file_in(folder))
    if has_other_test_examples(study, folder):
        foreign.append(outcome_file(folder, "tests", "corpus", 0))
    if foreign:
        raise InputError(
            f"{foreign[0]}: is of a study with other settings or data. Give --to another folder."
        )


def _run_job(job: list[Measurement], chosen: list[Measurement], folder: Path) -> list[Measurement]:
    """Take the chosen measurements that the folder lacks, and return all that were taken."""
    missing = [measurement for measurement in chosen if not measurement.is_stored_in(folder)]
    trained = set()
    for measurement in missing:
        measurement.train()
        if not measurement.experiment.own_runs:
            trained.update(measurement.variants)

    # A model that was trained again may have other weights, and all of its results must agree.
    for measurement in job:
        stored = origin_of(measurement.file_in(folder))
        retrained = measurement.model in trained and not measurement.experiment.own_runs
        outdated = stored and retrained and not measurement.is_stored_in(folder)
        if outdated and measurement not in missing:
            missing.append(measurement)

    by_notebook = defaultdict(list)
    for measurement in missing:
        notebook = PLANNED[measurement.experiment.name].notebook
        if notebook and not measurement.is_stored_in(measurement.study.outcomes):
            by_notebook[notebook].append(measurement)
        else:
            print(measurement, file=sys.stderr)
            measurement.take()
            _copy_results(measurement, folder)
    for notebook, measurements in by_notebook.items():
        _take_in_notebook(notebook, measurements)
        for measurement in measurements:
            _copy_results(measurement, folder)
    return missing


def _take_in_notebook(name: str, measurements: list[Measurement]) -> None:
    """Run the notebook that defines some experiments, as far as the last of these measurements."""
    print(*measurements, sep="\n", file=sys.stderr)
    (notebook,) = find_notebooks([name])
    first = measurements[0]
    study = first.study.changed({"runtime.measure_only": [each.id for each in measurements]})
    executed = study.cache / "jobs" / f"{first.model}.{first.seed}.{notebook.name}"
    execute(notebook, executed, study)


def _copy_results(measurement: Measurement, folder: Path) -> None:
    source = measurement.file_in(measurement.study.outcomes)
    origin = origin_of(source)
    if not origin or not measurement.is_of_this_study(origin):
        raise OctobertError(f"No notebook measured {measurement}. See params/experiments.yml.")
    copy_outcome(source, measurement.file_in(folder))


def is_fully_recorded(study: Study) -> bool:
    """Say whether the study's folder holds every planned result, so that nothing has to train."""
    return all(each.is_stored_in(study.outcomes) for each in planned_measurements(study))


def record_side_by_side(study: Study, only: Sequence[str] = ()) -> None:
    """Run `record` in `runtime.jobs` fresh processes, if a CPU has the threads for two or more.

    What a process fails to measure is left to the notebook that needs it, which reports the error.
    """
    count = min(study.profile.runtime.jobs, torch.get_num_threads())
    if count == 1 or study.device.type != "cpu" or is_fully_recorded(study):
        return
    command = [sys.executable, "-P", "-m", "octobert", "record", f"--out={study.out}"]
    command += [f"--profile={profile_file(study.profile, study.cache)}"]
    command += [f"--only={name}" for name in only]
    if study.data:
        command.append(f"--data={study.data}")
    print(f"Training and testing the models in {count} processes", file=sys.stderr)
    if run_copies(command, count, workers=count, TQDM_DISABLE="1"):  # their bars would collide
        stop_resumably()
