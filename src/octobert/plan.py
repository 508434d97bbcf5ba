"""The training runs that a profile's notebooks need, and what each costs."""

from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any

import pandas as pd

from octobert.errors import NotRecorded
from octobert.models import build_model
from octobert.pipeline.runs import weight_settings
from octobert.pipeline.study import Study
from octobert.pipeline.variants import variant_profile, variant_settings
from octobert.record import plan
from octobert.settings import Profile


class _Planner(Study):
    """A study that notes what it is asked to train. With no data, an experiment ends there."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.live, self.runs = profile, True, list[tuple[Any, ...]]()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else NotRecorded(name)

    def train(self, variant: str = "octobert", step: int | None = None, trunk: Any = None) -> Any:
        if parent := variant_settings(self.profile, variant).parent:
            self.train(parent, step)
        self.runs.append((self.profile, variant, step, trunk.step if trunk else 0))
        return SimpleNamespace(step=step, parent=None, model=lambda: self.dataset)


def planned_runs(profile: Profile, study: Study | None = None) -> pd.DataFrame:
    """Return a row for each run. Without a `study`, and so its data, `done` is unknown.

    A run that stops by validation is counted at its limit. Its disk holds the model, the snapshots,
    and a checkpoint of three times the model's size.
    """

    @cache
    def gigabytes(variant: str) -> float:
        settings = variant_profile(profile, variant).model
        model = study.run(variant).untrained() if study else build_model(settings)
        return 4e-9 * sum(p.numel() for p in model.parameters() if p.requires_grad)

    planner, rows = _Planner(profile), dict[object, dict[str, Any]]()
    for task in plan(planner):
        planner.runs.clear()
        for variant in () if task.experiment.own_runs else task.variants:
            task.study.train(variant)
        with suppress(NotRecorded):
            task.experiment.function(task.study, task.model)
        for base, variant, step, inherited in planner.runs:
            settings = variant_profile(base, variant)
            training, parent = settings.training, variant_settings(base, variant).parent
            start = parent and (step or variant_profile(base, parent).training.last_step)
            steps = (training.last_step if parent or not step else step) - inherited
            kept = {*training.snapshot_steps, *training.round_ends[:-1]}
            run = study and study.changed(base.model_dump()).run(variant, step)
            row = {"run": variant, "for": task.experiment.name, "seed": base.seed, "steps": steps}
            row["disk_gb"] = round(gigabytes(variant) * (4 + len(kept)), 3)
            key = variant, start, weight_settings(settings)
            if key not in rows or rows[key]["steps"] < steps:
                rows[key] = row | {"done": run and run.file.exists()}
    return pd.DataFrame(rows.values())
