"""Running a whole study, model by model, so that a lost `runs/` costs only the model in hand."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from octobert.errors import InputError
from octobert.experiments.plan import Task, measure, plan
from octobert.pipeline.outcomes import copy_outcome, origin_of, outcome_file
from octobert.pipeline.study import Study
from octobert.pipeline.variants import parent_of
from octobert.storage import fingerprint
from octobert.training.distributed import run_copies, stop_resumably


def record(study: Study, folder: str | Path | None = None, only: Sequence[str] = ()) -> list[Task]:
    """Measure each outcome that `folder` lacks, and put it there as it ends. Returns those.

    `only` names models, experiments or both. Several processes may run this side by side: each
    passes over the models that another is working on.
    """
    folder, groups, done = Path(folder or study.outcomes), plan(study.profile), []
    experiments, models = ({task[part] for own in groups for task in own} for part in (0, 1))
    if unknown := sorted(set(only) - models - experiments):
        known = ", ".join(map(str, sorted(models) + sorted(experiments)))
        raise InputError(f"--only {unknown[0]}: no such model or experiment. They are {known}.")
    experiments, models = (own.intersection(only) or own for own in (experiments, models))
    study.check(["octobert", *study.profile.variants])
    study.check_duration()
    (locks := study.cache / "locks").mkdir(parents=True, exist_ok=True)
    for group in groups:
        wanted = [task for task in group if task.experiment in experiments and task.model in models]
        wanted = group if group[0].model == "corpus" else wanted
        if not wanted:  # holding its lock, however briefly, could make another process pass it over
            continue
        try:
            held = FileLock(locks / fingerprint(group[0]), timeout=0).acquire()
        except Timeout:
            print("Another process has {1}, seed {2}".format(*wanted[0]), file=sys.stderr)
            continue
        with held:
            for task in _to_do(study, group, wanted, folder):
                print("{} of {}, seed {}".format(*task), file=sys.stderr)
                measure(study, task)
                copy_outcome(*(outcome_file(own, *task) for own in (study.outcomes, folder)))
                done.append(task)
    return done


def record_side_by_side(study: Study, only: Sequence[str] = ()) -> None:
    """`record` in `runtime.jobs` fresh processes, if a CPU has the threads for two or more.

    What a job fails to measure is left to whoever needs it next, who then reports the fault.
    """
    count = min(study.profile.runtime.jobs, torch.get_num_threads())
    if count == 1 or study.device.type != "cpu":
        return
    command = [sys.executable, "-m", "octobert", "record", f"--profile={study.profile_file()}"]
    command += [f"--out={study.out}", *(f"--only={name}" for name in only)]
    command += [f"--data={study.data}"] if study.data else []
    print(f"Training and testing the models in {count} processes", file=sys.stderr)
    # Their progress bars would overwrite each other.
    if run_copies(command, count, workers=count, TQDM_DISABLE="1"):
        stop_resumably()


def _to_do(study: Study, group: list[Task], wanted: list[Task], folder: Path) -> Iterator[Task]:
    """The wanted tasks that are not recorded.

    If their model had to be trained again and came out differently, its earlier outcomes are
    measured again too, so that a seed's tables all describe one model.
    """
    origins = {task: origin_of(outcome_file(folder, *task)) for task in group}
    current = {
        task: own
        for task, own in origins.items()
        if own and (own.settings, own.corpus) == (task.settings(study.profile), study.corpus_key)
    }
    missing = [task for task in wanted if task not in current]
    needed = {name for task in missing for name in (task.model, parent_of(task.model))}
    for task in group:
        again = task in current and task.model in needed
        if task in missing or (again and current[task].weights != task.weights(study)):
            yield task
