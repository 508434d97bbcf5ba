"""The same model under other schedules: shorter ones, no warm-up, and grounding for a while."""

import pandas as pd

from octobert.experiments.answers import per_test
from octobert.pipeline.study import Study


def shortened(study: Study, share: float) -> Study:
    """A whole schedule in a share of the steps, so that its rate falls as the full one's does."""
    training = study.profile.training
    drops = [max(round(share * drop), 1) for drop in training.drops]
    steps = training.step_at(share)
    return study.changed(
        {
            "training": {"steps": steps, "drops": drops, "snapshots": []},
            "experiments": {"short": 1, "acquisition_steps": 1},
            "runtime.validate_every": steps,
        }
    )


def shorter(study: Study, variant: str) -> pd.DataFrame:
    tables = []
    for share in study.profile.experiments.shorter:
        own = shortened(study, share)
        predictions = own.predictions(variant, study.gova.seen_tests)
        tables.append(per_test(study, "seen", predictions, steps=own.profile.training.steps))
    return pd.concat(tables)


def no_warmup(study: Study, variant: str) -> pd.DataFrame:
    """The first steps of Figure 9 again, at the full rate from the start."""
    share = study.profile.experiments.warmup_check
    changes = {"training": {"warmup": 0, "stop": share, "snapshots": []}}
    own = study.changed(changes | {"experiments": {"short": share, "acquisition_steps": 1}})
    return own.train(variant).probes().reset_index()


def onset(study: Study, variant: str) -> pd.DataFrame:
    """One schedule, with the grounding losses on `from` one share of it `to` another."""
    settings = study.profile.experiments
    starts = sorted(settings.onsets)
    base = shortened(study, settings.onset_schedule).changed(
        {"training.snapshots": [0.25, *starts]}
    )
    steps, tables = base.profile.training.steps, []
    for first, last in [(0, 0.25), (0, 1), *((start, 1) for start in starts)]:
        own = base.changed({"training.grounded": (first, last)})
        if (first, last) != (0, 1) and not own.run(variant).finished:
            # Up to its switch a branch is its trunk, step for step, so it need not train that far.
            trunk, switch = ("without-g", first) if first else (variant, last)
            step = base.profile.training.step_at(switch)
            own.run(variant).branch_from(base.train(trunk, until=step), round(switch * steps))
        for split, tests in study.gova.tests.items():
            about = {"steps": steps, "from": first, "to": last}
            tables.append(per_test(study, split, own.predictions(variant, tests), None, **about))
    return pd.concat(tables)
