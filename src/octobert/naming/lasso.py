"""Solve many L1 logistic regressions on the same features at once.

Shapes: N examples, F features, W problems.
"""

import warnings

import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

ROUND = 40  # FISTA steps between two estimates of the curvature and checks of convergence


def fit_logistic_lasso(
    features: Tensor, labels: Tensor, penalty: float, tolerance: float, max_steps: int
) -> tuple[Tensor, Tensor]:
    """Fit (W, F) weights and (W,) intercepts to minimise Σ log-loss + penalty × Σ |weight|.

    `features` is (N, F), and `labels` is (W, N) with both classes in every row. A problem has
    converged, and is no longer updated, once no subgradient exceeds `tolerance` × penalty.
    """
    mean = features.mean(dim=0)
    centred = features - mean
    weights = features.new_zeros(len(labels), len(mean))
    intercepts = labels.mean(dim=1, keepdim=True).logit()
    todo = torch.arange(len(labels))
    for done in range(0, max_steps + 1, ROUND):
        residuals = torch.addmm(intercepts[todo], weights[todo], centred.T).sigmoid() - labels[todo]
        slopes, signs = residuals @ centred, weights[todo].sign()
        # At the optimum, the penalty cancels the gradient of a non-zero weight, and is larger
        # than the gradient of a zero weight.
        excess = (slopes + penalty * signs).abs() - penalty * (signs == 0)
        todo = todo[excess.amax(dim=1).maximum(residuals.sum(dim=1).abs()) > tolerance * penalty]
        if len(todo) == 0:
            break
        if done + ROUND > max_steps:
            message = f"{len(todo)} regressions did not converge in {max_steps} steps"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
            break
        weights[todo], intercepts[todo] = _fista_round(
            centred, labels[todo], weights[todo], intercepts[todo], penalty
        )
    return weights, intercepts[:, 0] - weights @ mean


def _fista_round(
    features: Tensor, labels: Tensor, weights: Tensor, intercepts: Tensor, penalty: float
) -> tuple[Tensor, Tensor]:
    """Take `ROUND` steps of FISTA (Beck and Teboulle, 2009), with a step size per problem.

    A rare word's loss has curvature only at the few examples near its decision boundary. We centre
    and scale the features over those examples, so that a first-order method converges quickly.
    """
    logits = torch.addmm(intercepts, weights, features.T)
    curvature = logits.sigmoid() * (-logits).sigmoid() + 1e-9
    mass = curvature.sum(dim=1, keepdim=True)
    centre = curvature @ features / mass  # (W, F)
    variance = (curvature @ features.square() - mass * centre.square()).clamp(min=1e-6)
    lipschitz, age = torch.full_like(mass, 8), torch.zeros_like(mass)
    before = weights, intercepts, logits
    for _ in range(ROUND):
        now, momentum = (weights, intercepts, logits), age / (age + 3)
        w, b, z = (old.lerp(new, 1 + momentum) for old, new in zip(before, now, strict=True))
        probs = z.sigmoid()
        residuals = probs - labels
        bias_slope = residuals.sum(dim=1, keepdim=True)
        rate = 1 / (lipschitz * variance)
        moved = w - rate * (residuals @ features - bias_slope * centre)
        moved = moved.sign() * (moved.abs() - rate * penalty).relu()
        bias_step = -bias_slope / (lipschitz * mass)
        b = b + bias_step - ((moved - w) * centre).sum(dim=1, keepdim=True)
        reached = torch.addmm(b, moved, features.T)

        # Backtracking: accept a step if the curvature along it is at most the assumed Lipschitz
        # constant. Otherwise undo the step, and double that constant.
        bent = torch.linalg.vecdot(reached.sigmoid() - probs, reached - z)[:, None]
        length = (variance * (moved - w).square()).sum(
            dim=1, keepdim=True
        ) + mass * bias_step.square()
        good = bent <= lipschitz * length
        lipschitz, age = lipschitz * torch.where(good, 0.92, 2), age + good
        failed = ~good[:, 0]
        for new, current, old in zip((moved, b, reached), now, before, strict=True):
            new[failed], current[failed] = current[failed], old[failed]
        before, (weights, intercepts, logits) = now, (moved, b, reached)
    return weights, intercepts
