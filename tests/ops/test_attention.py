"""The Numba attention kernel."""

import pytest
import torch

from motionfold.ops.attention import _CPUAttention


@pytest.mark.parametrize("shape", [(1, 1, 1, 8), (2, 3, 53, 40), (1, 2, 100, 64), (2, 1, 48, 24)])
@pytest.mark.parametrize("query_scale", [1, 30])
def test_cpu_attention_matches_float64_definition(shape, query_scale):
    inputs = [torch.randn(shape, requires_grad=True) for _ in range(3)]
    queries, keys, values = inputs
    scores = query_scale * queries.double() @ keys.double().mT / shape[-1] ** 0.5
    expected = (scores.softmax(dim=-1) @ values.double()).float()
    actual = _CPUAttention.apply(query_scale * queries, keys, values)
    grad_output = torch.randn(shape)
    torch.testing.assert_close(
        (actual, *torch.autograd.grad(actual, inputs, grad_output)),
        (expected, *torch.autograd.grad(expected, inputs, grad_output)),
        atol=2e-5 * query_scale**1.5,
        rtol=1e-5,
    )


def test_cpu_attention_propagates_nan_within_one_head():
    queries, keys, values = torch.randn(3, 1, 2, 20, 8)
    keys[0, 1, 7, 0] = torch.nan
    nan_fractions = _CPUAttention.apply(queries, keys, values).isnan().float().mean((0, 2, 3))
    assert nan_fractions.tolist() == [0, 1]
