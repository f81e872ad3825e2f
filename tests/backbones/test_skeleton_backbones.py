"""DMT-Net, F-DMT-Net, the GRU and SPDNet."""

import sys
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from motionfold.backbones import DMTNet, FDMTNet, SkeletonGRU, SPDNet
from motionfold.backbones.skeleton import compute_velocities
from motionfold.errors import InputError
from motionfold.literal.dmtnet import LiteralDMTNet


def build_spdnet(**kwargs):
    pytest.importorskip("spd_learn")
    return SPDNet(**kwargs)


BACKBONE_FACTORIES = {
    "dmtnet": DMTNet,
    "dmtnet_without_recursion": partial(DMTNet, recursive=False),
    "gru": SkeletonGRU,
    "f_dmtnet": partial(
        FDMTNet,
        spd=partial(DMTNet, velocity=True),
        gru=partial(SkeletonGRU, velocity=True, readout="mean"),
    ),
    "spdnet": build_spdnet,
}


@pytest.fixture(params=BACKBONE_FACTORIES)
def build_backbone(request):
    return BACKBONE_FACTORIES[request.param]


def generate_clips(frame_count=12, point_count=15, dtype=torch.float32):
    return 0.28 * torch.randn(2, frame_count, point_count, 3, dtype=dtype)


def compute_features_and_gradients(model, clips):
    clips = clips.clone().requires_grad_()
    features = model(clips).features
    weights = torch.randn(features.shape, generator=torch.Generator().manual_seed(1))
    return features, *torch.autograd.grad((features * weights).sum(), [clips, *model.parameters()])


@pytest.mark.parametrize(
    "kwargs",
    [
        {},
        {"kernel_size": 1},
        {"kernel_size": 3},
        {"kernel_size": 4},
        {"kernel_size": 7},
        {"activation": "cosh"},
        {"activation": "exp"},
        {"activation": "none"},
        {"recursive": False},
        {"normalise_state": False, "frames": 3},
        {"hidden_size": 4},
        {"velocity": True},
        {"bodies": 2},
        {"joints": 3},
        {"joints": 31, "conv_channels": (8, 16), "frames": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("scale", [1, 10])
def test_optimized_dmtnet_matches_literal_dmtnet(kwargs, scale):
    kwargs = {"frames": 4} | kwargs
    optimized = DMTNet(**kwargs).double()
    literal = LiteralDMTNet(**kwargs).double()
    literal.load_state_dict(optimized.state_dict())
    assert hasattr(optimized, "frames_per_cpu_chunk")
    optimized.frames_per_cpu_chunk = 3
    point_count = optimized.bodies * optimized.joints
    clips = scale * generate_clips(optimized.frames, point_count, torch.float64)
    assert_close(
        compute_features_and_gradients(optimized, clips),
        compute_features_and_gradients(literal, clips),
        rtol=1e-8,
        atol=1e-10,
    )


def test_backbone_has_declared_width_and_nonzero_gradients(build_backbone):
    model = build_backbone().double()
    clips = generate_clips(dtype=torch.float64)
    features, *gradients = compute_features_and_gradients(model, clips)
    assert features.shape == (2, 1, 1, model.channels)
    assert all(gradient.abs().max() > 1e-8 for gradient in gradients)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_backbone_ignores_autocast(build_backbone, dtype):
    model = build_backbone()
    clips = generate_clips()
    with torch.autocast("cpu", dtype):
        features = model(clips).features
    features.square().sum().backward()
    assert_close(features, model(clips).features)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("activation", ["sinh", "cosh", "exp", "none"])
@pytest.mark.parametrize("scale", [0, 1, 1000])
def test_dmtnet_is_finite_in_float32_at_any_input_scale(activation, scale):
    model = DMTNet(activation=activation)
    features, *gradients = compute_features_and_gradients(model, scale * generate_clips())
    assert all(tensor.isfinite().all() for tensor in (features, *gradients))
    assert_close(features.view(-1, 81).norm(dim=1), torch.ones(2 * 12 * 8))


def test_dmtnet_overflows_on_long_clip_only_without_state_normalization():
    clips = generate_clips(frame_count=24)
    assert DMTNet(frames=24)(clips).features.isfinite().all()
    assert not DMTNet(frames=24, normalise_state=False)(clips).features.isfinite().all()


def test_backbone_averages_features_of_present_bodies(build_backbone):
    one_body_model = build_backbone().double()
    two_body_model = build_backbone(bodies=2).double()
    two_body_model.load_state_dict(one_body_model.state_dict())
    first, second = generate_clips(dtype=torch.float64)[:, None]
    absent = torch.zeros_like(first)
    pairs = [(first, second), (first, absent), (absent, second), (absent, absent)]
    clips = torch.cat([torch.cat(pair, dim=2) for pair in pairs])

    features, *gradients = compute_features_and_gradients(two_body_model, clips)

    first_features = one_body_model(first).features
    second_features = one_body_model(second).features
    expected = [
        (first_features + second_features) / 2,
        first_features,
        second_features,
        torch.zeros_like(first_features),
    ]
    assert_close(features, torch.cat(expected))
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_compute_velocities_matches_worked_example():
    poses = torch.tensor([[[1.0], [3.0], [2.0]]])
    assert compute_velocities(poses).flatten().tolist() == [0, 6, -3]


def test_gru_last_and_mean_readouts_match_all_states():
    def compute_features(readout):
        torch.manual_seed(0)
        return SkeletonGRU(readout=readout)(generate_clips()).features.view(2, -1, 128)

    all_states = compute_features("all")
    assert_close(compute_features("last"), all_states[:, -1:])
    assert_close(compute_features("mean"), all_states.mean(dim=1, keepdim=True))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DMTNet().check_clip(16, 15), "`frames` to 16"),
        (lambda: SkeletonGRU()(generate_clips(point_count=20)), "product is 20"),
        (lambda: DMTNet(joints=2), "`kernel_size` must be between 1 and 3"),
        (lambda: DMTNet(bodies=0), "at least 1, got 15, 12 and 0"),
        (lambda: SkeletonGRU(readout="first"), "last, mean or all"),
        (lambda: build_spdnet(sizes=(50,)), r"between 1 and 45, got \[50\]"),
    ],
)
def test_backbone_error_states_expected_value(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_spdnet_error_names_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "spd_learn", None)
    with pytest.raises(InputError, match="pip install spd-learn"):
        SPDNet()
