"""The training runs that a profile's study needs, and what each costs."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import pandas as pd

from octobert.experiments.plan import Task, plan
from octobert.experiments.schedules import shortened, windows, without_warmup
from octobert.models import build_model
from octobert.pipeline.profiles import Profile
from octobert.pipeline.run_keys import deciding_settings
from octobert.pipeline.study import Study
from octobert.pipeline.variants import Changes, parent_of, variant_profile


class Planned(NamedTuple):
    variant: str
    purpose: str = ""
    changes: Changes = {}
    start: int | None = None  # the parent's snapshot
    until: int | None = None  # where it pauses for good
    inherited: int = 0  # the steps that it takes over from another run


def _runs_of(task: Task, profile: Profile) -> Iterator[Planned]:
    name, own, last = task.model, profile.experiments, profile.training.last_step
    short = profile.training.step_at(own.short)
    if task.experiment == "answers":
        yield from map(Planned, filter(None, [parent_of(name), name]))
        if name == "without-g-ft" and short != last:
            yield Planned(name, f"from step {short:,}", start=short)
    elif task.experiment == "snapshots" and parent_of(name):
        for step in (step for step in profile.training.snapshot_steps if step < last):
            yield Planned(name, f"from step {step:,}", {"experiments.fine_tune_rounds": 1}, step)
    elif task.experiment == "no_warmup":
        yield Planned(name, "no warm-up", without_warmup(profile))
    elif task.experiment == "shorter":
        yield from (Planned(name, "shorter", shortened(profile, share)) for share in own.shorter)
    elif task.experiment == "onset":
        base = shortened(profile, own.onset_schedule)
        step_at = profile.changed(base).training.step_at
        if own.onsets:
            trunk = base | {"training.snapshots": own.onsets}
            yield Planned("without-g", "onset's trunk", trunk, until=step_at(max(own.onsets)))
        for first, end in windows(profile):
            inherited = 0 if (first, end) == (0, 1) else step_at(first or end)
            changes = base | {"training.grounded": (first, end)}
            yield Planned(name, f"grounded {first:.0%} to {end:.0%}", changes, inherited=inherited)


def planned_runs(profile: Profile, study: Study | None = None) -> pd.DataFrame:
    """One row for each run. Without a `study`, and so its data, `done` is unknown.

    A run that stops by validation is counted at its limit. Its disk holds the model, the snapshots,
    and a checkpoint of three times the model's size.
    """

    @cache
    def gigabytes(variant: str) -> float:
        settings = variant_profile(profile, variant).model
        model = study.untrained(variant) if study else build_model(settings, None)
        return 4e-9 * sum(p.numel() for p in model.parameters() if p.requires_grad)

    rows: dict[object, dict[str, object]] = {}
    for task in (task for group in plan(profile) for task in group):
        for run in _runs_of(task, profile):
            changes = run.changes | {"seed": task.seed}
            own = variant_profile(profile.changed(changes), run.variant)
            key = run.variant, run.start, deciding_settings(own.seed, own.model, own.training)
            kept = {*own.training.snapshot_steps, *own.training.round_ends[:-1]}
            folder = study and study.changed(changes).run(run.variant, run.start)
            rows.setdefault(
                key,
                {
                    "run": ", ".join(filter(None, run[:2])),
                    "seed": task.seed,
                    "steps": (run.until or own.training.last_step) - run.inherited,
                    "disk_gb": round(gigabytes(run.variant) * (4 + len(kept)), 3),
                    "done": folder.reached(run.until) if folder else None,
                },
            )
    return pd.DataFrame(rows.values())
