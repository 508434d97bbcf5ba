"""One optimisation step, on any device and any number of processes."""

from collections import defaultdict
from contextlib import nullcontext
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from octobert.core.errors import InputError
from octobert.core.settings import Profile, TrainingSettings
from octobert.inputs.batches import Batch
from octobert.model.base import Model
from octobert.model.files import read_tensors, restore_weights, write_model
from octobert.model.layers import Layer
from octobert.model.losses import weighted_sum
from octobert.training.distributed import ProcessGroup
from octobert.training.optimisers import build_optimisers, learning_rates


def choose_precision(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return getattr(torch, precision)
    if device.type != "cuda":
        return torch.float32
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


class Trainer:
    """A model with its optimisers."""

    def __init__(self, model: Model, profile: Profile, group: ProcessGroup) -> None:
        self.model, self.settings, self.group = model.to(group.device), profile.training, group
        self.few_shapes = group.device.type == "cuda"
        model.train()
        self.dtype = choose_precision(self.settings.precision, group.device)
        self.scaler = torch.amp.GradScaler(group.device.type, enabled=self.dtype == torch.float16)
        self.optimisers = build_optimisers(model, self.settings, processes=group.size)
        self.trainable = [p for p in model.parameters() if p.requires_grad]
        if profile.runtime.compile:
            # Layer by layer: they share their compiled code, and the batch's lists stay outside it.
            for layer in model.modules():
                if isinstance(layer, Layer):
                    layer.compile(dynamic=True)
        self.network: nn.Module = model
        if group.size > 1:
            # The buffers are constants, so they need no broadcast. Newer torch renamed that switch.
            renamed = "forward_sync_buffers" in signature(DistributedDataParallel).parameters
            fixed: dict[str, Any] = {
                "forward_sync_buffers" if renamed else "broadcast_buffers": False
            }
            self.network = DistributedDataParallel(model, gradient_as_bucket_view=True, **fixed)

    def update(self, step: int, batches: list[Batch], counts: Tensor) -> dict[str, Tensor]:
        """Learn from this process's micro-batches, and return its share of each loss.

        `counts` is `count_targets` of the global batch. Nothing here waits for a GPU except the
        matcher's copy, and under float16 the check for an overflow.
        """
        totals = self.accumulate(batches, counts, self.settings.at(step))
        self.optimiser_step(step)
        return totals

    def accumulate(
        self, batches: list[Batch], counts: Tensor, settings: TrainingSettings
    ) -> dict[str, Tensor]:
        """Add the gradients of some batches, under the losses that `settings` weighs."""
        device = self.group.device
        counts = counts.to(device, non_blocking=True)
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=device))
        if not self.model.training:  # the walk over all modules is 2% of a small step
            self.model.train()
        for number, on_host in enumerate(batches, start=1):
            batch = on_host.to(device)
            batch = batch.padded(self.model.settings.positions) if self.few_shapes else batch
            with self._accumulating(number < len(batches)):
                with torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
                    output = self.network(batch)
                named = self.model.losses(output, batch, settings, counts)
                named["loss"] = weighted_sum(named, settings.weights)
                # The processes' gradients get averaged, but their shares should add up.
                self.scaler.scale(named["loss"] * self.group.size).backward()
            for name, value in named.items():
                totals[name] += value.detach()
        return dict(totals)

    def finite(self) -> bool:
        return bool(torch.stack([p.isfinite().all() for p in self.trainable]).all())

    def save(self, path: Path, metadata: dict[str, Any]) -> None:
        """Write a checkpoint: a model file that also holds the optimisers' state."""
        tensors: dict[str, Tensor] = {}
        for number, optimiser in enumerate(self.optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{number}/{index}/{k}": v for k, v in state.items()}
        write_model(self.model, path, tensors, scaler=self.scaler.state_dict(), **metadata)

    def load(self, path: Path, key: str) -> dict[str, Any]:
        """Resume from a checkpoint that was saved with this `key`, and return its metadata."""
        tensors, metadata = read_tensors(path)
        if metadata.get("key") != key:
            raise InputError(f"{path}: was made with other settings or data. Move it away.")
        restore_weights(self.model, tensors, path)
        states: list[dict[str, Any]] = [o.state_dict() | {"state": {}} for o in self.optimisers]
        for name, tensor in tensors.items():
            if name.startswith("optimiser/"):
                _, number, index, field = name.split("/")
                states[int(number)]["state"].setdefault(int(index), {})[field] = tensor.clone()
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(state)
        if metadata["scaler"]:
            self.scaler.load_state_dict(metadata["scaler"])
        return metadata

    def _accumulating(self, more_to_come: bool) -> Any:
        if more_to_come and isinstance(self.network, DistributedDataParallel):
            return self.network.no_sync()
        return nullcontext()

    def optimiser_step(self, step: int) -> bool:
        """Take the step, unless float16 overflowed. Then the loss scale falls, and it is False."""
        main_rate, text_rate = learning_rates(step, self.settings)
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
            for parameters in optimiser.param_groups:
                parameters["lr"] = text_rate if parameters.get("text") else main_rate
        norm = nn.utils.clip_grad_norm_(self.trainable, self.settings.clip)
        # The scaler would judge each optimiser alone, but clipping has spread an overflow to all.
        taken = not self.scaler.is_enabled() or bool(norm.isfinite())
        for optimiser in self.optimisers:
            if taken:
                self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return taken
