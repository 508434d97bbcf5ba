"""One experiment on one model and seed: its cache key, and whether its stored results hold."""

import sys
import time
from collections.abc import Sequence
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from octobert.checkpoints.loading import SHIPPED, locate_model, weights_hash
from octobert.core.cache import CacheKey, file_hash, log_reason
from octobert.core.code_hash import package_code
from octobert.core.devices import describe_device
from octobert.core.hub import revision_of
from octobert.core.plugins import plugin_code
from octobert.core.precision import name_of, training_precision
from octobert.core.settings import Profile
from octobert.core.storage import current_commit, fingerprint, lock
from octobert.data.readers.profiles import map_leaves, without_folder
from octobert.metrics.outcomes import Origin, origin_of, outcome_file, read_outcomes, write_outcome
from octobert.pipeline.experiment import PLANNED, Experiment
from octobert.pipeline.per_example import list_test_examples, tabulate_test_examples
from octobert.pipeline.variant_run import TRAINING_CODE, weight_settings
from octobert.pipeline.variants import BUILT_IN, variant_profile

if TYPE_CHECKING:
    from octobert.pipeline.study import Study

# All the code that an experiment may use.
MEASURING_CODE = (
    *TRAINING_CODE,
    "few_shot",
    "inference",
    "learn.py",
    "comprehension.py",
    "naming",
    "pipeline",
    "experiments",
)


class Measurement:
    """One experiment on one model and seed. Its results are one file of `study.outcomes`."""

    def __init__(self, study: "Study", experiment: Experiment, model: str, seed: int) -> None:
        self.study = study.changed({"seed": seed, "runtime.measure_only": []})
        self.experiment, self.model, self.seed = experiment, model, seed
        self.id = experiment.name, model, seed
        self.reads = ["world", "gova", *experiment.reads.split()]

        # The model with the variant that it starts from, and then any other that is needed.
        self.lineage = []
        if variant := (BUILT_IN | study.profile.variants).get(model):
            self.lineage = [model, variant.parent] if variant.parent else [model]
        needed = experiment.needed_by(model)
        self.variants = [*self.lineage, needed] if needed else self.lineage

    def __str__(self) -> str:
        return f"{self.experiment.name} of {self.model}, seed {self.seed}"

    def file_in(self, folder: Path) -> Path:
        return outcome_file(folder, *self.id)

    @cached_property
    def settings_hash(self) -> str:
        """A hash that tells one study from another: its settings, with files by name alone.

        More seeds are more of the same study, so the list of seeds counts only in the key.
        """
        names = [name for name in self.reads if name != "seeds"]
        parts = setting_values(self.study.profile, names, by_content=False)
        for variant in self.lineage:
            profile = variant_profile(self.study.profile, variant)
            parts += [weight_settings(profile), profile.model.box_rule]
        return fingerprint(parts)

    @cached_property
    def key(self) -> CacheKey:
        study = self.study
        runs = [study.run(variant).recipe for variant in self.variants]
        inputs = {
            "the settings": self.settings_hash,
            "the corpus": study.dataset.corpus_hash,
            "a setting or an input file": (
                setting_values(study.profile, self.reads, by_content=True),
                [run.inputs_hash for run in runs],
            ),
        }
        code = package_code(*MEASURING_CODE) | self.experiment.code
        code["the code behind its training runs"] = fingerprint([run.code_hash for run in runs])
        code["the precision"] = self.precision
        code["the option --reuse-old"] = str(study.profile.runtime.reuse_old)
        return CacheKey(inputs, code | plugin_code(study.profile.plugins))

    @property
    def precision(self) -> str:
        """The precision in which the study trains on this machine."""
        return name_of(training_precision(self.study.profile.training.precision, self.study.device))

    @property
    def weights(self) -> str | None:
        """The hash of the trained model that it measures, if that model is on the disk."""
        if self.model == "shipped" and not self.lineage:
            return weights_hash(SHIPPED)
        measured = self.lineage and not self.experiment.own_runs
        return self.study.run(self.model).weights if measured else None

    def is_of_this_study(self, origin: Origin) -> bool:
        same_corpus = origin.corpus == self.study.dataset.corpus_hash
        return same_corpus and origin.settings == self.settings_hash

    def is_stored_in(self, folder: Path) -> bool:
        """Say whether a folder holds these results, under this key and from these weights."""
        origin = origin_of(self.file_in(folder))
        if not (origin and self.experiment.reuse and self.is_of_this_study(origin)):
            return False
        if self.weights not in (None, origin.weights):
            return False
        if self.study.profile.runtime.reuse_old:
            return origin.key is None or origin.key.startswith(self.key.inputs_hash)
        return origin.key == str(self.key)

    def train(self) -> None:
        """Train the variants whose usual runs the experiment uses."""
        if not self.experiment.own_runs:
            for variant in self.variants:
                self.study.train(variant)

    def take(self) -> None:
        """Compute the results into the study's folder, unless those that are there still hold."""
        if self.experiment is not list_test_examples and self.model != "namers":
            self._store_test_examples()
        with lock(self.study.cache / "locks" / "-".join(map(str, self.id))):
            if self.is_stored_in(self.study.outcomes):
                return
            if self.experiment.name in PLANNED:
                self.train()
            self._log_reason()
            self._compute()

    def _log_reason(self) -> None:
        activity = f"Measuring {self}"
        changed = self.key.remember(self.study.cache, activity)
        origin = origin_of(self.file_in(self.study.outcomes))
        if origin and not self.experiment.reuse:
            reason = "your own experiments are computed each time, unless they have `reuse=True`"
            print(f"{activity} again because {reason}.", file=sys.stderr)
        elif origin and self.model != "corpus":  # counting the corpus takes only a moment
            same_key = origin.key == str(self.key)
            log_reason(activity, changed or ["the trained model" if same_key else "the code"])

    def _compute(self) -> None:
        assert self.experiment.function, f"only its notebook can measure {self}"
        started = time.monotonic()
        table = self.experiment.function(self.study, self.model)
        origin = Origin(
            profile=self.study.profile.name,
            settings=self.settings_hash,
            corpus=self.study.dataset.corpus_hash,
            weights=self.weights,
            key=str(self.key),
            commit=current_commit(),
            processor=describe_device(self.study.device),
            precision=self.precision,
            seconds=round(time.monotonic() - started),
        )
        write_outcome(self.file_in(self.study.outcomes), table, origin)

    def _store_test_examples(self) -> None:
        """Store the list of test examples that results refer to by number.

        If the folder's results refer to another list, the whole folder is first put aside.
        """
        folder = self.study.outcomes
        listing = Measurement(self.study, list_test_examples, "corpus", 0)
        with lock(self.study.cache / "locks" / "tests"):
            if not listing.is_stored_in(folder) and has_other_test_examples(self.study, folder):
                folder.rename(folder.with_name(f"outcomes-{uuid4().hex[:8]}"))
            listing.take()


def has_other_test_examples(study: "Study", folder: Path) -> bool:
    """Say whether a folder's results are for other test examples than the study's."""
    if not origin_of(outcome_file(folder, "tests", "corpus", 0)):
        return False
    ours, theirs = tabulate_test_examples(study), read_outcomes("tests", folder=folder)
    return ours.to_numpy().tolist() != theirs[ours.columns].to_numpy().tolist()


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
