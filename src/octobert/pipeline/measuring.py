"""Taking a notebook's measurement on one model and seed, unless its stored outcome still holds."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import pandas as pd

from octobert.cache import cache_key, file_hash
from octobert.data.records import Cloze
from octobert.hub import revision_of
from octobert.metrics.predictions import Prediction, write_predictions
from octobert.metrics.scores import item_outcomes
from octobert.models import locate_model
from octobert.pipeline.outcomes import Origin, origin_of, outcome_file, read_outcomes, write_outcome
from octobert.pipeline.profiles import map_leaves, without_folder
from octobert.pipeline.runs import weight_settings
from octobert.pipeline.variants import BUILT_IN, variant_profile
from octobert.settings import Profile
from octobert.storage import current_commit, fingerprint, lock
from octobert.training.distributed import describe_device

if TYPE_CHECKING:
    from octobert.pipeline.study import Study

Measurement = Callable[["Study", str], pd.DataFrame]
SECTIONS = "checkpoint model training experiments baselines few_shot predictors naming fast_mapping"


@dataclass(frozen=True)
class Experiment:
    """A function of a study and a model's name, whose table is stored as the outcome `name`."""

    function: Measurement
    name: str
    reads: str = SECTIONS  # the settings that it uses, besides the data's and its model's
    one_seed: bool = False
    needs: str | None = None  # another variant whose model it uses
    own_runs: bool = False  # it trains runs of its own, and does not use the model's usual one

    @property
    def __wrapped__(self) -> Measurement:
        return self.function

    def __call__(self, study: "Study", model: str) -> pd.DataFrame:
        """Return its outcome under the study's seed, or its one seed, for another to build on."""
        seed = seeds_of(study.profile, model)[0] if self.one_seed else study.profile.seed
        Task(study, self, model, seed).measure()
        return read_outcomes(self.name, [model], [seed], study.outcomes)


def experiment(name: str, **options: Any) -> Callable[[Measurement], Experiment]:
    """Make an `Experiment` of the function below, for `Study.measure`."""
    return lambda function: Experiment(function, name, **options)


@experiment("tests", reads="")
def list_tests(study: "Study", _: str) -> pd.DataFrame:
    """List the tests, which other outcomes refer to by `split` and number."""
    rows = []
    for split, tests in _splits(study).items():
        for number, test in enumerate(tests):
            tags = [word.tag for word in test.caption.words or () if word.start == test.start]
            word_class = "modifier" if "ADJ" in tags else "noun"
            rows.append((split, number, test.id, test.word, test.picture.id, word_class))
    return pd.DataFrame(rows, columns=["split", "test", "id", "word", "image", "word_class"])


def per_test(
    study: "Study",
    split: str,
    predictions: Sequence[Prediction],
    tests: Sequence[Cloze] | None = None,
    **about: Any,
) -> pd.DataFrame:
    """Turn the predictions for a split's tests, or for some `tests` among them, into outcomes."""
    numbers = {test.id: number for number, test in enumerate(_splits(study)[split])}
    places = range(len(predictions)) if tests is None else [numbers[test.id] for test in tests]
    return pd.DataFrame(about | {"split": split, "test": places}).join(item_outcomes(predictions))


def _splits(study: "Study") -> dict[str, list[Cloze]]:
    return study.gova.tests | {"analysis": study.gova.analysis}


def save_predictions(study: "Study", predictions: Sequence[Prediction], name: str) -> None:
    """Write predictions for `score` to read. Those of later seeds get a folder of their own."""
    seed, first = study.profile.seed, min(study.profile.seeds, default=study.profile.seed)
    folder = study.out / "seeds" / str(seed) if seed > first else study.out
    write_predictions(predictions, folder / "predictions" / f"{name}.jsonl")


def seeds_of(profile: Profile, model: str, one_seed: bool = False) -> list[int]:
    """List the seeds under which a model is measured. The corpus is the same under all."""
    variant = (BUILT_IN | profile.variants).get(model)
    seeds = [0] if model == "corpus" else sorted(profile.seeds) or [profile.seed]
    return seeds[:1] if one_seed or (variant and variant.one_seed) else seeds


def setting_values(profile: Profile, names: Sequence[str], by_content: bool) -> list[Any]:
    """Look up some dotted settings. Files and hub models count by their name, or their content."""
    values = profile.model_dump(exclude_defaults=not by_content)
    if by_content and profile.checkpoint:
        values["checkpoint"] = locate_model(profile.checkpoint)
    found = [reduce(dict.get, name.split("."), values) for name in names]  # type: ignore[arg-type]
    return map_leaves(found, _content if by_content else without_folder)


