"""The fused batch norm and ReLU."""

import pytest
import torch
from torch import nn

from motionfold.layers.batch_norm import BatchNorm


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shape", [(2, 3, 1, 1), (3, 90, 2, 70)])
def test_activate_groups_matches_torch_batch_norm_per_group(shape, training, device):
    layer = BatchNorm(shape[3]).to(device).train(training)
    for tensor in (layer.weight, layer.bias):
        nn.init.normal_(tensor)
    expected_layer = nn.BatchNorm1d(shape[3]).to(device).double().train(training)
    expected_layer.load_state_dict(layer.state_dict())
    # The large mean would expose cancellation in the variance.
    inputs = (torch.randn(shape, device=device) + (100 if training else 0)).requires_grad_()

    output = layer.activate_groups(inputs, anchor_count=2)
    groups = [expected_layer(group.mT).mT for group in inputs.double().unbind(dim=2)]
    expected = torch.stack(groups, dim=1).relu()[:, :, :2].float()

    grad_output = torch.randn_like(output)
    gradients = torch.autograd.grad(output, [inputs, *layer.parameters()], grad_output)
    expected_gradients = torch.autograd.grad(
        expected, [inputs, *expected_layer.parameters()], grad_output
    )
    torch.testing.assert_close(
        (output, gradients, layer.state_dict()),
        (expected, expected_gradients, expected_layer.state_dict()),
        atol=5e-4,
        rtol=1e-4,
        check_dtype=False,
    )


def test_activate_groups_propagates_nan(device):
    inputs = torch.tensor([torch.nan, -1.0], device=device).view(1, 1, 1, 2)
    output = BatchNorm(2).to(device).eval().activate_groups(inputs)
    assert output.isnan().flatten().tolist() == [True, False]
