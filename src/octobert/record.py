"""Running a whole study, model by model, so that a lost `runs/` costs only the model in hand."""

import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from octobert.analysis.outcomes import copy_outcome, origin_of, outcome_file
from octobert.errors import InputError
from octobert.experiments.plan import Task, measure, plan
from octobert.pipeline.study import Study
from octobert.storage import fingerprint


def is_recorded(study: Study, task: Task, folder: Path) -> bool:
    origin = origin_of(outcome_file(folder, *task))
    same = origin is not None and origin.settings == task.settings(study.profile)
    return same and origin is not None and (not study.live or origin.corpus == study.corpus_key)


def record(study: Study, folder: str | Path | None = None, only: Sequence[str] = ()) -> list[Task]:
    """Measure each outcome that `folder` lacks, and put it there as it ends. Returns those.

    `only` names models or experiments. Several processes may run this side by side: each passes
    over the models that another is working on.
    """
    folder, groups, done = Path(folder or study.outcomes), plan(study.profile), []
    known = sorted({name for group in groups for task in group for name in task[:2]})
    if unknown := sorted(set(only).difference(known)):
        raise InputError(
            f"--only {unknown[0]}: no such model or experiment. They are {', '.join(known)}."
        )
    study.check(["octobert", *study.profile.variants])
    (locks := study.cache / "locks").mkdir(parents=True, exist_ok=True)
    for group in groups:
        try:
            with FileLock(locks / fingerprint(group[0]), timeout=0):
                for task in group:
                    wanted = not only or task.experiment == "tests" or set(only) & set(task)
                    if wanted and not is_recorded(study, task, folder):
                        print("{} of {}, seed {}".format(*task), file=sys.stderr)
                        measure(study, task)
                        copy_outcome(
                            *(outcome_file(own, *task) for own in (study.outcomes, folder))
                        )
                        done.append(task)
        except Timeout:
            continue
    return done
