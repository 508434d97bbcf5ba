"""A variant's training run: which folder holds it, and how it is started."""

import copy
import json
import shutil
import sys
import time
from functools import cache
from pathlib import Path
from statistics import fmean

import torch

from octobert.checkpoints.architectures import build_model, registered_code
from octobert.checkpoints.loading import load_model, weights_hash
from octobert.core.cache import CacheKey
from octobert.core.code_hash import package_code
from octobert.core.devices import choose_device
from octobert.core.errors import InputError, TrainingError
from octobert.core.hub import revision_of
from octobert.core.plugins import plugin_code
from octobert.core.precision import name_of, training_precision
from octobert.core.settings import ModelSettings, Profile
from octobert.core.storage import atomic, fingerprint
from octobert.data.readers.profiles import profile_file
from octobert.data.records import clozes_key
from octobert.inputs.batches import Batch
from octobert.model.base import Model
from octobert.model.heads import PositionHead
from octobert.pipeline.dataset import Dataset
from octobert.pipeline.variants import variant_profile, variant_settings
from octobert.training.distributed import count_processes, is_main_process, launch, under_torchrun
from octobert.training.loader import BatchLoader
from octobert.training.loop import Job, train
from octobert.training.run import Run, choose_folder, log_why_it_trains

# All the code that training uses.
TRAINING_CODE = (
    "core",
    "data",
    "inputs",
    "model",
    "metrics",
    "training",
    "baselines",
    "checkpoints",
    "pipeline/dataset.py",
    "pipeline/variant_run.py",
    "pipeline/variants.py",
)
ANSWERING_SETTINGS = {"box_rule", "min_presence"}  # of the model; they change no weight
TRIAL_HOURS = 1  # a longer run on pixels needs a GPU, or `--device cpu`


def weight_settings(profile: Profile, defaults: bool = False) -> str:
    """Hash the settings that can change the weights, with or without those at their defaults."""
    model = profile.model.model_dump(exclude_defaults=not defaults, exclude=ANSWERING_SETTINGS)
    training = profile.training.model_dump(exclude_defaults=not defaults, exclude={"snapshots"})
    return fingerprint(profile.seed, model, training)


