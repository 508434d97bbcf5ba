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

from octobert.data.batches import Batch
from octobert.data.tokens import Example
from octobert.errors import InputError, TrainingError
from octobert.features import FeatureCache
from octobert.model.base import Model
from octobert.model.files import save_model
from octobert.model.losses import count_targets
from octobert.pipeline.profiles import Profile
from octobert.storage import atomic
from octobert.training.distributed import ProcessGroup, ignore_stop_signals, stop_requests
from octobert.training.loader import BatchLoader
from octobert.training.optimisers import learning_rates
from octobert.training.runs import Run
from octobert.training.step import Trainer

Measure = Callable[[Model], dict[str, float]]
PROBES_PER_DECADE = 10
MIN_GAIN = 0.01  # in validation log G-PPL, for which a round earns another


@dataclass(frozen=True)
class Job:
    """Everything that one run needs."""

    name: str
    run: Run
    key: str  # names the settings and the data
    profile: Profile
    examples: Sequence[Example]
    features: FeatureCache | None
    start: Callable[[], Model]  # gives the model of step 0
    validate: Measure
    probe: Measure | None = None  # at log-spaced steps
    pause: int | None = None  # the step after which it saves and returns, unfinished


def log_spaced(last: int) -> set[int]:
    """The steps 1 to 6, 8, 10, 13, 16, 20 and so on, and the last one."""
    powers = range(math.ceil(PROBES_PER_DECADE * math.log10(last)))
    return {round(10 ** (power / PROBES_PER_DECADE)) for power in powers} | {last}


def train(job: Job) -> None:
    """Train into the job's run, from its checkpoint if it has one."""
    group = ProcessGroup(job.profile.runtime)
    stream = BatchLoader(job.examples, job.profile, job.features, group.rank, group.size)
    torch.manual_seed(job.profile.seed)
    learner = Trainer(job.start(), job.profile, group)
    with job.run.writing() if group.is_main else nullcontext():
        _Loop(job, learner).complete(stream)


class _Loop:
    def __init__(self, job: Job, learner: Trainer) -> None:
        run, key, profile = self.run, self.key, self.profile = job.run, job.key, job.profile
        self.job, self.learner, self.group = job, learner, learner.group
        self.snapshots = profile.training.snapshot_steps
        self.round_ends = profile.training.round_ends if profile.training.rounds > 1 else []
        self.probed = log_spaced(profile.training.last_step).union(self.snapshots)
        metadata = learner.load(run.checkpoint_file, key) if run.checkpoint_file.exists() else {}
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

    def complete(self, stream: BatchLoader) -> None:
        runtime, steps = self.profile.runtime, len(stream)
        quiet: dict[str, Any] = {} if self.group.is_main else {"disable": True}
        bar = tqdm(desc=self.job.name, initial=self.done, total=steps, mininterval=1, **quiet)
        converged = self._converged()
        with stop_requests() as requested, bar, closing(self._load(stream)) as loaded:
            for batches in () if converged else loaded:
                flag = torch.tensor([float(requested.is_set())])
                shared = self.group.sum(torch.cat([count_targets(batches), flag]))
                self._seed_dropout()
                self.recent.append(self.learner.update(self.done, batches, shared[:2]))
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
        """Whether a round has just ended that gained next to nothing on validation."""
        if self.done not in self.round_ends[1:]:
            return False
        gained = False
        if self.group.is_main:
            *earlier, latest = self.run.validation_losses(self.round_ends)
            gained = latest < min(earlier) - MIN_GAIN
        return not self.group.sum(torch.tensor(float(gained)))

    def _finish(self) -> None:
        if self.done not in self.round_ends:
            save_model(self.learner.model, self.run.model_file)
            return
        best = int(self.run.validation_losses(self.round_ends).idxmin())
        with atomic(self.run.model_file) as scratch:
            shutil.copy(self.run.snapshot_file(best), scratch)

    def _load(self, stream: BatchLoader) -> Generator[list[Batch], None, None]:
        loader = DataLoader(
            cast(Dataset[list[Batch]], stream),
            batch_size=None,
            sampler=range(self.done, len(stream)),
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
        """These come before the step's log and checkpoint, so a resumed run never lacks one."""
        if self.job.probe and self.done in self.probed:
            self.run.record({"step": self.done} | self._measure(self.job.probe), probe=True)
        if self.done in (*self.snapshots, *self.round_ends):
            save_model(self.learner.model, self.run.snapshot_file(self.done))

    def _measure(self, measure: Measure) -> dict[str, float]:
        # Compiling for evaluation too would use up torch's allowance of eight graphs a function.
        with torch.compiler.set_stance("force_eager"):
            return measure(self.learner.model)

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
                values |= {f"val_{k}": v for k, v in self._measure(self.job.validate).items()}
            rate = learning_rates(self.done - 1, self.profile.training)[0]
            self.run.record(self._progress() | {"rate": rate} | values)
        return values["loss"]

    def _save(self) -> None:
        self._check_weights()
        if self.group.is_main:
            self.learner.save(self.run.checkpoint_file, self._progress() | {"key": self.key})
        self.saved = self.done

    def _progress(self) -> dict[str, Any]:
        return {"step": self.done, "seconds": round(time.monotonic() - self.started, 2)}

    def _check_weights(self) -> None:
        if not self.learner.finite():
            raise self._diverged("weights")

    def _diverged(self, what: str) -> TrainingError:
        kept = (
            f"The checkpoint of step {self.saved} is intact" if self.saved else "Nothing was saved"
        )
        return TrainingError(
            f"The {what} stopped being finite by step {self.done}. {kept} in {self.run.folder}. "
            "Try a lower training.rate, or training.precision=float32."
        )
