"""A profile's models and their predictions, each made once and reused while its inputs stand.

materials → training runs → predictions
"""

import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from octobert.cache import cached, fetch, store
from octobert.data.batches import Batch
from octobert.data.records import Cloze, clozes_key
from octobert.data.tokens import Masked, load_tokenizer
from octobert.errors import InputError, TrainingError
from octobert.few_shot.head import LanguagePrior
from octobert.few_shot.states import gather_experience
from octobert.metrics.evaluation import (
    cloze_batch,
    locate,
    take_tests,
    unigram_guess,
    whole_image_box,
    wrong_pictures,
)
from octobert.metrics.predictions import Prediction, write_predictions
from octobert.metrics.scores import score
from octobert.metrics.unigram import unigram_kl
from octobert.model.backbone import check_backbone
from octobert.model.base import Model
from octobert.model.files import read_model, save_model, weights_key
from octobert.models import build_model, load_model
from octobert.pipeline.data import StudyData
from octobert.pipeline.run_keys import find_run
from octobert.pipeline.variants import ABLATIONS, OTHER_ROWS, TABLE, parent_of, variant_profile
from octobert.storage import atomic, fingerprint
from octobert.training.distributed import count_processes, launch, under_torchrun
from octobert.training.duration import check_duration
from octobert.training.loader import BatchLoader, mask_tokens
from octobert.training.runs import Run
from octobert.training.trainer import Job, train

WATCHED = ("hr@1", "log_ppl", "iou_all", "g_hr@1_all", "log_g_ppl_all")  # during training
PROBED_CAPTIONS = 128


