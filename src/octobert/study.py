"""A profile's models and their predictions, each made once and reused while its inputs stand.

materials → training runs → predictions
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from octobert.data.batches import Batch
from octobert.data.features import clozes_key
from octobert.data.records import Cloze
from octobert.data.stream import mask_tokens
from octobert.data.tokens import Masked
from octobert.errors import InputError, TrainingError
from octobert.evaluation.cloze import cloze_batch, locate, take_tests
from octobert.evaluation.controls import unigram_guess, whole_image_box, wrong_pictures
from octobert.evaluation.predictions import Prediction, read_predictions, write_predictions
from octobert.evaluation.scoring import score
from octobert.evaluation.unigram import unigram_kl
from octobert.mapping.gaps import gather_experience
from octobert.materials import Materials
from octobert.model.base import Model
from octobert.model.building import build_model
from octobert.model.files import read_model, save_model
from octobert.model.loading import load_model
from octobert.model.reader import Reader
from octobert.storage import fingerprint
from octobert.training.launcher import launch
from octobert.training.runs import Run
from octobert.training.team import count_processes, under_torchrun
from octobert.training.trainer import Job, train
from octobert.variants import ABLATIONS, parent_of, variant_profile

WATCHED = ("hr@1", "log_ppl", "iou_all", "g_hr@1_all", "log_g_ppl_all")  # during training
PROBED_CAPTIONS = 128


class Study(Materials):
    """A profile with its data folder, and the folder `out` that receives everything it makes.

    A model is named by a variant and a `step` of pre-training, by default the last. For a variant
    that is fine-tuned from another, it is the step of the snapshot that the fine-tuning starts at.
    """

    @property
    def short_step(self) -> int:
        """The step at which the ablations and the stand-in baselines stop."""
        return self.profile.training.step_at(self.profile.experiments.short)

    def run(self, variant: str = "octobert", step: int | None = None) -> Run:
        """Where a variant trains. Other settings or data give another folder."""
        return Run(self.out / "models" / f"{variant}-{self._run_key(variant, step)}")

    def train(
        self, variant: str = "octobert", step: int | None = None, until: int | None = None
    ) -> Run:
        """Train a variant, resume it, or find it finished. It pauses at the snapshot `until`."""
        profile, run = variant_profile(self.profile, variant), self.run(variant, step)
        pause = None if self._kept(variant, until) == profile.training.last_step else until
        if run.reached(pause):
            return run
        if parent := parent_of(variant):
            self.train(parent, until=step)
        features = self.features_for(profile.model)
        processes = count_processes(profile.runtime)
        if processes > 1 and not under_torchrun():
            arguments = [f"--profile={self.profile_file()}", f"--variant={variant}"]
            arguments += [f"--data={self.data}"] if self.data else []
            arguments += [f"--from-step={step}"] if step else []
            arguments += [f"--until-step={pause}"] if pause else []
            launch(["train", f"--out={self.out}", *arguments], processes)
            if not run.reached(pause):
                raise TrainingError("Training stopped early, for the reason that it printed above")
            return run
        job = Job(
            name=variant,
            run=run,
            key=self._run_key(variant, step),
            profile=profile,
            examples=self.examples,
            features=features,
            start=lambda: self.model(parent, step) if parent else self.untrained(variant),
            validate=self._validate,
            probe=self._probe if variant in ABLATIONS else None,
            pause=pause,
        )
        train(job)
        return run

    def untrained(self, variant: str = "octobert") -> Model:
        """A variant as its training starts, with the pre-trained encoders that it loads."""
        settings = variant_profile(self.profile, variant).model
        return build_model(settings, self.vocabulary if settings.vocabulary == "corpus" else None)

    def model(self, variant: str | None = None, step: int | None = None) -> Model:
        """A trained variant. By default, the profile's `checkpoint` or else our own OctoBERT."""
        if variant is None and self.profile.checkpoint:
            return load_model(self.profile.checkpoint)
        variant = variant or "octobert"
        step = self._step(variant, step)
        if parent_of(variant) or step == self._step(variant, None):
            return self.train(variant, step).model()
        return read_model(self.train(variant, until=step).snapshot_file(step))

    def teachable(self) -> Model:
        """Our OctoBERT, with the stored states that `learn` needs. They join its model file."""
        model, training = self.model("octobert").to(self.device), self.profile.training
        # A trial of a few steps should not spend longer on this than it did on training.
        affordable = max(training.last_step * training.batch_size // 10, 100)
        count = min(self.profile.fast_mapping.experience, affordable)
        captions, known = self.gova.pretraining, model.word_head.experience
        released = self.profile.baselines.language_model
        reader, counts = Reader(released.name, released.layers), self.token_counts
        if known is None or (len(known.states), known.reader) != (count, reader):
            experience = gather_experience(model, captions, counts, self.features, reader, count)
            model.word_head.experience = experience.to(self.device)
            save_model(model, self.run().model_file)
        return model

    def model_key(self, variant: str, step: int | None = None) -> str:
        """A name for `model(variant, step)`, known before it is trained."""
        return fingerprint(self._run_key(variant, step), self._step(variant, step))

    def test(self, model: Model, tests: Sequence[Cloze], wrong: bool = False) -> list[Prediction]:
        """A model's predictions. With `wrong`, it is shown another test's picture."""
        return take_tests(
            model.to(self.device),
            tests,
            self.features_for(model.settings),
            wrong_pictures(tests) if wrong else None,
            self.profile.runtime.micro_batch,
        )

    def locate(self, model: Model, tests: Sequence[Cloze]) -> list[Prediction]:
        """A model's boxes for each test's word, which it is shown."""
        features = self.features_for(model.settings)
        return locate(model.to(self.device), tests, features, self.profile.runtime.micro_batch)

    def predictions(
        self, variant: str, tests: Sequence[Cloze], step: int | None = None
    ) -> list[Prediction]:
        """A trained variant's predictions, from the disk if they were made before."""
        maker = self.model_key(variant, step)
        return self.remembered(maker, tests, lambda: self.test(self.model(variant, step), tests))

    def remembered(
        self, maker: object, tests: Sequence[Cloze], make: Callable[[], list[Prediction]]
    ) -> list[Prediction]:
        """The result of `make`, kept under the tests and under `maker`: all else it depends on."""
        path = self.cache / "predictions" / f"{fingerprint(maker, clozes_key(tests))}.jsonl"
        if not path.exists():
            write_predictions(make(), path)
        return read_predictions(path)

    def controls(self, model: Model, tests: Sequence[Cloze]) -> dict[str, list[Prediction]]:
        """The predictions that stand beside a model's own."""
        vocabulary = model.word_head.vocabulary.cpu()
        return {
            "wrong-image": self.test(model, tests, wrong=True),
            "whole-image-box": whole_image_box(tests),
            "unigram-guess": unigram_guess(tests, self.tokeniser, self.token_counts, vocabulary),
        }

    def save_predictions(self, predictions: Sequence[Prediction], name: str) -> Path:
        path = self.out / "predictions" / f"{name}.jsonl"
        write_predictions(predictions, path)
        return path

    def _validate(self, model: Model) -> dict[str, float]:
        # A whole RoBERTa is many times slower than the others, and its curve is not plotted.
        stride = 10 if model.settings.architecture == "language" else 1
        scores = score(self.test(model, self.gova.validation[::stride]))
        return {name: scores[name] for name in WATCHED if name in scores}

    def _probe(self, model: Model) -> dict[str, float]:
        return {"unigram_kl": unigram_kl(model, self._probed(model), self.token_counts)}

    def _probed(self, model: Model) -> list[Batch]:
        items, size = self._masked_validation, self.profile.runtime.micro_batch
        chunks = (items[start : start + size] for start in range(0, len(items), size))
        features = self.features_for(model.settings)
        return [cloze_batch(model, c, [m.example.picture for m in c], features) for c in chunks]

    @cached_property
    def _masked_validation(self) -> list[Masked]:
        """Validation captions under pre-training's masks: the same for all variants and steps."""
        captions = list(dict.fromkeys(test.caption for test in self.gova.validation))
        rng, noise = np.random.default_rng(0), self.token_counts.nonzero()[0]
        chosen = [captions[index] for index in rng.permutation(len(captions))[:PROBED_CAPTIONS]]
        return [
            mask_tokens(example, self.profile.training, self.tokeniser.mask_id, noise, rng)
            for example in self.tokeniser.examples(chosen)
        ]

    def _step(self, variant: str, step: int | None) -> int:
        return self._kept(parent_of(variant) or variant, step)

    def _kept(self, variant: str, step: int | None) -> int:
        settings = variant_profile(self.profile, variant).training
        kept = sorted({*settings.snapshot_steps, settings.last_step})
        if step is not None and step not in kept:
            raise InputError(f"{variant} is kept at steps {kept}, and not at {step}")
        return step or settings.last_step

    def _run_key(self, variant: str, step: int | None) -> str:
        profile, parent = variant_profile(self.profile, variant), parent_of(variant)
        step = self._step(variant, step)
        start = self.model_key(parent, step) if parent else None
        return fingerprint(profile.seed, profile.model, profile.training, self.data_key, start)
