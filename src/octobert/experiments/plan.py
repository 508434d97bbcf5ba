"""What a profile's study consists of: its measurements, and the training runs that they need."""

from functools import cache
from typing import Any

import pandas as pd

from octobert import experiments
from octobert.checkpoints.architectures import build_model
from octobert.core.settings import Profile
from octobert.experiments.schedules import PlannedRun
from octobert.pipeline.experiment import PLANNED, Experiment
from octobert.pipeline.measurement import Measurement
from octobert.pipeline.notebooks import defining_cell
from octobert.pipeline.study import Study
from octobert.pipeline.variant_run import weight_settings
from octobert.pipeline.variants import BUILT_IN, seeds_of, variant_profile, variant_settings

BYTES_PER_WEIGHT = 4
COPIES_WITH_CHECKPOINT = 4  # the finished model, and a checkpoint of three times its size


def planned_measurements(study: Study) -> list[Measurement]:
    """List every experiment of `params/experiments.yml`, on each of its models and seeds."""
    measurements = []
    for name, entry in PLANNED.items():
        if entry.notebook:
            experiment = Experiment.from_plan(name, None, defining_cell(name))
        else:
            experiment = getattr(experiments, entry.function)
        for model in entry.models_under(study.profile):
            for seed in seeds_of(study.profile, model, entry.one_seed):
                measurements.append(Measurement(study, experiment, model, seed))
    return measurements


def planned_runs(profile: Profile, study: Study | None = None) -> pd.DataFrame:
    """Return a row for each training run. Without a `study`, and so its data, `done` is unknown.

    A run that stops by validation is counted at its limit.
    """

    @cache
    def gigabytes(variant: str) -> float:
        settings = variant_profile(profile, variant).model
        model = study.run(variant).untrained() if study else build_model(settings)
        weights = sum(p.numel() for p in model.parameters() if p.requires_grad)
        return BYTES_PER_WEIGHT * weights / 1e9

    rows: dict[object, dict[str, Any]] = {}
    for experiment, seed, planned in _runs_of_experiments(profile):
        variant, step = planned.variant, planned.step
        base = profile.changed({"seed": seed}).changed(planned.changes)
        settings = variant_profile(base, variant)
        training = settings.training
        if parent := variant_settings(base, variant).parent:
            start = step or variant_profile(base, parent).training.last_step
            steps = training.last_step
        else:
            start = None
            steps = step or training.last_step
        if planned.trunk:
            steps -= planned.trunk.step or 0

        identity = variant, start, weight_settings(settings)
        if identity not in rows or rows[identity]["steps"] < steps:
            copies = COPIES_WITH_CHECKPOINT + len(
                {*training.snapshot_steps, *training.round_ends[:-1]}
            )
            run = study and study.changed(base.model_dump()).run(variant, step)
            rows[identity] = {
                "run": variant,
                "for": experiment,
                "seed": seed,
                "steps": steps,
                "disk_gb": round(gigabytes(variant) * copies, 3),
                "done": run and run.file.exists(),
            }
    return pd.DataFrame(rows.values())


def _runs_of_experiments(profile: Profile) -> list[tuple[str, int, PlannedRun]]:
    """List the runs that each experiment trains under each seed. Some are listed repeatedly."""
    listed = []
    for name, entry in PLANNED.items():
        for model in entry.models_under(profile):
            if model not in BUILT_IN | profile.variants:
                continue
            runs = [] if entry.own_runs else [PlannedRun(model)]
            if model in entry.needs:
                runs.append(PlannedRun(entry.needs[model]))
            if entry.runs:
                runs += getattr(experiments, entry.runs)(profile, model)
            for seed in seeds_of(profile, model, entry.one_seed):
                listed += [
                    (name, seed, each) for run in runs for each in _with_origins(profile, run)
                ]
    return listed


def _with_origins(profile: Profile, run: PlannedRun) -> list[PlannedRun]:
    """Put before a run the runs that it starts from."""
    origin = run.trunk
    if parent := variant_settings(profile, run.variant).parent:
        origin = run._replace(variant=parent)
    return [*_with_origins(profile, origin), run] if origin else [run]
