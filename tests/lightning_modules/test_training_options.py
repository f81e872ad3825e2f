"""Options that change only the cost of training, and options that change the clips."""

import copy

import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmarks.measure import measure_saved_mib
from motionfold.backbones import FDMTNet
from motionfold.data.clips import PointClipFormat
from motionfold.data.transforms.motion_focus import select_dynamic_points
from motionfold.layers.activation_checkpointing import apply_activation_checkpointing
from motionfold.ops.linear import apply_linear
from tests.helpers.point_backbones import BACKBONE_CASES, run_forward_backward


@pytest.mark.parametrize(
    ("row_count", "in_features", "out_features"), [(1500, 80, 240), (777, 201, 45), (3, 5, 7)]
)
@pytest.mark.parametrize("has_bias", [True, False])
def test_apply_linear_matches_torch_in_float64(row_count, in_features, out_features, has_bias):
    inputs = torch.randn(row_count, 2, in_features).transpose(0, 1).requires_grad_()
    padded_weight = torch.randn(out_features, in_features + 3, requires_grad=True)
    bias = torch.randn(out_features, requires_grad=True) if has_bias else None
    leaves = [inputs, padded_weight, bias] if has_bias else [inputs, padded_weight]
    output_gradient = torch.randn(2, row_count, out_features)

    def append_gradients(outputs):
        return [outputs.float(), *torch.autograd.grad(outputs, leaves, output_gradient.to(outputs))]

    actual = apply_linear(inputs, padded_weight[:, 3:], bias)
    expected = functional.linear(
        inputs.double(), padded_weight[:, 3:].double(), bias.double() if has_bias else None
    )
    torch.testing.assert_close(
        append_gradients(actual), append_gradients(expected), atol=1e-3, rtol=1e-4
    )


def create_checkpointed_copy(model):
    checkpointed_model = copy.deepcopy(model)
    apply_activation_checkpointing(checkpointed_model)
    return checkpointed_model


@pytest.mark.parametrize("case_name", [*BACKBONE_CASES, "f_dmtnet"])
def test_activation_checkpointing_saves_memory_without_changing_results(case_name):
    if case_name == "f_dmtnet":
        baseline_model = FDMTNet(frames=3)
        clips = torch.rand(3, 3, 15, 3)
    else:
        case = BACKBONE_CASES[case_name]
        dropout_kwargs = {"dropout": 0.2} if "depth" in case.kwargs else {}
        baseline_model = case.model_class(**case.kwargs | dropout_kwargs)
        clips = torch.rand(2, case.frame_count, 301, 3) - 0.5
    checkpointed_model = create_checkpointed_copy(baseline_model)
    results = []
    for model in (baseline_model, checkpointed_model):
        torch.manual_seed(1)
        features, _, gradients, buffers = run_forward_backward(model, clips)
        results.append((features, gradients, copy.deepcopy(buffers)))
    torch.testing.assert_close(*results, atol=0, rtol=0)
    checkpointed_mib = measure_saved_mib(checkpointed_model, lambda: checkpointed_model(clips))
    assert checkpointed_mib < 0.9 * measure_saved_mib(baseline_model, lambda: baseline_model(clips))


def test_activation_checkpointing_compiles_to_one_graph():
    case = BACKBONE_CASES["pstnet"]
    baseline_model = case.model_class(**case.kwargs)
    clips = torch.rand(2, case.frame_count, 128, 3) - 0.5
    checkpointed_model = create_checkpointed_copy(baseline_model)
    compiled_model = torch.compile(checkpointed_model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        run_forward_backward(checkpointed_model, clips, compiled_model),
        run_forward_backward(baseline_model, clips),
        atol=1e-3,
        rtol=1e-3,
    )


def test_select_dynamic_points_returns_moving_points():
    static_points = torch.rand(2, 3, 1, 90).expand(-1, -1, 8, -1)
    static_points = static_points * torch.tensor([1, 1, 0.1]).view(3, 1, 1)
    moving_points = torch.rand(2, 3, 8, 10) / 50 + torch.tensor([0, 0.5, 0.8]).view(3, 1, 1)
    moving_points[:, 0] += torch.linspace(0, 1, 8)[:, None]
    points = torch.cat([static_points[..., :40], moving_points, static_points[..., 40:]], dim=3)
    assert torch.equal(select_dynamic_points(points, 10), moving_points)


def test_views_and_time_warp_select_increasing_frame_indices():
    clip_format = PointClipFormat(4, 1, 8, 1, whole_video=True, crop=0.2, time_warp=0.9, views=2)
    view_indices = [
        clip_format.select_frame_indices(16, start_index, None).tolist()
        for start_index in clip_format.get_start_indices(16, training=False)
    ]
    assert view_indices == [[0, 4, 8, 12], [2, 6, 10, 14]]
    rngs = [np.random.default_rng(seed) for seed in range(200)]
    sampled_indices = np.array([clip_format.select_frame_indices(100, 0, rng) for rng in rngs])
    assert (np.diff(sampled_indices) > 0).all()
    assert sampled_indices.min() < 5 < 95 < sampled_indices.max() < 100
