"""AdamW, Muon, and learning rates as pure functions of the step."""

from collections import defaultdict
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from octobert.core.settings import TrainingSettings
from octobert.model.base import Model
from octobert.model.octobert import OctoBERT


def orthogonalise(matrices: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
    """Push the singular values of (batch, rows ≤ columns) matrices towards 1 (Newton-Schulz)."""
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(precision)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.to(matrices.dtype)


class Muon(Optimizer):
    """Orthogonalised Nesterov momentum, scaled so that it can share AdamW's learning rate.

    Orthogonalising makes every update the same size, however small the momentum has become. So a
    matrix whose gradient is exactly zero, because its loss is switched off, gets weight decay only.
    A matrix with no gradient is skipped, as in torch's optimisers.

    torch's own Muon always iterates in bfloat16, which many CPUs can only emulate. Ours does so
    only if that is the `precision` of training. The iteration is a quarter of a small model's step,
    so `processes` that hold the same gradients divide it up.
    """

    MOMENTUM = 0.95
    UPDATE_RMS = 0.2  # about the root mean square of an AdamW update

    def __init__(
        self,
        matrices: list[Tensor],
        weight_decay: float,
        processes: int,
        precision: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self.processes = processes
        self.precision = precision if precision == torch.bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)  # matrices of one shape are orthogonalised together
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            direction = self._direction(matrix, matrix.grad)
            if matrix.shape[0] > matrix.shape[1]:
                matrix, direction = matrix.T, direction.T
            by_shape[matrix.shape].append((matrix, direction))
        stacks = [torch.stack([direction for _, direction in pairs]) for pairs in by_shape.values()]
        for pairs, updates in zip(by_shape.values(), self._orthogonalised(stacks), strict=True):
            for (matrix, _), update in zip(pairs, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=group["lr"] * self.UPDATE_RMS * matrix.shape[1] ** 0.5)

    def _direction(self, matrix: Tensor, gradient: Tensor) -> Tensor:
        """Update the matrix's momentum, and return the Nesterov direction."""
        state = self.state[matrix]
        if not state:
            state["momentum"] = torch.zeros_like(matrix)
        state["momentum"].lerp_(gradient, 1 - self.MOMENTUM)
        direction = gradient.lerp(state["momentum"], self.MOMENTUM)
        return direction.mul_(gradient.any())  # an `if` here would make the host wait for a GPU

    def _orthogonalised(self, stacks: list[Tensor]) -> list[Tensor]:
        """Orthogonalise each stack. The processes take turns, and then add up their parts."""
        if self.processes == 1 or not stacks:
            return [orthogonalise(stack, self.precision) for stack in stacks]
        sizes = [stack.numel() for stack in stacks]
        flat = stacks[0].new_zeros(sum(sizes))
        results = [part.view_as(s) for part, s in zip(flat.split(sizes), stacks, strict=True)]
        for turn, (stack, result) in enumerate(zip(stacks, results, strict=True)):
            mine = slice((dist.get_rank() + turn) % self.processes, None, self.processes)
            result[mine] = orthogonalise(stack[mine], self.precision)
        dist.all_reduce(flat)
        return results


def build_optimisers(
    model: Model,
    settings: TrainingSettings,
    fused: bool = True,
    processes: int = 1,
    precision: torch.dtype = torch.float32,
) -> list[Optimizer]:
    """Build AdamW, and if the settings ask for it, Muon for the hidden linear layers' weights."""
    text = [p for p in model.text_encoder.roberta.parameters() if p.requires_grad]
    matrices = []
    if settings.optimiser == "muon":
        excluded = {*text, model.word_head.output.weight}
        if isinstance(model, OctoBERT):
            excluded.add(model.object_decoder.box_head[-1].weight)
        weights = [module.weight for module in model.modules() if isinstance(module, nn.Linear)]
        matrices = [w for w in weights if w.requires_grad and w not in excluded]
    taken = set(text + matrices)
    rest = [p for p in model.parameters() if p.requires_grad and p not in taken]
    groups: list[dict[str, Any]] = [{"params": rest}, {"params": text, "text": True}]
    optimisers: list[Optimizer] = [AdamW(groups, weight_decay=settings.weight_decay, fused=fused)]
    if matrices:
        optimisers.append(Muon(matrices, settings.weight_decay, processes, precision))
    return optimisers


def _ramp(step: int, steps: int, warmup: float, decay: float) -> float:
    """Rise over the first `warmup` fraction of the steps, and fall over the last `decay`."""
    return min(1, (step + 1) / max(warmup * steps, 1), (steps - step) / max(decay * steps, 1))


def learning_rates(step: int, settings: TrainingSettings) -> tuple[float, float]:
    """Return the main learning rate and RoBERTa's, at a step that counts from 0.

    With `training.rounds` above 1, each learning-rate cycle has its own warm-up and decay.
    """
    start = max(end for end in (0, *settings.round_ends[:-1]) if end <= step)
    length = next(end for end in settings.round_ends if end > start) - start
    main = _ramp(step - start, length, settings.warmup, settings.decay)
    main *= 0.1 ** sum(step >= drop for drop in settings.drops)
    text = _ramp(step - start, length, settings.text_warmup, 1 - settings.text_warmup)
    return settings.rate * main, settings.text_rate * text
