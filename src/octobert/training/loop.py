"""The pre-training loop: it logs, validates, saves and resumes."""

import math
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from octobert.core.errors import TrainingError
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
from octobert.training.distributed import ProcessGroup, stop_requests
from octobert.training.loader import BatchLoader
from octobert.training.optimisers import learning_rates
from octobert.training.prefetch import prefetch
from octobert.training.run import Run
from octobert.training.trainer import Trainer

WATCHED = ("hr@1", "log_ppl", "iou_all", "g_hr@1_all", "log_g_ppl_all")  # the validation scores
PROBES_PER_DECADE = 10  # how often a probed run logs its word predictions, on a log scale
PROBED_CAPTIONS = 128
MIN_GAIN = 0.01  # in validation log G-PPL, that two learning-rate cycles must bring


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


class _Loop:
    def __init__(self, job: Job, trainer: Trainer, loader: BatchLoader) -> None:
        self.job, self.trainer, self.loader = job, trainer, loader
        self.run, self.profile, self.group = job.run, job.profile, trainer.group
        run, training = job.run, job.profile.training
        self.snapshots = training.snapshot_steps
        self.round_ends = training.round_ends if training.rounds > 1 else []
        self.probed = log_spaced(training.last_step).union(self.snapshots)
        self.recent_losses: list[dict[str, Tensor]] = []

        metadata = {}
        if run.checkpoint_file.exists():
            metadata = trainer.load(run.checkpoint_file, run.key)
        self.done = self.saved = metadata.get("step", 0)
        self.started = time.monotonic() - metadata.get("seconds", 0)
        # Every process reads the checkpoint for itself, so all must have found the same one.
        if self.group.sum(torch.tensor(self.done)) != self.done * self.group.size:
            raise TrainingError(f"{run.folder}: every machine must share this folder")
        if self.group.is_main:
            run.rewind(self.done)
            if not (self.done and run.settings_file.exists()):
                job.profile.save(run.settings_file)
            if run.last_logged < self.done and "losses" in metadata:
                self._log(metadata["losses"])  # the run stopped before it had validated this step

    def complete(self) -> None:
        """Train until the last step, the pause, convergence or a signal."""
        steps = len(self.loader)
        quiet: dict[str, Any] = {} if self.group.is_main else {"disable": True}
        bar = tqdm(desc=self.job.name, initial=self.done, total=steps, mininterval=1, **quiet)
        converged = self._converged()
        remaining = prefetch(self.loader, self.done, self.group.device)
        with stop_requests() as requested, bar, closing(remaining):
            for batches in () if converged else remaining:
                stopping = self._step(batches, requested.is_set()) and self.done < steps
                bar.update()
                self._save_and_log(stopping, bar)
                if stopping:
                    raise TrainingError(
                        f"Stopped and saved at step {self.done}. The same command resumes."
                    )
                converged = self._converged()
                if converged or self.done == self.job.pause:
                    break
            if self.group.is_main and (converged or self.done == steps):
                self._finish()
            self.group.sum(torch.zeros(1))  # no process returns before the model is on the disk

    def _step(self, batches: list[Batch], signalled: bool) -> bool:
        """Take one step, and say whether any process has been asked to stop."""
        # One exchange between the processes carries both the counts and the signal.
        own = torch.cat([count_targets(batches), torch.tensor([float(signalled)])])
        totals = self.group.sum(own)
        counts, signals = totals[:2], totals[2]
        self._seed_dropout()
        self.recent_losses.append(self.trainer.update(self.done, batches, counts))
        self.done += 1
        if self.group.is_main:
            self._observe()
        return bool(signals)

    def _save_and_log(self, stopping: bool, bar: Any) -> None:
        """Write whichever of the checkpoint and the log's row are due, in that order.

        Validation can take minutes, and torchrun kills its workers 30 seconds after a signal. So a
        checkpoint comes before every validation, and a run that is stopping validates on resuming.
        """
        runtime, validating = self.profile.runtime, self._validation_is_due()
        pausing = self.done == self.job.pause
        saving = validating or stopping or pausing or self.done % runtime.checkpoint_every == 0
        if not saving and self.done % runtime.log_every != 0:
            return
        losses = self._mean_losses()
        bar.set_postfix(loss=f"{losses['loss']:.2f}")
        if saving:
            self._save(losses)
        if self.group.is_main and not (stopping and validating):
            self._log(losses)

    def _validation_is_due(self) -> bool:
        ends_a_cycle = self.done in (len(self.loader), *self.round_ends)
        return ends_a_cycle or self.done % self.profile.runtime.validate_every == 0

    def _converged(self) -> bool:
        """Say whether two learning-rate cycles in a row have just ended with almost no gain.

        One such cycle can be chance, since an early one gains about as much as two seeds differ.
        """
        if self.done not in self.round_ends[2:]:
            return False
        gained = False
        if self.group.is_main:
            losses = list(self.run.validation_losses(self.round_ends))
            gained = min(losses[-2:]) < min(losses[:-2]) - MIN_GAIN
        return not self.group.sum(torch.tensor(float(gained)))

    def _finish(self) -> None:
        """Write the final model. After several cycles, that is the one which validated best."""
        if self.done not in self.round_ends:
            write_model(self.trainer.model, self.run.model_file, {})
            return
        best = self.run.best_step(self.round_ends)
        with atomic(self.run.model_file) as scratch:
            shutil.copy(self.run.snapshot_file(best), scratch)

    def _seed_dropout(self) -> None:
        """Make dropout a function of the step, so that a checkpoint needs no random state."""
        entropy = np.random.SeedSequence([self.profile.seed, self.done, self.group.rank])
        seed = int(entropy.generate_state(1)[0])
        if self.group.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    def _observe(self) -> None:
        """Log predictions and write snapshots before the checkpoint, so resuming loses none."""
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

        The captions are masked as in training, and in the same way for all variants and steps.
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

    def _mean_losses(self) -> dict[str, float]:
        """Average the losses since the last call. Only here do they leave the device."""
        per_step = torch.stack([torch.stack(list(step.values())) for step in self.recent_losses])
        means = self.group.sum(per_step.mean(dim=0).cpu()).tolist()
        losses = dict(zip(self.recent_losses[0], means, strict=True))
        self.recent_losses.clear()
        if not math.isfinite(losses["loss"]):
            raise self._diverged("loss")
        return losses

    def _log(self, losses: dict[str, float]) -> None:
        """Append this step's row to the log, with validation scores if they are due."""
        scores = self._validate() if self._validation_is_due() else {}
        rate, _ = learning_rates(self.done - 1, self.profile.training)
        self.run.append(self.run.log_file, self._progress() | {"rate": rate} | losses | scores)

    def _save(self, losses: dict[str, float]) -> None:
        if not self.trainer.finite():
            raise self._diverged("weights")
        if self.group.is_main:
            metadata = self._progress() | {"key": self.run.key, "losses": losses}
            self.trainer.save(self.run.checkpoint_file, metadata)
        self.saved = self.done

    def _progress(self) -> dict[str, Any]:
        return {"step": self.done, "seconds": round(time.monotonic() - self.started, 2)}

    def _diverged(self, what: str) -> TrainingError:
        kept = (
            f"The checkpoint of step {self.saved} is intact" if self.saved else "Nothing was saved"
        )
        return TrainingError(
            f"The {what} stopped being finite by step {self.done}. {kept} in {self.run.folder}. "
            "Try a lower training.rate, or training.precision=float32."
        )
