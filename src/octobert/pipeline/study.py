"""A profile with its data: the object through which notebooks train, test and measure."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd

from octobert.data.gova import Gova
from octobert.data.readers.corpus import FLICKR, source_of
from octobert.data.records import Caption, Cloze
from octobert.errors import InputError, NotRecorded
from octobert.features import FeatureCache
from octobert.metrics.evaluation import controls, evaluate
from octobert.metrics.predictions import Prediction
from octobert.model.base import Model
from octobert.models import load_model
from octobert.pipeline.dataset import Dataset
from octobert.pipeline.measuring import Experiment, Task, seeds_of
from octobert.pipeline.outcomes import read_outcomes
from octobert.pipeline.profiles import check_recorded, load_profile
from octobert.pipeline.runs import VariantRun, check_duration
from octobert.pipeline.variants import check_variants, variant_profile
from octobert.storage import RECORDED, runs_folder
from octobert.training.distributed import choose_device


class Study:
    """A profile with its data folder, and the folder `out` that receives everything it makes.

    With `recorded`, the profile whose outcomes come with the package needs no data. Such a study
    is not `live`: it can only read them.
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

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        """Return a copy with other settings. It shares the dataset, unless they change that."""
        study = copy.copy(self)
        study.profile = self.profile.changed(overrides)
        data = {"world": True, "gova": True, "model": {"text", "vocabulary", "positions"}}
        if study.profile.model_dump(include=data) != self.profile.model_dump(include=data):  # type: ignore[arg-type]
            study.dataset = Dataset(study.profile, self.data, self.cache)
        return study

    @property
    def captions(self) -> list[Caption]:
        return self.dataset.captions

    @property
    def gova(self) -> Gova:
        return self.dataset.gova

    @property
    def features(self) -> FeatureCache | None:
        """Every picture's cached features, if the profile sees images at one fixed size."""
        return self.dataset.features(self.profile.model, (c.picture for c in self.captions))

    def run(self, variant: str = "octobert", step: int | None = None) -> VariantRun:
        """Find a variant's run, trained or not. Other settings, data or code give another."""
        return VariantRun(self.dataset, self.profile, variant, step)

    def train(
        self, variant: str = "octobert", step: int | None = None, trunk: VariantRun | None = None
    ) -> VariantRun:
        """Train a variant as far as `step`, resume it, or find it done.

        If its first steps are those of a paused `trunk`, it goes on from that run's checkpoint.
        """
        check_variants(self.profile, variant)
        if not any(self.out.glob(f"models/{variant}-*/model.safetensors")):
            check_duration(variant_profile(self.profile, variant))  # before the data is read
        run = self.run(variant, step)
        if trunk and not run.finished:
            run.branch_from(trunk, trunk.step)
        run.train()
        return run

    def model(self, variant: str | None = None, step: int | None = None) -> Model:
        """Train a variant if need be, and load it. The default is `checkpoint`, or OctoBERT."""
        if variant is None and self.profile.checkpoint:
            return load_model(self.profile.checkpoint)
        return self.train(variant or "octobert", step).model()

    def test(self, model: Model, tests: Sequence[Cloze]) -> list[Prediction]:
        features = self.dataset.features(model.settings, [test.picture for test in tests])
        size = self.profile.runtime.micro_batch
        return evaluate(model.to(self.device), tests, features, batch_size=size)

    def controls(self, model: Model, tests: Sequence[Cloze]) -> dict[str, list[Prediction]]:
        features = self.dataset.features(model.settings, [test.picture for test in tests])
        counts, size = self.dataset.token_counts, self.profile.runtime.micro_batch
        return controls(model.to(self.device), tests, features, counts, size)

    def each(self, *variants: str) -> Iterator[tuple[Self, str]]:
        """Yield the study under each seed, with each variant to train. A recorded one has none."""
        for variant in variants if self.live else ():
            for seed in seeds_of(self.profile, variant):
                yield self.changed({"seed": seed}), variant

    def measure(self, experiment: Experiment, models: Sequence[str]) -> pd.DataFrame:
        """Return an experiment's outcomes for some models, in all of their seeds.

        Each is measured now, or reused if its key still holds. With no data it is read as recorded.
        """
        tables = []
        for model in models:
            seeds = seeds_of(self.profile, model, experiment.one_seed)
            for seed in seeds if self.live else ():
                Task(self, experiment, model, seed).measure()
            table = read_outcomes(experiment.name, [model], seeds, self.outcomes)
            if table.empty and not self.live:  # what has one recorded seed stands in for any
                table = read_outcomes(experiment.name, [model], [0]).assign(seed=seeds[0])
                if table.empty:
                    raise NotRecorded(f"{experiment.name} of {model} is not recorded. Give --data.")
            tables.append(table)
        return pd.concat(tables or [pd.DataFrame()], ignore_index=True)
