"""The optimized point backbones: literal equivalence, autocast, compilation and clip checks."""

import copy

import pytest
import torch
from torch.testing import assert_close

from motionfold.backbones import PointLSTM, PPTr, PSTNet, PSTTransformer, SequentialPointNet
from motionfold.errors import InputError
from motionfold.layers.attention import Attention
from motionfold.layers.p4d_conv import P4DConv
from motionfold.layers.shared_mlp import PooledMLP
from motionfold.literal.transformers import LiteralPSTTransformer
from motionfold.ops.linear import Linear
from tests.helpers.point_backbones import (
    BACKBONE_CASES,
    PSTNET_KWARGS,
    TRANSFORMER_KWARGS,
    run_forward_backward,
)


@pytest.mark.parametrize("distinct_count", [301, 40], ids=["distinct_points", "repeated_points"])
@pytest.mark.parametrize("name", BACKBONE_CASES)
def test_optimized_backbone_matches_literal_backbone(name, distinct_count):
    case = BACKBONE_CASES[name]
    optimized = case.model_class(**case.kwargs).double()
    literal = case.literal_class(**case.kwargs).double()
    for module in optimized.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            torch.nn.init.normal_(module.weight)  # A negative scale turns a max into a min.
    literal.load_state_dict(optimized.state_dict())
    distinct_points = torch.rand(3, case.frame_count, distinct_count, 3).double() - 0.5
    clips = distinct_points[:, :, torch.arange(301) % distinct_count]
    assert_close(
        run_forward_backward(optimized, clips),
        run_forward_backward(literal, clips),
        rtol=1e-6,
        atol=1e-6,
    )


@pytest.mark.parametrize("name", ["p4transformer", "pptr", "sequential", "transformer"])
def test_literal_backbone_replaces_all_optimized_layers(name):
    case = BACKBONE_CASES[name]
    optimized_types = {PooledMLP} if name == "sequential" else {Attention, Linear, P4DConv}
    assert optimized_types <= set(map(type, case.model_class(**case.kwargs).modules()))
    assert optimized_types.isdisjoint(map(type, case.literal_class(**case.kwargs).modules()))


@pytest.mark.parametrize("name", BACKBONE_CASES)
def test_autocast_preserves_points_and_approximates_features(name):
    case = BACKBONE_CASES[name]
    model = case.model_class(**case.kwargs)
    clips = torch.randn(3, case.frame_count, 301, 3) * torch.rand(3, case.frame_count, 1, 3) / 2
    expected = run_forward_backward(model, clips)
    actual = run_forward_backward(model, clips, torch.autocast("cpu", torch.bfloat16)(model))
    assert_close(actual.points, expected.points, atol=0, rtol=0)
    assert 0 < (actual.features - expected.features).norm() / expected.features.norm() < 0.3
    assert all(gradient.isfinite().all() for gradient in actual.gradients)


def test_small_transformer_kernels_match_literal_backbone_in_float32():
    optimized = PSTTransformer.small()
    literal = LiteralPSTTransformer.small()
    literal.load_state_dict(optimized.state_dict())
    clips = torch.rand(2, 4, 1000, 3) - 0.5
    assert_close(
        run_forward_backward(optimized, clips),
        run_forward_backward(literal, clips),
        rtol=1e-3,
        atol=5e-3,
    )


@pytest.mark.parametrize("name", ["pstnet", "transformer"])
def test_backbone_compiles_to_one_graph_with_eager_results(name):
    case = BACKBONE_CASES[name]
    eager_model = case.model_class(**case.kwargs)
    clips = torch.rand(2, case.frame_count, 128, 3) - 0.5
    model_copy = copy.deepcopy(eager_model)
    compiled = torch.compile(model_copy, fullgraph=True, backend="aot_eager")
    assert_close(
        run_forward_backward(model_copy, clips, compiled),
        run_forward_backward(eager_model, clips),
        atol=1e-3,
        rtol=1e-3,
    )


@pytest.mark.parametrize(
    ("model", "frame_count", "point_count", "message"),
    [
        (PSTNet(**PSTNET_KWARGS, strides="original_msr"), 22, 128, "`data.frames` to 20 or 24"),
        (PSTNet(**PSTNET_KWARGS, strides="original_ntu"), 4, 128, "`data.frames` to 19 or 23"),
        (PSTNet(**PSTNET_KWARGS), 24, 63, "`data.points` must be at least 64"),
        (PPTr(**TRANSFORMER_KWARGS), 4, 128, "`data.points` to a multiple of 256"),
        (PointLSTM(), 4, 31, "`data.points` must be at least 32"),
        (SequentialPointNet(), 4, 100, "`data.points` must be at least 128"),
        (SequentialPointNet(), 1, 128, "`data.frames` must be at least 2"),
        (PSTTransformer.small(), 11, 128, "`data.frames` to 10 or 12"),
    ],
)
def test_backbone_rejects_unsupported_clip_shape(model, frame_count, point_count, message):
    with pytest.raises(InputError, match=message):
        model(torch.rand(1, frame_count, point_count, 3))