class Study(StudyData):
    """A profile with its data folder, and the folder `out` that receives everything it makes.

    A model is named by a variant and a `step` of pre-training, by default the last. For a variant
    that is fine-tuned from another, it is the step of the snapshot that the fine-tuning starts at.
    """

    @property
    def short_step(self) -> int:
        """The step at which the ablations and the stand-in baselines stop."""
        return self.profile.training.step_at(self.profile.experiments.short)

    def check(self, variants: Iterable[str] = ()) -> None:
        """Refuse, before any work, a backbone or a variant of the profile that cannot train."""
        base = self.profile.model
        for name in self.profile.variants:
            own = variant_profile(self.profile, name).model
            if name in TABLE or re.fullmatch(OTHER_ROWS, name):
                raise InputError(f"variants.{name}: Table 1 has a row of that name already")
            tokens = [load_tokenizer(text.name).get_vocab() for text in (base.text, own.text)]
            if tokens[0] != tokens[1] or own.vocabulary != base.vocabulary:
                raise InputError(f"variants.{name}: must keep the tokenizer and the vocabulary")
        for name in variants:
            if (own := variant_profile(self.profile, name).model).sees:
                check_backbone(own.backbone, own.image.square or own.image.short_side)

    def check_duration(self, variant: str = "octobert") -> None:
        """Before the data is read, as long as no run of the variant has got anywhere."""
        if not any(self.out.glob(f"models/{variant}-*/*.safetensors")):
            check_duration(variant_profile(self.profile, variant), self.device)

    def run(self, variant: str = "octobert", step: int | None = None) -> Run:
        """Where a variant trains. Other settings or data give another folder."""
        profile, parent = variant_profile(self.profile, variant), parent_of(variant)
        step = self._step(variant, step)
        start = fingerprint(self.run(parent).key, step) if parent else None
        return find_run(self.out / "models", variant, profile, self.data_key, start)

    def train(
        self, variant: str = "octobert", step: int | None = None, until: int | None = None
    ) -> Run:
        """Train a variant, resume it, or find it finished. It pauses at the snapshot `until`."""
        self.check([variant])
        self.check_duration(variant)
        profile, run = variant_profile(self.profile, variant), self.run(variant, step)
        pause = None if self._kept(variant, until) == profile.training.last_step else until
        if parent := parent_of(variant):
            self._follow_parent(run, parent, step)
        if run.reached(pause):
            if pause and not run.snapshot_file(pause).exists():
                self._remake_snapshot(variant, pause)
            return run
        check_duration(profile, self.device)
        features = self.features_for(profile.model, [own.picture for own in self.examples])
        if profile.training.mask_patterns:
            BatchLoader(self.examples, profile, features).fill(self.device)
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
            key=run.key,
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
        rule = variant_profile(self.profile, variant).model.box_rule
        return read_model(self.model_file(variant, step)).use_box_rule(rule)

    def model_file(self, variant: str, step: int | None = None) -> Path:
        """Where `model(variant, step)` is, once this call has trained it."""
        step = self._step(variant, step)
        if parent_of(variant) or step == self._step(variant, None):
            return self.train(variant, step).model_file
        return self.train(variant, until=step).snapshot_file(step)

    def trained_steps(self, variant: str, step: int | None = None) -> int:
        """The steps of a variant's own run that its model has had: its best round's, if several."""
        settings = variant_profile(self.profile, variant).training
        if settings.rounds == 1:
            return settings.last_step
        return int(self.train(variant, step).validation_losses(settings.round_ends).idxmin())

    def teachable(self, variant: str = "octobert") -> Model:
        """A variant with the stored states that `learn` needs. They join its model file."""
        model, training = self.model(variant).to(self.device), self.profile.training
        # A trial of a few steps should not spend longer on this than it did on training.
        affordable = max(training.last_step * training.batch_size // 10, 100)
        count = min(self.profile.fast_mapping.experience, affordable)
        captions, known = self.gova.pretraining, model.word_head.experience
        released = self.profile.baselines.language_model
        reader, counts = LanguagePrior(released.name, released.layers), self.token_counts
        if known is None or (len(known.states), known.reader) != (count, reader):
            experience = gather_experience(model, captions, counts, self.features, reader, count)
            model.word_head.experience = experience.to(self.device)
            save_model(model, self.run(variant).model_file)
        return model

    def model_key(self, variant: str, step: int | None = None) -> str:
        """A name for the answers of `model(variant, step)`, which this trains if need be."""
        rule = variant_profile(self.profile, variant).model.box_rule
        return fingerprint(self._weights_key(variant, step), rule)

    def weights(self) -> dict[str, str]:
        """A name for the weights of each run so far: its model's, or until then its snapshots'."""
        runs = map(Run, self.out.glob("models/*"))
        files = [
            path
            for run in runs
            for path in ([run.model_file] if run.finished else run.folder.glob("step-*"))
        ]
        return {path.relative_to(self.out).as_posix(): weights_key(path) for path in files}

    def has_weights(self, weights: Mapping[str, str]) -> bool:
        """Whether none of some earlier `weights()` has been deleted or trained again."""
        files = {self.out / name: key for name, key in weights.items()}
        return all(path.exists() and weights_key(path) == key for path, key in files.items())

    def test(self, model: Model, tests: Sequence[Cloze], wrong: bool = False) -> list[Prediction]:
        """A model's predictions. With `wrong`, it is shown another test's picture."""
        return take_tests(
            model.to(self.device),
            tests,
            self.features_for(model.settings, [test.picture for test in tests]),
            wrong_pictures(tests) if wrong else None,
            self.profile.runtime.micro_batch,
        )

    def locate(self, model: Model, tests: Sequence[Cloze]) -> list[Prediction]:
        """A model's boxes for each test's word, which it is shown."""
        features = self.features_for(model.settings, [test.picture for test in tests])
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
        path = self.cache / "predictions" / f"{fingerprint(maker, clozes_key(tests))}.json"
        return [Prediction(**own) for own in cached(path, lambda: [p.model_dump() for p in make()])]

    def controls(self, model: Model, tests: Sequence[Cloze]) -> dict[str, list[Prediction]]:
        """The predictions that stand beside a model's own."""
        vocabulary = model.word_head.vocabulary.cpu()
        return {
            "wrong-image": self.test(model, tests, wrong=True),
            "whole-image-box": whole_image_box(tests),
            "unigram-guess": unigram_guess(tests, self.tokeniser, self.token_counts, vocabulary),
        }

    def save_predictions(self, predictions: Sequence[Prediction], name: str) -> Path:
        path = self.results / "predictions" / f"{name}.jsonl"
        write_predictions(predictions, path)
        return path

    def _validate(self, model: Model) -> dict[str, float]:
        # A whole RoBERTa is many times slower than the others, so it takes all the tests only
        # if they decide when it stops.
        slow = model.settings.architecture == "language"
        stride = 10 if slow and self.profile.baselines.language_model.rounds == 1 else 1
        scores = score(self.test(model, self.gova.validation[::stride]))
        return {name: scores[name] for name in WATCHED if name in scores}

    def _probe(self, model: Model) -> dict[str, float]:
        return {"unigram_kl": unigram_kl(model, self._probed(model), self.token_counts)}

    def _probed(self, model: Model) -> list[Batch]:
        items, size = self._masked_validation, self.profile.runtime.micro_batch
        chunks = (items[start : start + size] for start in range(0, len(items), size))
        features = self.features_for(model.settings, [item.example.picture for item in items])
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

    def _weights_key(self, variant: str, step: int | None) -> str:
        return fingerprint(self.run(variant, step).key, weights_key(self.model_file(variant, step)))

    def _step(self, variant: str, step: int | None) -> int:
        return self._kept(parent_of(variant) or variant, step)

    def _kept(self, variant: str, step: int | None) -> int:
        settings = variant_profile(self.profile, variant).training
        kept = sorted({*settings.snapshot_steps, settings.last_step})
        if step is not None and step not in kept:
            raise InputError(f"{variant} is kept at steps {kept}, and not at {step}")
        return step or settings.last_step

    def _follow_parent(self, run: Run, parent: str, step: int | None) -> None:
        """A fine-tuning whose parent has since been trained again is put aside, and done anew."""
        if run.finished and not self.run(parent).folder.exists():
            return
        start, record = self._weights_key(parent, step), run.folder / "start.json"
        with self._building(run.key):
            if (before := fetch(record)) not in (None, start):
                aside = mkdtemp(prefix=f"{run.folder.name}-superseded-", dir=run.folder.parent)
                run.folder.replace(aside)
            if before != start:
                store(record, start)

    def _remake_snapshot(self, variant: str, step: int) -> None:
        """The run passed this step before it was asked to keep it, so train that far again."""
        run, steps = self.run(variant), variant_profile(self.profile, variant).training.steps
        shorter = self.changed({"training.stop": step / steps, "experiments.short": step / steps})
        again = shorter.train(variant)
        if variant in ABLATIONS:
            run.record({"step": step, **again.probes().loc[step]}, probe=True)
        with atomic(run.snapshot_file(step)) as scratch:
            shutil.copy(again.model_file, scratch)