def _content(setting: Any) -> Any:
    if isinstance(setting, Path) and setting.exists():
        return setting.name, file_hash(setting)
    return revision_of(setting) or setting if "/" in str(setting) else setting


class Task:
    """One experiment on one model and seed."""

    def __init__(self, study: "Study", experiment: Experiment, model: str, seed: int) -> None:
        self.study, self.experiment = study.changed({"seed": seed}), experiment
        self.model, self.id = model, (experiment.name, model, seed)
        self.reads = ["world", "gova", *experiment.reads.split()]
        variant = (BUILT_IN | study.profile.variants).get(model)
        self.lineage = [*filter(None, [model, variant.parent])] if variant else []
        self.variants = [*self.lineage, *filter(None, [experiment.needs])]

    @cached_property
    def settings(self) -> str:
        """A hash that tells one study from another: its settings, with files by name alone.

        More seeds are more of the same study, so they count only in the key.
        """
        names = [name for name in self.reads if name != "seeds"]
        parts = setting_values(self.study.profile, names, by_content=False)
        for variant in self.lineage:
            profile = variant_profile(self.study.profile, variant)
            parts += [weight_settings(profile), profile.model.box_rule]
        return fingerprint(parts)

    @cached_property
    def key(self) -> str:
        """Its inputs, its function, and all the code of `Study`, which tests the models."""
        study = self.study
        recipes = [study.run(variant).recipe.split("-") for variant in self.variants]
        inputs = setting_values(study.profile, self.reads, True), [key for key, _ in recipes]
        code = [self.experiment.function, type(study).test, study.profile.runtime.reuse_old]
        return cache_key(self.settings, study.dataset.corpus_hash, inputs, code=[code, recipes])

    @property
    def weights(self) -> str | None:
        """The hash of the trained model that it measures, if that is on the disk."""
        measured = self.lineage and not self.experiment.own_runs
        return self.study.run(self.model).weights if measured else None

    def is_of_this_study(self, origin: Origin) -> bool:
        return (origin.settings, origin.corpus) == (self.settings, self.study.dataset.corpus_hash)

    def is_current(self, folder: Path) -> bool:
        """Say whether a folder holds this outcome, under its key and from the weights at hand."""
        origin = origin_of(outcome_file(folder, *self.id))
        if not (origin and self.is_of_this_study(origin)):
            return False
        same_inputs = origin.key is None or origin.key.startswith(self.key.partition("-")[0])
        fits = same_inputs if self.study.profile.runtime.reuse_old else origin.key == self.key
        return fits and self.weights in (None, origin.weights)

    def measure(self) -> None:
        """Write the outcome into the study's folder, unless it is current there."""
        if self.experiment is not list_tests and self.model != "namers":
            self._follow_tests()
        with lock(self.study.cache / "locks" / "-".join(map(str, self.id))):
            if not self.is_current(self.study.outcomes):
                self._write()

    def _write(self) -> None:
        started = time.monotonic()
        table = self.experiment.function(self.study, self.model)
        origin = Origin(
            profile=self.study.profile.name,
            settings=self.settings,
            corpus=self.study.dataset.corpus_hash,
            weights=self.weights,
            key=self.key,
            commit=current_commit(),
            processor=describe_device(self.study.device),
            seconds=round(time.monotonic() - started),
        )
        write_outcome(outcome_file(self.study.outcomes, *self.id), table, origin)

    def _follow_tests(self) -> None:
        """Store the list of tests that outcomes refer to. Put those of another list aside."""
        folder, tests = self.study.outcomes, Task(self.study, list_tests, "corpus", 0)
        with lock(self.study.cache / "locks" / "tests"):
            if not tests.is_current(folder) and has_other_tests(self.study, folder):
                folder.rename(folder.with_name(f"outcomes-{uuid4().hex[:8]}"))
            tests.measure()


def has_other_tests(study: "Study", folder: Path) -> bool:
    """Say whether a folder's outcomes are of other tests than the study's."""
    if not origin_of(outcome_file(folder, "tests", "corpus", 0)):
        return False
    ours, theirs = list_tests.function(study, "corpus"), read_outcomes("tests", folder=folder)
    return ours.to_numpy().tolist() != theirs[ours.columns].to_numpy().tolist()
