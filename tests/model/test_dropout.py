import pytest
import torch

from octobert.model.dropout import Dropout, drop
from octobert.model.layers import attend


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.9])
def test_dropout_drops_its_fraction_independently_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = drop(torch.ones(250_000, 4), rate)  # the four values of a row share a random number
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-3)
    assert (dropped == 0).float().mean(dim=0).tolist() == pytest.approx([rate] * 4, abs=0.004)
    assert torch.allclose(dropped.T.corrcoef(), torch.eye(4), atol=0.01)


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 7), (2, 3, 5)])
@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_only_the_kept_values_have_a_gradient(shape, precision):
    values = torch.ones(shape, dtype=precision, requires_grad=True)
    dropped = drop(values, 0.5)
    dropped.sum().backward()
    assert dropped.dtype == precision and torch.equal(values.grad, dropped)


def test_dropout_follows_torchs_seed_and_is_off_in_evaluation():
    layer, values = Dropout(0.5), torch.ones(100)
    torch.manual_seed(0)
    first, second = layer(values), layer(values)
    torch.manual_seed(0)
    assert torch.equal(layer(values), first) and not torch.equal(first, second)
    assert torch.equal(layer.eval()(values), values)


def test_attention_drops_its_weights_after_the_softmax():
    torch.manual_seed(0)
    query, key = torch.randn(2, 200, 8)
    weights, dropped = (attend(query, key, torch.eye(200), None, rate) for rate in (0, 0.25))
    is_kept = dropped > 0
    assert is_kept.float().mean() == pytest.approx(0.75, abs=0.01)
    assert torch.allclose(dropped[is_kept], weights[is_kept] / 0.75)
