"""Which experiments each model takes, and their outcomes: measured now, or as recorded."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import pandas as pd

from octobert.cache import fetch, file_hash, store
from octobert.errors import NotRecorded
from octobert.experiments import (
    acquisition,
    answers,
    causes,
    corpus,
    fast_mapping,
    lessons,
    naming,
    schedules,
    sizes,
)
from octobert.model.files import weights_key
from octobert.pipeline.outcomes import Origin, origin_of, outcome_file, read_outcomes, write_outcome
from octobert.pipeline.profiles import Profile, map_leaves, without_folder
from octobert.pipeline.run_keys import deciding_settings
from octobert.pipeline.study import Study
from octobert.pipeline.variants import parent_of, variant_names, variant_profile
from octobert.storage import PACKAGE, current_commit, fingerprint
from octobert.training.distributed import describe_device

LESSON = "few_shot.shots few_shot.steps_per_word few_shot.batch_size few_shot.rates"
LESSON += " few_shot.mask_rates few_shot.seen_sample"
ROWS = f"{LESSON} fast_mapping baselines.language_model.name baselines.language_model.layers"
# Each experiment, with the settings that it reads besides its model's own.
EXPERIMENTS: dict[str, tuple[Callable[[Study, str], pd.DataFrame], str]] = {
    "tests": (corpus.tests, ""),
    "splits": (corpus.splits, "model.text.name"),
    "predictors": (corpus.predictors, ""),
    "tracked_words": (
        corpus.tracked_words,
        "experiments.acquisition_tests model.vocabulary model.text.name",
    ),
    "answers": (answers.answers, "experiments.short checkpoint"),
    "sizes": (sizes.sizes, ""),
    "curves": (answers.curves, ""),
    "snapshots": (answers.snapshots, "training.snapshots"),
    "acquisition": (
        acquisition.acquisition,
        "experiments.short experiments.acquisition_steps experiments.acquisition_tests",
    ),
    "lesson_tuning": (lessons.lesson_tuning, LESSON),
    "multi_class": (lessons.multi_class, LESSON),
    "causes": (causes.causes, ROWS),
    "one_class_tuning": (lessons.one_class_tuning, "few_shot"),
    "one_class": (lessons.one_class, "few_shot"),
    "fast_mapping_tuning": (fast_mapping.fast_mapping_tuning, ROWS),
    "fast_mapping": (fast_mapping.fast_mapping, ROWS),
    "invented_words": (fast_mapping.invented_words, ROWS),
    "onset": (schedules.onset, "experiments.onset_schedule experiments.onsets"),
    "shorter": (schedules.shorter, "experiments.shorter"),
    "no_warmup": (schedules.no_warmup, "experiments.warmup_check"),
    "names": (naming.names, "naming model.text.name"),
    "naming": (naming.naming, "naming model.text.name"),
    "zero_shot": (naming.zero_shot, "naming model.text.name"),
}
TRAINED, TAUGHT = "answers sizes curves", "snapshots lesson_tuning multi_class causes"
ONE_CLASS = "one_class_tuning* one_class*"
# A group's models need each other's weights, and no other group's. A star means one seed only.
GROUPS: list[dict[str, str]] = [
    {"corpus": "tests* splits* predictors* tracked_words*"},
    {
        "octobert": f"{TRAINED} acquisition {TAUGHT} {ONE_CLASS} "
        "fast_mapping_tuning* fast_mapping* invented_words*"
    },
    {"without-g": f"{TRAINED} acquisition", "without-g-ft": f"{TRAINED} {TAUGHT} {ONE_CLASS}"},
    {"namers": "names* naming* zero_shot*"},
    {"text-only": f"{TRAINED} acquisition"},
    {"without-o": f"{TRAINED} no_warmup", "localiser": "answers* sizes*"},
    {"octobert": "no_warmup onset shorter"},
    {"without-init": TRAINED},
    {"language-model-ft": "answers* sizes* curves*"},
    {"detect-and-recognize": "answers* sizes*"},
    {"without-init-g-ft": "answers* curves*"},
]
ONCE = {
    (experiment[:-1], model)
    for group in GROUPS
    for model, own in group.items()
    for experiment in own.split()
    if experiment.endswith("*")
}


class Task(NamedTuple):
    experiment: str
    model: str
    seed: int

    def settings(self, profile: Profile) -> str:
        """A name for the settings that its outcome depends on."""
        values, parts = profile.model_dump(exclude_defaults=True), []
        for dotted in ["world", "gova", *EXPERIMENTS[self.experiment][1].split()]:
            value: Any = values
            for name in dotted.split("."):
                value = value.get(name)
            parts.append(map_leaves(value, without_folder))
        for model in (self.model, parent_of(self.model)):
            if model in variant_names(profile):
                own = variant_profile(profile.changed({"seed": self.seed}), model)
                parts += [deciding_settings(own.seed, own.model, own.training), own.model.box_rule]
        return fingerprint(parts)

    def weights(self, study: Study) -> str | None:
        """A name for the trained model that it measures, which this trains if need be."""
        apart = self.experiment in ("onset", "shorter", "no_warmup")  # they have their own runs
        if apart or self.model not in variant_names(study.profile):
            return None
        return weights_key(study.with_seed(self.seed).model_file(self.model))


def tasks(profile: Profile, experiment: str, model: str) -> list[Task]:
    seeds = [0] if model == "corpus" else sorted(profile.seeds) or [profile.seed]
    return [Task(experiment, model, s) for s in seeds[: 1 if (experiment, model) in ONCE else None]]


def plan(profile: Profile) -> list[list[Task]]:
    """The whole study in groups, seed by seed. Within a group, the order matters."""
    groups = [*GROUPS, *({name: TRAINED} for name in profile.variants)]
    planned = [
        [
            task
            for model, own in group.items()
            for experiment in own.replace("*", "").split()
            for task in tasks(profile, experiment, model)
            if task.seed == seed
        ]
        for seed in sorted({0, *(profile.seeds or [profile.seed])})
        for group in groups
    ]
    return [group for group in planned if group]


@cache
def _code() -> str:
    return fingerprint([file_hash(path) for path in sorted(PACKAGE.rglob("*.py"))])


def measure(study: Study, task: Task) -> None:
    """Write a task's outcome under `out`, unless this code has, from the weights that are there."""
    path, own = outcome_file(study.outcomes, *task), study.with_seed(task.seed)
    stamp, key = study.cache / "outcomes" / f"{fingerprint(task)}.json", [_code(), study.key()]
    last = fetch(stamp)
    if last and origin_of(path) and last["key"] == [*key, file_hash(path)]:  # noqa: SIM102
        if study.has_weights(last["weights"]):
            return
    started = time.monotonic()
    table = EXPERIMENTS[task.experiment][0](
        study if own.profile == study.profile else own, task.model
    )
    origin = Origin(
        profile=study.profile.name,
        settings=task.settings(study.profile),
        corpus=study.corpus_key,
        weights=task.weights(study),
        commit=current_commit(),
        processor=describe_device(study.device),
        seconds=round(time.monotonic() - started),
    )
    write_outcome(path, table, origin)
    store(stamp, {"key": [*key, file_hash(path)], "weights": study.weights()})


def available(study: Study, experiment: str, model: str) -> bool:
    """Whether `outcomes` can give it: a live study measures it, or some seed of it is recorded."""
    files = (outcome_file(study.outcomes, *own) for own in tasks(study.profile, experiment, model))
    return study.live or any(map(origin_of, files))


def outcomes(study: Study, experiment: str, *models: str) -> pd.DataFrame:
    """An experiment's outcomes for some models, over the profile's seeds.

    A live study trains and measures what it lacks. A recorded one gives the seeds that it has.
    """
    wanted = [task for model in models for task in tasks(study.profile, experiment, model)]
    if study.live:
        for task in wanted if "namers" in models else [Task("tests", "corpus", 0), *wanted]:
            measure(study, task)
    for model in models:
        if not available(study, experiment, model):
            raise NotRecorded(
                f"The experiment {experiment} of {model} is not recorded. Give --data."
            )
    tables = [
        read_outcomes(
            experiment, [model], [t.seed for t in wanted if t.model == model], study.outcomes
        )
        for model in models
    ]
    return pd.concat(tables, ignore_index=True)
