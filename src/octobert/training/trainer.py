"""One optimisation step, on any device and any number of processes."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from octobert.core.errors import InputError, TrainingError
from octobert.core.precision import computing_in, fast_products, training_precision
from octobert.core.settings import Profile, TrainingSettings
from octobert.inputs.batches import Batch
from octobert.model.base import Model
from octobert.model.files import read_tensors, restore_weights, write_model
from octobert.model.layers import Layer
from octobert.model.losses import weighted_sum
from octobert.training.distributed import ProcessGroup
from octobert.training.optimisers import build_optimisers, learning_rates

MAX_OVERFLOWS = 32  # in a row; each halves the loss scale, which starts at 2¹⁶


class Trainer:
    """A model with its optimisers, mixed precision and gradient accumulation."""

    def __init__(self, model: Model, profile: Profile, group: ProcessGroup) -> None:
        self.model, self.settings, self.group = model.to(group.device), profile.training, group
        self.few_shapes = group.device.type == "cuda"
        model.train()
        self.dtype = training_precision(self.settings.precision, group.device)
        self.scaler = torch.amp.GradScaler(group.device.type, enabled=self.dtype == torch.float16)
        self.optimisers = build_optimisers(
            model, self.settings, processes=group.size, precision=self.dtype
        )
        self.trainable = [p for p in model.parameters() if p.requires_grad]
        if profile.runtime.compile:
            # The layers share one compiled graph, and the batch's Python lists stay outside it.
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
        """Take one step on this process's micro-batches, and return its part of each loss.

        `counts` is `count_targets` of the batch of all processes. The host waits for a GPU to copy
        the matcher's costs, under float16 to check for an overflow, and in a model with proposals
        to learn the sizes of its packed tensors.
        """
        # If float16 overflows, the loss scale falls and the same step is tried again.
        for _ in range(MAX_OVERFLOWS):
            with self.routines():
                losses = self.accumulate(batches, counts, self.settings.at(step))
                if self.optimiser_step(step):
                    return losses
        raise TrainingError(
            f"The gradients of step {step + 1} are not finite at any float16 loss scale. "
            "Try a lower training.rate, or training.precision=float32."
        )

    def routines(self) -> AbstractContextManager[None]:
        """Return a context that chooses the numerical routines of a whole step."""
        return fast_products(self.group.device, self.dtype)

    def accumulate(
        self, batches: list[Batch], counts: Tensor, settings: TrainingSettings
    ) -> dict[str, Tensor]:
        """Accumulate the gradients of some micro-batches, with the loss weights of `settings`."""
        device = self.group.device
        counts = counts.to(device, non_blocking=True)
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=device))
        if not self.model.training:  # visiting every module would cost 2% of a small step
            self.model.train()
        for number, on_host in enumerate(batches, start=1):
            batch = on_host.to(device)
            batch = batch.padded(self.model.settings.positions) if self.few_shapes else batch
            with self._accumulating(number < len(batches)):
                with computing_in(self.dtype, device):
                    output = self.network(batch)
                named = self.model.losses(output, batch, settings, counts)
                named["loss"] = weighted_sum(named, settings.weights)
                # The processes' gradients get averaged, but they should be summed.
                self.scaler.scale(named["loss"] * self.group.size).backward()
            for name, value in named.items():
                totals[name] += value.detach()
        return dict(totals)

    def finite(self) -> bool:
        """Say whether all the trainable weights are finite."""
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
                states[int(number)]["state"].setdefault(int(index), {})[field] = tensor
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(state)
        if metadata["scaler"]:
            self.scaler.load_state_dict(metadata["scaler"])
        return metadata

    def _accumulating(self, more_to_come: bool) -> Any:
        """Return a context that puts off the exchange of gradients until the last micro-batch."""
        if more_to_come and isinstance(self.network, DistributedDataParallel):
            return self.network.no_sync()
        return nullcontext()

    def optimiser_step(self, step: int) -> bool:
        """Clip the gradients and update the weights. Return False if float16 overflowed."""
        main_rate, text_rate = learning_rates(step, self.settings)
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
            for group in optimiser.param_groups:
                group["lr"] = text_rate if group.get("text") else main_rate
        norm = nn.utils.clip_grad_norm_(self.trainable, self.settings.clip)
        # The scaler would judge each optimiser alone, but clipping has spread an overflow to all.
        taken = not self.scaler.is_enabled() or bool(norm.isfinite())
        for optimiser in self.optimisers:
            if taken:
                self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return taken
