"""Muon, when a loss is switched off or a weight is left out of it."""

import pytest
import torch
from conftest import fresh_model

from octobert.model import count_targets
from octobert.training import BatchLoader, ProcessGroup, Trainer
from octobert.training.optimisers import Muon


def muon_with_momentum(weight_decay):
    """Take one ordinary step on two matrices of one shape, which Muon iterates on together."""
    torch.manual_seed(0)
    matrices = [torch.nn.Parameter(torch.randn(6, 4)) for _ in range(2)]
    optimiser = Muon(matrices, weight_decay, processes=1)
    optimiser.param_groups[0]["lr"] = 0.1
    for matrix in matrices:
        matrix.grad = torch.randn_like(matrix)
    optimiser.step()
    return optimiser, *matrices


@pytest.mark.parametrize("weight_decay", [0, 0.5])
def test_a_matrix_with_a_zero_gradient_gets_only_weight_decay(weight_decay):
    optimiser, switched_off, neighbour = muon_with_momentum(weight_decay)
    expected = switched_off.detach() * (1 - 0.1 * weight_decay)
    switched_off.grad.zero_()
    optimiser.step()
    assert torch.equal(switched_off, expected)

    ordinary, _, same_neighbour = muon_with_momentum(weight_decay)
    ordinary.step()
    assert torch.equal(neighbour, same_neighbour)


def test_a_matrix_with_no_gradient_is_skipped():
    optimiser, unused, used = muon_with_momentum(weight_decay=0.5)
    unused_before, used_before = unused.detach().clone(), used.detach().clone()
    unused.grad = None
    optimiser.step()
    assert torch.equal(unused, unused_before) and not torch.equal(used, used_before)

    used.grad = None
    optimiser.step()
    assert torch.equal(unused, unused_before)


def test_the_alignment_heads_stop_moving_when_grounding_is_switched_off(smoke):
    changes = {"steps": 4, "grounded": [0, 0.5], "weight_decay": 0, "optimiser": "muon"}
    profile, model = smoke.profile.changed({"training": changes}), fresh_model(smoke)
    trainer = Trainer(model, profile, ProcessGroup(profile.runtime))
    loader = BatchLoader(smoke.dataset.examples, profile, smoke.features)
    heads = [
        model.position_head.output,
        model.contrastive_head.objects,
        model.contrastive_head.text,
    ]
    moved = []
    for step in range(4):
        before = [head.weight.detach().clone() for head in heads]
        trainer.update(step, loader[step], count_targets(loader[step]))
        moved.append([not head.weight.equal(old) for head, old in zip(heads, before, strict=True)])
    assert moved == [[True] * 3, [True] * 3, [False] * 3, [False] * 3]
