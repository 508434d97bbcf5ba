"""The pre-training loop: it logs, validates, saves and resumes."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from octobert.config import Profile
from octobert.data.batches import Batch
from octobert.data.features import FeatureCache
from octobert.data.stream import Stream
from octobert.data.tokens import Example
from octobert.errors import InputError, TrainingError
from octobert.model.files import save_model
from octobert.model.losses import count_targets
from octobert.model.octobert import OctoBERT
from octobert.training.learner import Learner
from octobert.training.optimisers import learning_rates
from octobert.training.runs import Run
from octobert.training.team import Team, ignore_stop_signals, stop_requests

Validate = Callable[[OctoBERT], dict[str, float]]


def train(
    run: Run,
    key: str,
    profile: Profile,
    examples: Sequence[Example],
    vocabulary: Tensor,
    features: FeatureCache | None,
    validate: Validate,
) -> None:
    """Train into `run`, from its checkpoint if it has one. `key` names the settings and data."""
    team = Team(profile.runtime)
    stream = Stream(examples, profile, features, team.rank, team.size)
    torch.manual_seed(profile.seed)
    learner = Learner(OctoBERT(profile.model, vocabulary), profile, team)
    with run.writing() if team.leads else nullcontext():
        _Loop(run, key, profile, learner, validate).complete(stream)


class _Loop:
    def __init__(
        self, run: Run, key: str, profile: Profile, learner: Learner, validate: Validate
    ) -> None:
        self.run, self.key, self.profile = run, key, profile
        self.learner, self.team, self.validate = learner, learner.team, validate
        facts = learner.load(run.checkpoint_file, key) if run.checkpoint_file.exists() else {}
        self.done = self.saved = facts.get("step", 0)
        self.started = time.monotonic() - facts.get("seconds", 0)
        self.recent: list[dict[str, Tensor]] = []
        # Every process reads the checkpoint for itself, so all must have found the same one.
        if self.team.sum(torch.tensor(self.done)) != self.done * self.team.size:
            raise TrainingError(f"{run.folder}: every machine must share this folder")
        if self.team.leads:
            run.rewind(self.done)
            profile.save(run.folder / "settings.yml")

    def complete(self, stream: Stream) -> None:
        runtime, steps = self.profile.runtime, len(stream)
        quiet: dict[str, Any] = {} if self.team.leads else {"disable": True}
        bar = tqdm(desc="Training", initial=self.done, total=steps, mininterval=1, **quiet)
        with stop_requests() as requested, bar:
            for batches in self._load(stream):
                flag = torch.tensor([float(requested.is_set())])
                shared = self.team.sum(torch.cat([count_targets(batches), flag]))
                self._seed_dropout()
                self.recent.append(self.learner.update(self.done, batches, shared[:2]))
                self.done += 1
                bar.update()

                last, stopping = self.done == steps, bool(shared[2])
                validating = last or self.done % runtime.validate_every == 0
                saving = last or stopping or self.done % runtime.checkpoint_every == 0
                if saving or validating or self.done % runtime.log_every == 0:
                    bar.set_postfix(loss=f"{self._log(validating):.2f}")
                if saving:
                    self._save()
                if stopping and not last:
                    raise TrainingError(
                        f"Stopped and saved at step {self.done}. The same command resumes."
                    )
            if self.team.leads:
                save_model(self.learner.model, self.run.model_file)
            self.team.sum(torch.zeros(1))  # no process returns before the model is on the disk

    def _load(self, stream: Stream) -> Iterator[list[Batch]]:
        loader = DataLoader(
            cast(Dataset[list[Batch]], stream),
            batch_size=None,
            sampler=range(self.done, len(stream)),
            num_workers=self.profile.runtime.workers,
            pin_memory=self.team.device.type == "cuda",
            worker_init_fn=ignore_stop_signals,
        )
        try:
            yield from loader
        except InputError as error:  # from a worker it arrives wrapped in a traceback
            raise InputError(str(error).split("InputError: ")[-1].strip()) from error

    def _seed_dropout(self) -> None:
        entropy = np.random.SeedSequence([self.profile.seed, self.done, self.team.rank])
        seed = int(entropy.generate_state(1)[0])
        if self.team.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    def _log(self, validating: bool) -> float:
        """Record the mean losses since the last call. Only here do they leave the device."""
        shares = torch.stack([torch.stack(list(step.values())) for step in self.recent])
        means = self.team.sum(shares.mean(dim=0).cpu()).tolist()
        values: dict[str, Any] = dict(zip(self.recent[0], means, strict=True))
        self.recent.clear()
        if not math.isfinite(values["loss"]):
            raise self._diverged("loss")
        if validating:
            self._check_weights()
        if self.team.leads:
            if validating:
                values |= {f"val_{k}": v for k, v in self.validate(self.learner.model).items()}
            rate = learning_rates(self.done - 1, self.profile.training)[0]
            self.run.record(self._progress() | {"rate": rate} | values)
        return values["loss"]

    def _save(self) -> None:
        self._check_weights()
        if self.team.leads:
            self.learner.save(self.run.checkpoint_file, self._progress() | {"key": self.key})
        self.saved = self.done

    def _progress(self) -> dict[str, Any]:
        return {"step": self.done, "seconds": round(time.monotonic() - self.started, 2)}

    def _check_weights(self) -> None:
        if not torch.stack([p.isfinite().all() for p in self.learner.trainable]).all():
            raise self._diverged("weights")

    def _diverged(self, what: str) -> TrainingError:
        kept = (
            f"The checkpoint of step {self.saved} is intact" if self.saved else "Nothing was saved"
        )
        return TrainingError(
            f"The {what} stopped being finite by step {self.done}. {kept} in {self.run.folder}. "
            "Try a lower training.rate, or training.precision=float32."
        )
