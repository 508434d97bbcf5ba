"""A profile with its data: the object through which notebooks train, test and measure."""

import copy
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import pandas as pd

from octobert.checkpoints.loading import load_model
from octobert.core.devices import choose_device
from octobert.core.errors import InputError, NotRecorded, SelectionMeasured
from octobert.core.storage import PHOTOGRAPHS, RECORDED, lock, runs_folder
from octobert.data.gova import Gova
from octobert.data.readers.corpus import FLICKR, source_of
from octobert.data.readers.profiles import check_recorded, load_profile
from octobert.data.records import Caption, Cloze
from octobert.inputs.feature_cache import FeatureCache
from octobert.metrics.evaluation import controls, evaluate
from octobert.metrics.outcomes import read_outcomes
from octobert.metrics.predictions import Prediction
from octobert.model.base import Model
from octobert.pipeline.dataset import Dataset
from octobert.pipeline.experiment import PLANNED, Experiment
from octobert.pipeline.measurement import Measurement
from octobert.pipeline.variant_run import VariantRun, check_duration
from octobert.pipeline.variants import check_variants, seeds_of, variant_profile, variant_settings

# The settings that decide a study's splits, tokens and cached features.
DATASET_SETTINGS: dict[str, Any] = {
    "world": True,
    "gova": True,
    "model": {"text", "vocabulary", "positions"},
    "training": {"precision"},
}


