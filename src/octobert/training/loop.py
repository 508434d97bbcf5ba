"""The pre-training loop: it logs, validates, saves and resumes."""

import math
import shutil
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from octobert.core.errors import InputError, TrainingError
from octobert.core.settings import Profile
from octobert.core.storage import atomic
from octobert.data.records import Cloze
from octobert.inputs.batches import Batch
from octobert.inputs.feature_cache import FeatureCache
from octobert.inputs.tokens import Example
from octobert.metrics.evaluation import cloze_batch, evaluate, run_model
from octobert.metrics.scores import score
from octobert.model.base import Model
from octobert.model.files import write_model
from octobert.model.losses import count_targets
from octobert.training.distributed import ProcessGroup, ignore_stop_signals, stop_requests
from octobert.training.loader import BatchLoader
from octobert.training.optimisers import learning_rates
from octobert.training.run import Run
from octobert.training.trainer import Trainer

WATCHED = ("hr@1", "log_ppl", "iou_all", "g_hr@1_all", "log_g_ppl_all")  # on validation
PROBES_PER_DECADE, PROBED_CAPTIONS = 10, 128
MIN_GAIN = 0.01  # in validation log G-PPL, for which two rounds earn another


@dataclass(frozen=True)
class Job:
    """Everything that one run needs."""

    name: str
    run: Run
    profile: Profile
    examples: Sequence[Example]
    features: FeatureCache | None
    start: Callable[[], Model]  # gives the model of step 0
    validation: Sequence[Cloze]
    probed: bool = False  # whether to log its word predictions at log-spaced steps
    pause: int | None = None  # the step after which it saves and returns, unfinished


def log_spaced(last: int) -> set[int]:
    """List the steps 1 to 6, 8, 10, 13, 16, 20 and so on, and the last one."""
    powers = range(math.ceil(PROBES_PER_DECADE * math.log10(last)))
    return {round(10 ** (power / PROBES_PER_DECADE)) for power in powers} | {last}


def train(job: Job) -> None:
    """Train into the job's run, from its checkpoint if it has one."""
    group = ProcessGroup(job.profile.runtime)
    loader = BatchLoader(job.examples, job.profile, job.features, group.rank, group.size)
    torch.manual_seed(job.profile.seed)
    trainer = Trainer(job.start(), job.profile, group)
    with job.run.writing() if group.is_main else nullcontext():
        _Loop(job, trainer, loader).complete()


def _packed(batches: Any) -> list[Batch]:
    """Put each batch's images in one buffer, since a worker opens a file for each that it sends."""
    packed = []
    for batch in batches:
        flat = torch.cat([image.flatten() for image in batch.images])
        parts = zip(
            flat.split([image.numel() for image in batch.images]), batch.images, strict=True
        )
        packed.append(batch._replace(images=[part.view_as(image) for part, image in parts]))
    return packed


