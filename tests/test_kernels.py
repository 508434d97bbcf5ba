"""The CPU's attention and dropout, against torch's."""

import pytest
import torch
import torch.nn.functional as F

from octobert.training import cpu_kernels as kernels
from octobert.training.cpu_kernels import attend, dropout


def test_attention_and_its_gradients_are_torchs():
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, n, 8, requires_grad=True) for n in (4, 5, 5)]
    bias = torch.randn(2, 1, 4, 5).index_fill(-1, torch.tensor(4), -torch.inf)
    ours, theirs = attend(*inputs, bias, 0), F.scaled_dot_product_attention(*inputs, bias)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), inputs) for x in (ours, theirs))
    )


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_everywhere_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(40_001, 4), rate)
    assert (dropped == 0).float().mean(dim=0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    ones = torch.ones(1, 1, 301, 1)
    read = attend(ones, ones, ones, None, rate)
    assert read.mean().item() == pytest.approx(1, abs=0.01) and read.std() > 0.01


def test_tiled_attention_and_its_gradients_are_those_of_the_plain_formula(monkeypatch):
    torch.manual_seed(0)
    inputs = [torch.randn(2, n, 3, 8, requires_grad=True).transpose(1, 2) for n in (150, 250, 250)]
    bias = torch.zeros(2, 1, 1, 250)
    bias[0, ..., 200:] = -torch.inf
    masks, draw = [], kernels._mask
    monkeypatch.setattr(kernels, "_mask", lambda *args: masks.append(draw(*args)) or masks[-1])
    ours = attend(*inputs, bias, 0.25)

    query, key, value = inputs
    weights = (query @ key.mT / 8**0.5 + bias).softmax(dim=-1)
    theirs = (weights * torch.stack(masks).view(2, 3, 150, 250)) @ value
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), inputs) for x in (ours, theirs))
    )


def test_successive_masks_are_unrelated_and_follow_the_seed():
    torch.manual_seed(0)
    masks = torch.stack([dropout(torch.ones(5000), 0.1) for _ in range(200)])
    assert (masks.corrcoef() - torch.eye(200)).abs().max() < 0.1
    torch.manual_seed(0)
    assert torch.equal(dropout(torch.ones(5000), 0.1), masks[0])
