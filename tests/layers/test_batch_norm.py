"""Conversion of PyTorch's batch norm layers to layers that synchronize across ranks."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from motionfold.errors import InputError
from motionfold.layers.activation_checkpointing import apply_activation_checkpointing
from motionfold.layers.batch_norm import ChannelsFirstBatchNorm, convert_sync_batchnorm


def build_model_with_shared_norm():
    norm = nn.BatchNorm2d(4)
    return nn.Sequential(nn.Conv2d(3, 4, 1), norm, nn.Sequential(nn.Conv2d(4, 4, 1), norm))


def test_conversion_preserves_tensor_identity_keys_and_shared_modules():
    model = build_model_with_shared_norm().eval()
    original_norm = model[1]
    expected_state = model.state_dict(keep_vars=True)
    rng_state = torch.get_rng_state()

    assert convert_sync_batchnorm(model) is model
    assert type(model[1]) is ChannelsFirstBatchNorm
    assert type(original_norm) is nn.BatchNorm2d
    assert model[1] is model[2][1]
    assert not model[1].training
    actual_state = model.state_dict(keep_vars=True)
    assert list(actual_state) == list(expected_state)
    assert all(actual_state[key] is tensor for key, tensor in expected_state.items())
    assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_converted_model_matches_original_in_both_modes(is_checkpointed):
    original = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4))
    converted = copy.deepcopy(original)
    if is_checkpointed:
        apply_activation_checkpointing(converted)
    convert_sync_batchnorm(converted)
    inputs = torch.randn(2, 3, 5, 6)
    for is_training in (True, False):
        assert_close(converted.train(is_training)(inputs), original.train(is_training)(inputs))
    assert_close(converted.state_dict(), original.state_dict())


def test_conversion_preserves_forward_hooks():
    model = nn.Sequential(nn.BatchNorm1d(3))
    hooked_modules = []
    model[0].register_forward_hook(lambda module, args, output: hooked_modules.append(module))
    convert_sync_batchnorm(model)(torch.randn(2, 3))
    assert hooked_modules == [model[0]]


def test_conversion_returns_replacement_of_root_module():
    norm = nn.BatchNorm1d(3)
    converted = convert_sync_batchnorm(norm)
    assert type(converted) is ChannelsFirstBatchNorm
    assert converted.weight is norm.weight


@pytest.mark.parametrize(
    "kwargs", [{"affine": False}, {"track_running_stats": False}, {"momentum": None}]
)
def test_conversion_rejects_unsupported_batch_norm(kwargs):
    with pytest.raises(InputError, match="layer norm cannot be synchronized"):
        convert_sync_batchnorm(nn.ModuleDict({"norm": nn.BatchNorm1d(3, **kwargs)}))
