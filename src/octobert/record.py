"""Running the notebooks' experiments model by model, so that a lost `runs/` costs one model."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import nbformat
import pandas as pd
import torch
from filelock import Timeout

from octobert.errors import InputError
from octobert.pipeline.execution import execute
from octobert.pipeline.measuring import Experiment, Task, has_other_tests
from octobert.pipeline.notebooks import code_cells, find_notebooks, planned_tasks
from octobert.pipeline.outcomes import copy_outcome, origin_of, outcome_file
from octobert.pipeline.profiles import profile_file
from octobert.pipeline.runs import VariantRun, check_duration
from octobert.pipeline.study import Study
from octobert.pipeline.variants import check_variants, variant_settings
from octobert.storage import claim_folder, lock
from octobert.training.distributed import run_copies, stop_resumably

TaskId = tuple[str, str, int]  # experiment, model and seed


def plan(study: Study) -> dict[Task, Path]:
    """List every outcome that the notebooks measure, with the first notebook that does."""
    tasks: dict[TaskId, tuple[Task, Path]] = {}
    for notebook in find_notebooks():
        for task in planned_tasks(study, notebook):
            tasks.setdefault(task.id, (task, notebook))
    return dict(tasks.values())


def record(
    study: Study, folder: str | Path | None = None, only: Sequence[str] = ()
) -> list[TaskId]:
    """Measure each outcome that `folder` lacks, and put it there as it ends. Return those.

    `only` names models, experiments or both. Several processes may run this side by side: each
    passes over the models that another is working on.
    """
    target, planned = Path(folder or study.outcomes).expanduser().resolve(), plan(study)
    experiments, models = ({task.id[part] for task in planned} for part in (0, 1))
    if unknown := sorted({*only} - models - experiments):
        known = ", ".join(map(str, sorted(models) + sorted(experiments)))
        raise InputError(f"--only {unknown[0]}: no such model or experiment. They are {known}.")
    experiments, models = (names.intersection(only) or names for names in (experiments, models))
    check_variants(study.profile, "octobert", *study.profile.variants)
    check_duration(study.profile)
    claim_folder(study.out)
    if target != study.outcomes:
        _check_same_study(study, target, [*planned])

    jobs, done = defaultdict(list), []
    for task in sorted(planned, key=lambda task: task.id[2]):
        jobs[[task.model, *task.variants][-1], task.id[2]].append(task)  # these share weights
    for (name, seed), tasks in jobs.items():
        wanted = [task for task in tasks if task.id[0] in experiments and task.model in models]
        if not (wanted := tasks if name == "corpus" else wanted):
            continue  # holding its lock, however briefly, could make another process pass it over
        try:
            with lock(study.cache / "locks" / f"{name}.{seed}", timeout=0):
                if chosen := {task: planned[task] for task in _to_do(tasks, wanted, target)}:
                    done += _run_job(study, chosen, target, f"{name}.{seed}")
        except Timeout:
            print(f"Another process has {name}, seed {seed}", file=sys.stderr)
    return done


def _check_same_study(study: Study, folder: Path, tasks: list[Task]) -> None:
    origins = ((task, origin_of(outcome_file(folder, *task.id))) for task in tasks)
    other = [task.id for task, origin in origins if origin and not task.is_of_this_study(origin)]
    if other := other + [("tests", "corpus", 0)] * has_other_tests(study, folder):
        raise InputError(
            f"{outcome_file(folder, *other[0])}: is of a study with other settings or data. "
            "Give --to another folder."
        )


def _to_do(tasks: list[Task], wanted: list[Task], folder: Path) -> list[Task]:
    """Choose the wanted tasks that are not current, and the recorded ones of the same models.

    A model that is trained again may come out differently, and its tables must describe one model.
    """
    missing = [task for task in wanted if not task.is_current(folder)]
    trained = {name for task in missing if not task.experiment.own_runs for name in task.variants}
    again = [task for task in tasks if task.model in trained and not task.experiment.own_runs]
    return missing + [task for task in again if origin_of(outcome_file(folder, *task.id))]


def _run_job(study: Study, tasks: dict[Task, Path], folder: Path, name: str) -> list[TaskId]:
    """Execute those cells of the tasks' notebooks that define, train and measure."""
    before = {task.id: origin_of(outcome_file(folder, *task.id)) for task in tasks}
    trained = [(v, t.id[2]) for t in tasks if not t.experiment.own_runs for v in t.variants]
    parameters = ("profile", "data", "out", "folder", "tasks", "trained")
    sources = ["\n".join(f"{name} = None" for name in parameters)]
    sources += ["from octobert.record import Recorder\nstudy = Recorder(profile, data, out)"]
    sources += ["study.folder, study.tasks, study.trained = folder, tasks, trained"]
    for notebook in sorted({*tasks.values()}):
        sources += code_cells(notebook, "definitions", "experiment")
    job = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    job.cells[0].metadata["tags"] = ["parameters"]
    job.metadata.kernelspec = {"name": "python3", "language": "python", "display_name": "Python"}
    (path := study.cache / "jobs" / f"{name}.ipynb").parent.mkdir(exist_ok=True)
    nbformat.write(job, path)
    chosen = {"tasks": [*map(list, before)], "trained": [*map(list, trained)]}
    execute(path, path, study, folder=str(folder), **chosen)
    return [task for task, old in before.items() if origin_of(outcome_file(folder, *task)) != old]


class Recorder(Study):
    """The study that a job's cells get. It trains and measures only what the job has chosen."""

    folder: str
    tasks: list[list[Any]]
    trained: list[list[Any]]

    def each(self, *variants: str) -> Iterator[tuple[Self, str]]:
        runs = super().each(*variants)
        return ((study, name) for study, name in runs if [name, study.profile.seed] in self.trained)

    def train(self, variant: str = "octobert", *args: Any, **options: Any) -> VariantRun:
        """Take turns with other processes, as an experiment over all seeds needs their models."""
        family = variant_settings(self.profile, variant).parent or variant
        with lock(self.cache / "locks" / f"training-{family}-{self.profile.seed}"):
            return super().train(variant, *args, **options)

    def measure(self, experiment: Experiment, models: Sequence[str]) -> pd.DataFrame:
        folder = Path(self.folder)
        for name, model, seed in self.tasks:
            task = Task(self, experiment, model, seed)
            if name == experiment.name and model in models and not task.is_current(folder):
                print(f"{name} of {model}, seed {seed}", file=sys.stderr)
                task.measure()
                copy_outcome(*(outcome_file(place, *task.id) for place in (self.outcomes, folder)))
        return pd.DataFrame()


def record_side_by_side(study: Study, only: Sequence[str] = ()) -> None:
    """Run `record` in `runtime.jobs` fresh processes, if a CPU has the threads for two or more.

    What a job fails to measure is left to the notebook that needs it, which then reports the fault.
    """
    count = min(study.profile.runtime.jobs, torch.get_num_threads())
    if count == 1 or study.device.type != "cpu":
        return
    if all(task.is_current(study.outcomes) for task in plan(study)):
        return
    command = [sys.executable, "-m", "octobert", "record", f"--out={study.out}"]
    command += [f"--profile={profile_file(study.profile, study.cache)}"]
    command += [f"--only={name}" for name in only] + [f"--data={study.data}"] * bool(study.data)
    print(f"Training and testing the models in {count} processes", file=sys.stderr)
    if run_copies(command, count, workers=count, TQDM_DISABLE="1"):  # their bars would collide
        stop_resumably()