class _Loop:
    def __init__(self, job: Job, trainer: Trainer, loader: BatchLoader) -> None:
        self.job, self.trainer, self.loader, self.group = job, trainer, loader, trainer.group
        run, profile = self.run, self.profile = job.run, job.profile
        self.snapshots = profile.training.snapshot_steps
        self.round_ends = profile.training.round_ends if profile.training.rounds > 1 else []
        self.probed = log_spaced(profile.training.last_step).union(self.snapshots)
        metadata = (
            trainer.load(run.checkpoint_file, run.key) if run.checkpoint_file.exists() else {}
        )
        self.done = self.saved = metadata.get("step", 0)
        self.started = time.monotonic() - metadata.get("seconds", 0)
        self.recent: list[dict[str, Tensor]] = []
        # Every process reads the checkpoint for itself, so all must have found the same one.
        if self.group.sum(torch.tensor(self.done)) != self.done * self.group.size:
            raise TrainingError(f"{run.folder}: every machine must share this folder")
        if self.group.is_main:
            run.rewind(self.done)
            if not (self.done and run.settings_file.exists()):
                profile.save(run.settings_file)

    def complete(self) -> None:
        runtime, steps = self.profile.runtime, len(self.loader)
        quiet: dict[str, Any] = {} if self.group.is_main else {"disable": True}
        bar = tqdm(desc=self.job.name, initial=self.done, total=steps, mininterval=1, **quiet)
        converged = self._converged()
        with stop_requests() as requested, bar, closing(self._load()) as loaded:
            for batches in () if converged else loaded:
                flag = torch.tensor([float(requested.is_set())])
                shared = self.group.sum(torch.cat([count_targets(batches), flag]))
                self._seed_dropout()
                self.recent.append(self.trainer.update(self.done, batches, shared[:2]))
                self.done += 1
                bar.update()
                if self.group.is_main:
                    self._observe()

                last, stopping = self.done in (steps, *self.round_ends), bool(shared[2])
                pausing = self.done == self.job.pause
                validating = last or self.done % runtime.validate_every == 0
                saving = last or stopping or pausing or self.done % runtime.checkpoint_every == 0
                if saving or validating or self.done % runtime.log_every == 0:
                    bar.set_postfix(loss=f"{self._log(validating):.2f}")
                if saving:
                    self._save()
                if converged := self._converged():
                    break
                if stopping and self.done < steps:
                    raise TrainingError(
                        f"Stopped and saved at step {self.done}. The same command resumes."
                    )
                if pausing:
                    break
            if self.group.is_main and (converged or self.done == steps):
                self._finish()
            self.group.sum(torch.zeros(1))  # no process returns before the model is on the disk

    def _converged(self) -> bool:
        """Say whether a round has just ended that, with the one before, gained next to nothing.

        One such round can be chance: an early one gains about as much as two runs differ.
        """
        if self.done not in self.round_ends[2:]:
            return False
        gained = False
        if self.group.is_main:
            losses = [*self.run.validation_losses(self.round_ends)]
            gained = min(losses[-2:]) < min(losses[:-2]) - MIN_GAIN
        return not self.group.sum(torch.tensor(float(gained)))

    def _finish(self) -> None:
        if self.done not in self.round_ends:
            write_model(self.trainer.model, self.run.model_file, {})
            return
        best = self.run.best_step(self.round_ends)
        with atomic(self.run.model_file) as scratch:
            shutil.copy(self.run.snapshot_file(best), scratch)

    def _load(self) -> Generator[list[Batch], None, None]:
        loader = DataLoader(
            cast(Dataset[list[Batch]], self.loader),
            batch_size=None,
            collate_fn=_packed if self.profile.runtime.workers else lambda batches: batches,
            sampler=range(self.done, len(self.loader)),
            num_workers=self.profile.runtime.workers,
            pin_memory=self.group.device.type == "cuda",
            worker_init_fn=ignore_stop_signals,
        )
        batches: Any = iter(loader)
        try:
            yield from batches
        except InputError as error:  # from a worker it arrives wrapped in a traceback
            raise InputError(str(error).split("InputError: ")[-1].strip()) from error
        finally:  # or a traceback keeps the workers, which ignore the signal that comes at exit
            if loader.num_workers:
                batches._shutdown_workers()

    def _seed_dropout(self) -> None:
        entropy = np.random.SeedSequence([self.profile.seed, self.done, self.group.rank])
        seed = int(entropy.generate_state(1)[0])
        if self.group.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    def _observe(self) -> None:
        """Probe and keep snapshots before the step's checkpoint, so a resumed run lacks none."""
        if self.job.probed and self.done in self.probed:
            self.run.append(self.run.probe_file, {"step": self.done, **self._probe()})
        if self.done in (*self.snapshots, *self.round_ends):
            write_model(self.trainer.model, self.run.snapshot_file(self.done), {})

    # Compiling for evaluation too would use up torch's allowance of eight graphs a function.
    def _validate(self) -> dict[str, float]:
        job, size = self.job, self.profile.runtime.micro_batch
        with torch.compiler.set_stance("force_eager"):
            scores = score(evaluate(self.trainer.model, job.validation, job.features, None, size))
        return {f"val_{name}": scores[name] for name in WATCHED if name in scores}

    def _probe(self) -> dict[str, list[float]]:
        """Average each token's log-probability over some validation captions' masks.

        They are masked as the model is trained, and alike for all variants and steps.
        """
        model, size = self.trainer.model, self.profile.runtime.micro_batch
        captions = list(dict.fromkeys(test.caption for test in self.job.validation))
        rng, logits = np.random.default_rng(0), []
        chosen = [captions[index] for index in rng.permutation(len(captions))[:PROBED_CAPTIONS]]
        examples = self.loader.tokeniser.examples(chosen)
        items = [self.loader.mask(example, turn, rng) for turn, example in enumerate(examples)]
        for start in range(0, len(items), size):
            chunk = items[start : start + size]
            batch = cloze_batch(model, chunk, [m.example.picture for m in chunk], self.job.features)
            with torch.compiler.set_stance("force_eager"):
                logits.append(run_model(model, batch).word_logits)
        means = torch.cat(logits).log_softmax(dim=-1).double().mean(dim=0)
        return {"mean_log_probs": means.round(decimals=5).tolist()}

    def _log(self, validating: bool) -> float:
        """Record the mean losses since the last call. Only here do they leave the device."""
        shares = torch.stack([torch.stack(list(step.values())) for step in self.recent])
        means = self.group.sum(shares.mean(dim=0).cpu()).tolist()
        values: dict[str, Any] = dict(zip(self.recent[0], means, strict=True))
        self.recent.clear()
        if not math.isfinite(values["loss"]):
            raise self._diverged("loss")
        if validating:
            self._check_weights()
        if self.group.is_main:
            if validating:
                values |= self._validate()
            rate = learning_rates(self.done - 1, self.profile.training)[0]
            self.run.append(self.run.log_file, self._progress() | {"rate": rate} | values)
        return values["loss"]

    def _save(self) -> None:
        self._check_weights()
        if self.group.is_main:
            self.trainer.save(self.run.checkpoint_file, self._progress() | {"key": self.run.key})
        self.saved = self.done

    def _progress(self) -> dict[str, Any]:
        return {"step": self.done, "seconds": round(time.monotonic() - self.started, 2)}

    def _check_weights(self) -> None:
        if not self.trainer.finite():
            raise self._diverged("weights")

    def _diverged(self, what: str) -> TrainingError:
        kept = (
            f"The checkpoint of step {self.saved} is intact" if self.saved else "Nothing was saved"
        )
        return TrainingError(
            f"The {what} stopped being finite by step {self.done}. {kept} in {self.run.folder}. "
            "Try a lower training.rate, or training.precision=float32."
        )
