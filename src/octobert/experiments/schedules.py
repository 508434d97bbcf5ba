"""The further training runs that some experiments need, as changes to the profile.

An experiment trains the runs that a function here lists, and `reproduce --plan` counts the same.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from octobert.core.settings import Profile, merge
from octobert.pipeline.study import Study
from octobert.pipeline.variant_run import VariantRun

# The variants that also take the large analysis split, for the regressions of chapter 7.
ANALYSED = ("octobert", "without-g-ft", "without-init", "without-init-g-ft")
ONE_CYCLE = {"experiments.fine_tune_rounds": 1}


class PlannedRun(NamedTuple):
    variant: str
    changes: Mapping[str, Any] = {}
    step: int | None = None  # the step of pre-training to stop at, or to fine-tune from
    trunk: "PlannedRun | None" = None  # a run with the same first steps, which it continues

    def train(self, study: Study) -> VariantRun:
        trunk = self.trunk.train(study) if self.trunk else None
        return study.changed(self.changes).train(self.variant, self.step, trunk)


def early_runs(profile: Profile, variant: str) -> list[PlannedRun]:
    """The main models at the step where a cheap profile stops its baselines and ablations."""
    compared = variant in (*ANALYSED, "without-g")
    return [PlannedRun(variant, step=profile.short_step)] if compared else []


def shorter_runs(profile: Profile, variant: str) -> list[PlannedRun]:
    """Complete learning-rate schedules that have only a fraction of the usual steps."""
    fractions = profile.experiments.shorter
    return [PlannedRun(variant, shortened(profile, fraction)) for fraction in fractions]


def shortened(profile: Profile, fraction: float) -> dict[str, Any]:
    """Fit the schedule into a fraction of the steps, so that the learning rate decays fully."""
    steps = profile.training.step_at(fraction)
    drops = [max(round(fraction * step), 1) for step in profile.training.drops]
    return {
        "training": {"steps": steps, "drops": drops, "snapshots": []},
        "experiments": {"short": 1, "acquisition_steps": 1},
        "runtime": {"validate_every": steps},
    }


def snapshot_runs(profile: Profile, variant: str) -> list[PlannedRun]:
    """A variant at each checkpoint of Table 3. Early ones are fine-tuned for one cycle only."""
    last = profile.training.last_step
    steps = profile.training.snapshot_steps or [last]
    return [PlannedRun(variant, ONE_CYCLE if step < last else {}, step) for step in steps]


def brief_fine_tuning_runs(profile: Profile, variant: str) -> list[PlannedRun]:
    """Fine-tunings of one short learning-rate cycle, each a fraction as long as pre-training."""
    lengths = {profile.training.step_at(share) for share in profile.experiments.fine_tune_shares}
    return [
        PlannedRun(variant, ONE_CYCLE | {"experiments.fine_tune_steps": steps})
        for steps in sorted(lengths)
    ]


def first_steps_runs(profile: Profile, variant: str) -> list[PlannedRun]:
    """The start of the usual run, with its batches and learning rates, as a run of its own."""
    return [PlannedRun(variant, _stopped_early(profile.experiments.first_steps))]


def no_warmup_runs(profile: Profile, variant: str) -> list[PlannedRun]:
    """The start of a run that begins at the full learning rate."""
    changes = _stopped_early(profile.experiments.warmup_check)
    return [PlannedRun(variant, merge(changes, {"training.warmup": 0}))]


def _stopped_early(fraction: float | None) -> dict[str, Any]:
    return {
        "training": {"stop": fraction, "snapshots": []},
        "experiments": {"short": fraction, "acquisition_steps": 1},
    }


def onset_runs(profile: Profile, variant: str) -> list[PlannedRun]:
    """Runs that have the grounding losses only between two fractions of their steps.

    Until those losses start, a run is the same as w/o G, so it continues from that checkpoint.
    """
    schedule = shortened(profile, profile.experiments.onset_schedule)
    windows = [(0, 0.25), (0, 1), *((start, 1) for start in sorted(profile.experiments.onsets))]
    runs = []
    for start, end in windows:
        trunk = None
        if step := round(start * schedule["training"]["steps"]):
            trunk = PlannedRun("without-g", merge(schedule, {"training.snapshots": [start]}), step)
        changes = merge(schedule, {"training.grounded": (start, end)})
        runs.append(PlannedRun(variant, changes, trunk=trunk))
    return runs
