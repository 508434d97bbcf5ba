"""The same model under other schedules: shorter ones, no warm-up, and grounding for a while."""

import pandas as pd

from octobert.experiments.answers import per_test
from octobert.pipeline.profiles import Profile
from octobert.pipeline.study import Study
from octobert.pipeline.variants import Changes


def shortened(profile: Profile, share: float) -> Changes:
    """A whole schedule in a share of the steps, so that its rate falls as the full one's does."""
    steps = profile.training.step_at(share)
    drops = [max(round(share * drop), 1) for drop in profile.training.drops]
    return {
        "training": {"steps": steps, "drops": drops, "snapshots": []},
        "experiments": {"short": 1, "acquisition_steps": 1},
        "runtime.validate_every": steps,
    }


def without_warmup(profile: Profile) -> Changes:
    share = profile.experiments.warmup_check
    return {
        "training": {"warmup": 0, "stop": share, "snapshots": []},
        "experiments": {"short": share, "acquisition_steps": 1},
    }


def windows(profile: Profile) -> list[tuple[float, float]]:
    return [(0, 0.25), (0, 1), *((start, 1) for start in sorted(profile.experiments.onsets))]


def shorter(study: Study, variant: str) -> pd.DataFrame:
    tables = []
    for share in study.profile.experiments.shorter:
        own = study.changed(shortened(study.profile, share))
        predictions = own.predictions(variant, study.gova.seen_tests)
        tables.append(per_test(study, "seen", predictions, steps=own.profile.training.steps))
    return pd.concat(tables)


def no_warmup(study: Study, variant: str) -> pd.DataFrame:
    """The first steps of Figure 9 again, at the full rate from the start."""
    return study.changed(without_warmup(study.profile)).train(variant).probes().reset_index()


def onset(study: Study, variant: str) -> pd.DataFrame:
    """One schedule, with the grounding losses on `from` one share of it `to` another."""
    base = study.changed(shortened(study.profile, study.profile.experiments.onset_schedule))
    training, tables = base.profile.training, []
    for first, last in windows(study.profile):
        own = base.changed({"training.grounded": (first, last)})
        if (first, last) != (0, 1) and not own.run(variant).finished:
            # Up to its switch a branch is its trunk, step for step, so it need not train that far.
            name, switch = ("without-g", first) if first else (variant, last)
            paused = base.changed({"training.snapshots": [switch]})
            trunk = paused.train(name, until=training.step_at(switch))
            own.run(variant).branch_from(trunk, round(switch * training.steps))
        for split, tests in study.gova.tests.items():
            about = {"steps": training.steps, "from": first, "to": last}
            tables.append(per_test(study, split, own.predictions(variant, tests), None, **about))
    return pd.concat(tables)