class Study:
    """A profile together with its data, and the folder that receives everything it makes.

    A study builds each stage when it is first needed, and keeps the slow ones on disk.

    Args:
        profile: The name of a profile in `params/`, or the path of a YAML file.
        data: A corpus, unless the profile generates its own scenes.
        out: The folder for caches, models and results. The default is `runs/<profile>`.
        seed: One seed to use in place of the profile's.
        overrides: Changes to the profile, such as `{"training.steps": 200}`.
        recorded: Whether `flickr-cpu` may be opened without data. Such a study is not `live`: it
            trains nothing, and reads the precomputed results that come with the package.
    """

    def __init__(
        self,
        profile: str | Path = "demo",
        data: str | Path | None = None,
        out: str | Path | None = None,
        seed: int | None = None,
        overrides: Mapping[str, Any] | None = None,
        recorded: bool = False,
    ) -> None:
        self.profile = load_profile(profile, overrides)
        if seed is not None:
            self.profile = self.profile.changed({"seed": seed, "seeds": []})
        elif self.profile.seeds and self.profile.seed not in self.profile.seeds:
            self.profile = self.profile.changed({"seed": min(self.profile.seeds)})
        # papermill passes `-p out 2024` as a number.
        self.data = Path(str(data)).expanduser().resolve() if data else None
        self.out = Path(str(out or runs_folder() / self.profile.name)).expanduser().resolve()
        if self.profile.world and self.data:
            raise InputError(
                f"The {self.profile.name} profile generates its scenes and reads no data folder. "
                f"For {data}, use the profile flickr-cpu, own or paper."
            )
        self.live = bool(self.profile.world or self.data)
        if not self.live:
            check_recorded(self.profile, recorded)
        self.source = source_of(self.data) if self.live else FLICKR
        self.cache, self.figures = self.out / "cache", self.out / "figures"
        self.outcomes = self.out / "outcomes" if self.live else RECORDED
        self.device = choose_device(self.profile.runtime.device)
        self.dataset = Dataset(self.profile, self.data, self.cache)
        self._still_to_take = set(self.profile.runtime.measure_only)

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        """Return a copy with other settings. It shares the dataset, unless they change that."""
        study = copy.copy(self)
        study.profile = self.profile.changed(overrides)
        study.device = choose_device(study.profile.runtime.device)
        before = self.profile.model_dump(include=DATASET_SETTINGS)
        if study.profile.model_dump(include=DATASET_SETTINGS) != before:
            study.dataset = Dataset(study.profile, self.data, self.cache)
        return study

    @property
    def is_as_published(self) -> bool:
        """Whether it reads the precomputed results, and analyses them with the default settings."""
        analysis = {"seeds", "predictors"}
        published = load_profile(PHOTOGRAPHS).model_dump(include=analysis)
        return not self.live and self.profile.model_dump(include=analysis) == published

    @property
    def captions(self) -> list[Caption]:
        return self.dataset.captions

    @property
    def gova(self) -> Gova:
        """The splits: `pretraining`, `validation`, `seen_tests`, `unseen_tests` and `shots`."""
        return self.dataset.gova

    @property
    def features(self) -> FeatureCache | None:
        """Every image's cached features, if the profile sees images at one fixed size."""
        return self.dataset.features(self.profile.model, (c.picture for c in self.captions))

    def run(self, variant: str = "octobert", step: int | None = None) -> VariantRun:
        """Find a variant's training run, without training it.

        Args:
            variant: A name from `params/variants.yml`, or from the profile's `variants`.
            step: A step of pre-training at which a snapshot is kept. The default is the last.

        Returns:
            The run. `run.model()` loads its trained model, `run.log()` is a table of its losses and
            validation scores, and `run.folder` holds its files.
        """
        return VariantRun(self.dataset, self.profile, variant, step)

    def train(
        self, variant: str = "octobert", step: int | None = None, trunk: VariantRun | None = None
    ) -> VariantRun:
        """Train a variant, resume its training, or find that it has finished.

        Args:
            variant: A name from `params/variants.yml`, or from the profile's `variants`.
            step: The snapshot to pause at, or for a fine-tuning, the one to start from.
            trunk: A paused run with the same first steps, whose checkpoint this one continues.

        Returns:
            The run, as `run` describes it.
        """
        check_variants(self.profile, variant)
        if not any(self.out.glob(f"models/{variant}-*/model.safetensors")):
            check_duration(variant_profile(self.profile, variant))  # before the data is read
        family = variant_settings(self.profile, variant).parent or variant
        lock_file = self.cache / "locks" / f"training-{family}-{self.profile.seed}"
        with lock(lock_file) if self.profile.runtime.wait_for_others else nullcontext():
            run = self.run(variant, step)
            if trunk and not run.finished:
                run.branch_from(trunk, trunk.step)
            run.train()
        return run

    def model(self, variant: str | None = None, step: int | None = None) -> Model:
        """Train a variant if need be, and load it.

        Args:
            variant: The variant's name. The default is the profile's `checkpoint`, or OctoBERT.
            step: A snapshot of pre-training. For a fine-tuned variant, fine-tuning starts there.
                The default is the end of pre-training.
        """
        if variant is None and self.profile.checkpoint:
            return load_model(self.profile.checkpoint)
        return self.train(variant or "octobert", step).model()

    def test(self, model: Model, tests: Sequence[Cloze]) -> list[Prediction]:
        """Evaluate a model, and return one prediction for each test example.

        Args:
            model: The model.
            tests: The test examples, such as `study.gova.seen_tests`.
        """
        features = self.dataset.features(model.settings, [test.picture for test in tests])
        size = self.profile.runtime.micro_batch
        return evaluate(model.to(self.device), tests, features, batch_size=size)

    def controls(self, model: Model, tests: Sequence[Cloze]) -> dict[str, list[Prediction]]:
        """Evaluate the controls `wrong-image`, `whole-image-box` and `unigram-guess`.

        Args:
            model: The model that is shown the wrong images.
            tests: The test examples.

        Returns:
            Each control's predictions, under its name.
        """
        features = self.dataset.features(model.settings, [test.picture for test in tests])
        counts, size = self.dataset.token_counts, self.profile.runtime.micro_batch
        return controls(model.to(self.device), tests, features, counts, size)

    def each(self, *variants: str) -> Iterator[tuple[Self, str]]:
        """Loop over the training runs of some variants: each variant under each of its seeds.

        Args:
            *variants: The variants' names.

        Yields:
            The study under one seed, and the variant's name. A study that only reads precomputed
            results has nothing to train, and yields nothing.
        """
        for variant in variants if self.live else ():
            for seed in seeds_of(self.profile, variant):
                yield self.changed({"seed": seed}), variant

    def measure(
        self,
        experiment: Experiment,
        models: Sequence[str] | None = None,
        seeds: Sequence[int] | None = None,
    ) -> pd.DataFrame:
        """Run an experiment on some models under each seed, or load its stored results.

        A study without data loads the precomputed results. The study's own experiments train the
        models that they need. Train those of your own experiment first.

        Args:
            experiment: A function that was decorated with `experiment`.
            models: The variants to measure. The default is those that `params/experiments.yml`
                lists for the experiment, or else OctoBERT.
            seeds: By default, the profile's.

        Returns:
            The experiment's tables one below the other, with the columns `model` and `seed` added.
        """
        if models is None:
            entry = PLANNED.get(experiment.name)
            models = entry.models_under(self.profile) if entry else ["octobert"]
        wanted = {m: seeds or seeds_of(self.profile, m, experiment.one_seed) for m in models}
        if not self.live:
            return self._load_precomputed(experiment, wanted)

        measurements = [
            Measurement(self, experiment, m, seed) for m in wanted for seed in wanted[m]
        ]
        if self.profile.runtime.measure_only:
            self._take_selected(measurements)
            return pd.DataFrame()
        for measurement in measurements:
            measurement.take()
        tables = [read_outcomes(experiment.name, [m], wanted[m], self.outcomes) for m in wanted]
        return pd.concat(tables or [pd.DataFrame()], ignore_index=True)

    def _take_selected(self, measurements: Sequence[Measurement]) -> None:
        """Take only the measurements that `record` asked for, and stop after the last of them."""
        for measurement in measurements:
            if measurement.id in self._still_to_take:
                measurement.take()
                self._still_to_take.remove(measurement.id)
        if not self._still_to_take:
            raise SelectionMeasured("Everything in runtime.measure_only has been measured.")

    def _load_precomputed(
        self, experiment: Experiment, wanted: Mapping[str, Sequence[int]]
    ) -> pd.DataFrame:
        """Load the results that come with the package. Every row keeps the seed that made it."""
        precomputed, tables = load_profile(PHOTOGRAPHS), []
        for model, seeds in wanted.items():
            available = seeds_of(precomputed, model, experiment.one_seed)
            if {*seeds} <= {*precomputed.seeds} and not {*seeds} & {*available}:
                _warn(f"{experiment.name} of {model} was precomputed for seed {available[0]} only.")
                seeds = available
            table = read_outcomes(experiment.name, [model], seeds, RECORDED)
            if missing := sorted({*seeds} - {*table["seed"]}):
                raise NotRecorded(
                    f"{experiment.name} of {model} has not been precomputed for seed {missing[0]}. "
                    "Give --data (in a notebook, `data`) to compute it."
                )
            tables.append(table)
        if tables and not experiment.planned:
            _warn(
                f"Your function for the experiment {experiment.name!r} differs from the one that "
                "produced the precomputed results. It has not been run, and the results shown are "
                'those of the original function. To run yours, set `profile = "demo"`, or set '
                "`data` to a folder of Flickr30K Entities."
            )
        return pd.concat(tables or [pd.DataFrame()], ignore_index=True)


def _warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)