class VariantRun(Run):
    """A variant at a `step` of pre-training, by default the last.

    For a variant with a parent, that is the step of the snapshot that its fine-tuning starts from.
    """

    def __init__(self, dataset: Dataset, base: Profile, variant: str, step: int | None) -> None:
        self.dataset, self.base, self.variant = dataset, base, variant
        self.profile = variant_profile(base, variant)
        parent = variant_settings(base, variant).parent
        self.parent = VariantRun(dataset, base, parent, step) if parent else None
        model, training = self.profile.model, self.profile.training
        self.step: int = self.parent.step if self.parent else step or training.last_step
        kept = sorted({*training.snapshot_steps, training.last_step})
        if not parent and step not in (None, *kept):
            raise InputError(f"{variant} is kept at steps {kept}, and not at {step}")
        self.pause = None if parent or self.step == training.last_step else self.step

        encoders = [part.name for part in (model.backbone, model.text, model.detector) if part]
        self._inputs = {
            "the settings": weight_settings(self.profile),
            "an encoder's revision": [revision_of(name) for name in encoders],
            "the training data": dataset.pretraining_hash,
            "the run that it starts from": self.parent and fingerprint(self.parent.key, self.step),
        }
        self._code = package_code(*TRAINING_CODE) | plugin_code(base.plugins)
        self._code |= registered_code(model)
        # The next three are kept out of the inputs, so that --reuse-old overlooks them.
        device = choose_device(self.profile.runtime.device)
        self._code["the precision"] = name_of(training_precision(training.precision, device))
        self._code["a setting's default value"] = weight_settings(self.profile, defaults=True)
        if training.rounds > 1:
            self._code["the validation examples"] = clozes_key(dataset.gova.validation)
        self.recipe = CacheKey(self._inputs, self._code)  # known before anything is trained
        self._find()

    def _find(self) -> None:
        """Choose the folder. That of a fine-tuning also depends on its parent's trained weights."""
        start = {"the weights that it starts from": str(self.parent.weights)} if self.parent else {}
        self.cache_key = CacheKey(self._inputs, self._code | start)
        folder = self.dataset.cache.with_name("models") / f"{self.variant}-{self.cache_key}"
        folder = choose_folder(folder, self.base.runtime.reuse_old)
        super().__init__(folder, self.cache_key.inputs_hash)
        self.file = self.snapshot_file(self.pause) if self.pause else self.model_file

    @property
    def weights(self) -> str | None:
        """The hash of its model's weights, or None until it has been trained."""
        return weights_hash(self.file) if self.file.exists() else None

    @property
    def trained_steps(self) -> int:
        """The steps of this run that its model has had: up to its best cycle, if several."""
        training = self.profile.training
        if training.rounds == 1:
            return self.pause or training.last_step
        return self.best_step(training.round_ends)

    def model(self) -> Model:
        if not self.file.exists():
            raise InputError(f"{self.variant} has not been trained: call `study.train` first")
        return self._load(self.file)

    def earlier_rounds(self) -> dict[int, Model]:
        """Train up to the last learning-rate cycle, and load the model after each earlier one."""
        ends, run = self.profile.training.round_ends[:-1], copy.copy(self)
        run.pause = max(ends, default=None)
        run._find()
        run.train()
        files = {end: run.snapshot_file(end) for end in ends}
        return {end: self._load(file) for end, file in files.items() if file.exists()}

    def _load(self, file: Path) -> Model:
        model, current = load_model(file), self.profile.model.model_dump(include=ANSWERING_SETTINGS)
        model.settings = model.settings.model_copy(update=current)
        return model.to(choose_device(self.profile.runtime.device))

    def untrained(self) -> Model:
        """Build the model of step 0, with the pre-trained encoders that it loads."""
        settings, captions = self.profile.model, self.dataset.gova.pretraining
        narrow = settings.vocabulary == "corpus"
        model = build_model(settings, self.dataset.vocabulary if narrow else None)
        model.words = frozenset(word for caption in captions for word in caption.text.split())
        return model

    def initial(self) -> Model:
        """Return the model that it starts from. A position head unlike its parent's starts anew."""
        if not self.parent:
            return self.untrained()
        model, settings = self.parent.model(), self.profile.model
        if model.settings.head != settings.head:
            model.settings, model.position_head = settings, PositionHead(settings)
        return model

    def train(self) -> None:
        """Train as far as `step`, from the checkpoint if there is one."""
        if self.parent:
            self.parent.train()
            self._find()
        if self.pause and not self.parent and (self.finished or self.last_logged >= self.pause):
            self._remake_snapshot(self.pause)
        if self.file.exists() or self.finished:  # rounds may end before the pause
            return
        dataset, profile = self.dataset, self.profile
        if is_main_process():
            log_why_it_trains(self.variant, self.folder, self.cache_key, dataset.cache)
        # A whole RoBERTa is slow, so it takes all the tests only if they decide when it stops.
        slow = profile.model.architecture == "language" and profile.training.rounds == 1
        validation = dataset.gova.validation[:: 10 if slow else 1]
        pictures = [e.picture for e in dataset.examples] + [test.picture for test in validation]
        features = dataset.features(profile.model, pictures)
        BatchLoader(dataset.examples, profile, features).fill(choose_device(profile.runtime.device))
        if (processes := count_processes(profile.runtime)) > 1 and not under_torchrun():
            self._launch(processes)
            return
        probed = variant_settings(self.base, self.variant).probed
        data = dataset.examples, features, self.initial, validation
        train(Job(self.variant, self, profile, *data, probed, self.pause))

    def _launch(self, processes: int) -> None:
        """Start several processes, which each take up this run in `__main__.py`."""
        profile = profile_file(self.base, self.dataset.cache)
        job = [profile, self.dataset.folder, self.dataset.cache, self.variant, self.step]
        launch("octobert.pipeline", json.dumps(job, default=str), processes)
        if not (self.file.exists() or self.finished):
            raise TrainingError("Training stopped early, for the reason that it printed above")

    def _remake_snapshot(self, step: int) -> None:
        """If the run passed this step without keeping it, train that far again."""
        if self.file.exists():
            return
        share = step / self.profile.training.steps
        shorter = self.base.changed({"training.stop": share, "experiments.short": share})
        (again := VariantRun(self.dataset, shorter, self.variant, None)).train()
        if variant_settings(self.base, self.variant).probed:
            self.append(self.probe_file, {"step": step, **again.probes().loc[step]})
        with atomic(self.file) as scratch:
            shutil.copy(again.model_file, scratch)


def check_duration(profile: Profile) -> None:
    """Refuse a long run on pixels on a CPU, unless the CPU was asked for by name."""
    training, device = profile.training, choose_device(profile.runtime.device)
    captions = training.last_step * training.batch_size
    if device.type != "cpu" or profile.model.image.square or captions < 1000:
        return
    side = round(fmean(training.augmentation.short_sides))
    hours = captions * _seconds_per_caption(profile.model, side, training.captions_per_image) / 3600
    if hours > TRIAL_HOURS:
        length = f"{hours / 24:,.0f} days" if hours > 48 else f"{hours:.1f} hours"
        message = f"One run of {profile.name} would take roughly {length} on this CPU."
        if profile.runtime.device != "cpu":
            raise InputError(
                f"{message} torch finds no GPU. Give --device cpu to go on all the same, or "
                "--set training.steps=30 for a trial."
            )
        print(message, file=sys.stderr)


@cache
def _seconds_per_caption(settings: ModelSettings, side: int, captions: int) -> float:
    """Time two forward and backward passes over one blank picture's captions."""
    ids, empty = torch.full((captions, 17), 5), torch.empty(0)
    image, first = torch.zeros(side, side * 4 // 3, 3, dtype=torch.uint8), ids[:, 0] * 0
    batch = Batch([image], first, ids, ids > 0, first, first, empty, empty, [0] * captions)
    with torch.random.fork_rng([]):
        model, seconds = build_model(settings), []
        for _ in range(2):
            started = time.perf_counter()
            model(batch).word_logits.sum().backward()
            seconds.append(time.perf_counter() - started)
    return min(seconds) / captions
