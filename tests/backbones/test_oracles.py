"""Comparison with the upstream models. float32 runs the kernels, and float64 the reference ops."""

from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from motionfold import MotionPDE
from motionfold.backbones import (
    P4Transformer,
    PointLSTM,
    PPTr,
    PSTNet,
    PSTNetPP,
    PSTTransformer,
    SequentialPointNet,
)
from motionfold.heads import ClipHead, FrameHead
from motionfold.layers.p4d_conv import P4DConv
from motionfold.layers.pst_conv import PSTConv
from motionfold.layers.pst_operation import PSTOperation
from motionfold.layers.tubes import PointTubeConfig, group_point_tubes
from motionfold.literal.pointlstm import LiteralPointLSTM
from motionfold.literal.pstnet import LiteralPSTNet
from motionfold.literal.pstnet_pp import LiteralPSTNetPP
from motionfold.literal.sequential_pointnet import LiteralSequentialPointNet
from motionfold.literal.transformers import LiteralP4Transformer, LiteralPPTr, LiteralPSTTransformer
from tests.helpers.oracles import Oracle


class OracleContents(NamedTuple):
    """The names of an oracle's outputs in each mode, and its gradient and buffer counts."""

    eval_outputs: set[str]
    train_outputs: set[str]
    gradient_count: int
    buffer_count: int


LAYER_OUTPUTS = {"features", "xyz"}
MOTIONPDE_OUTPUTS = {"tokens_t", "tokens_s", "loss", "pde_loss"}
HEAD_OUTPUTS = {"logits", "loss"}
MODEL_OUTPUTS = HEAD_OUTPUTS | {"features"}
REGULARIZED_OUTPUTS = MODEL_OUTPUTS | {"pde_loss"}
EXPECTED_CONTENTS = {
    "motionpde_loss": OracleContents(MOTIONPDE_OUTPUTS, set(), 5, 0),
    "motionpde_loss_smoothed": OracleContents(MOTIONPDE_OUTPUTS, set(), 5, 0),
    "p4dconv": OracleContents(LAYER_OUTPUTS, set(), 1, 0),
    "p4transformer": OracleContents(REGULARIZED_OUTPUTS, set(), 2, 0),
    "p4transformer_original": OracleContents(HEAD_OUTPUTS, set(), 1, 0),
    "pointlstm": OracleContents(MODEL_OUTPUTS, MODEL_OUTPUTS, 2, 3),
    "pptr": OracleContents(REGULARIZED_OUTPUTS, set(), 2, 0),
    "pptr_hoi4d": OracleContents(HEAD_OUTPUTS, set(), 1, 0),
    "pptr_original": OracleContents(HEAD_OUTPUTS, set(), 1, 0),
    "pst_transformer": OracleContents(REGULARIZED_OUTPUTS | {"xyz"}, set(), 3, 0),
    "pst_transformer_original": OracleContents(HEAD_OUTPUTS, set(), 1, 0),
    "pst_transformer_seg": OracleContents(REGULARIZED_OUTPUTS | {"xyz"}, set(), 2, 0),
    "pstconv_add_max": OracleContents(LAYER_OUTPUTS, {"features"}, 3, 3),
    "pstconv_features": OracleContents(LAYER_OUTPUTS, {"features"}, 4, 3),
    "pstconv_xyz": OracleContents(LAYER_OUTPUTS, {"features"}, 2, 3),
    "pstnet": OracleContents(REGULARIZED_OUTPUTS | {"xyz"}, REGULARIZED_OUTPUTS, 3, 3),
    "pstnet_original_strides": OracleContents(MODEL_OUTPUTS | {"xyz"}, MODEL_OUTPUTS, 2, 3),
    "pstnetpp_layer": OracleContents(LAYER_OUTPUTS, {"features"}, 2, 6),
    "pstnetpp_msr": OracleContents(HEAD_OUTPUTS, HEAD_OUTPUTS, 1, 0),
    "sequentialpointnet": OracleContents(REGULARIZED_OUTPUTS, REGULARIZED_OUTPUTS, 2, 3),
}


def list_contents(oracle):
    return OracleContents(
        eval_outputs={key.removeprefix("eval/") for key in oracle.find_keys("eval/")},
        train_outputs={key.removeprefix("train/") for key in oracle.find_keys("train/")},
        gradient_count=len(oracle.find_keys("grad/")),
        buffer_count=len(oracle.find_keys("after/")),
    )


@pytest.fixture(params=[torch.float64, torch.float32], ids=["float64", "float32"])
def load_oracle(request):
    """Yield a function that loads an oracle by name, once per dtype.

    Loading fails if the oracle's contents differ from EXPECTED_CONTENTS. Teardown fails if the test
    left a stored output, gradient or buffer uncompared.
    """
    oracles = []

    def load_and_register(name):
        oracle = Oracle(name, request.param)
        assert list_contents(oracle) == EXPECTED_CONTENTS[name]
        oracles.append(oracle)
        return oracle

    yield load_and_register
    assert [key for oracle in oracles for key in oracle.uncompared_keys] == []


def build_tube_config(upstream_config, padding_mode):
    radius, num_neighbors = upstream_config["spatial_kernel_size"]
    return PointTubeConfig(
        radius=radius,
        num_neighbors=num_neighbors,
        spatial_stride=upstream_config["spatial_stride"],
        temporal_kernel=upstream_config["temporal_kernel_size"],
        temporal_stride=upstream_config["temporal_stride"],
        padding=tuple(upstream_config["temporal_padding"]),
        padding_mode=padding_mode,
    )


def build_regularizer(channels, upstream_config):
    return MotionPDE(
        channels,
        hidden_channels=upstream_config["hidden_dim"],
        heads=upstream_config["head"],
        tokens=upstream_config["num_token"],
        operators=upstream_config["num_basis"],
        temperature=upstream_config["tem"],
        weight=upstream_config["loss_weight"],
        label_smoothing=upstream_config.get("label_smoothing", 0.0),
    )


def assert_tube_layer_matches(oracle, layer, features):
    oracle.load_weights(layer)
    tubes = group_point_tubes(oracle["input/xyz"], layer.tube_config)
    oracle.assert_matches("eval/xyz", tubes.anchors)
    oracle.assert_matches("eval/features", layer.eval()(tubes, features))
    output = layer.train()(tubes, features)
    oracle.assert_matches("train/features", output)
    (output.square().mean() / 2).backward()
    oracle.assert_gradients_and_buffers_match(layer)


def assert_model_matches(oracle, backbone, head, sort_points=False):
    """Compare all outputs of `backbone` and `head`; `sort_points` ignores the point order."""
    contents = list_contents(oracle)
    model = nn.ModuleDict({"backbone": backbone, "head": head})
    if "pde_loss" in contents.eval_outputs:
        model["regularizer"] = build_regularizer(backbone.channels, oracle.config)
    oracle.load_weights(model)
    output_names = {"eval": contents.eval_outputs}
    if contents.train_outputs:
        output_names["train"] = contents.train_outputs
    for mode, names in output_names.items():
        model.train(mode == "train")
        encoding = backbone(oracle["input/xyz"])
        features = encoding.features
        logits = head(encoding.for_head)
        outputs = {
            "features": features.sort(dim=2).values if sort_points else features,
            "xyz": encoding.points,
            "logits": logits,
            "loss": cross_entropy(logits.flatten(0, -2), oracle["input/labels"].flatten()),
        }
        if "regularizer" in model:
            outputs["loss"] = outputs["loss"] + model.regularizer(features)
            views = model.regularizer.compute_views(features)
            outputs["pde_loss"] = model.regularizer.compute_contrastive_loss(*views)
        for name in sorted(names):
            oracle.assert_matches(f"{mode}/{name}", outputs[name])
    outputs["loss"].backward()
    oracle.assert_gradients_and_buffers_match(model)


@pytest.mark.parametrize("name", ["pstconv_xyz", "pstconv_features", "pstconv_add_max"])
def test_pst_conv_matches_upstream(name, load_oracle):
    oracle = load_oracle(name)
    config = oracle.config
    layer = PSTConv(
        in_channels=config["in_planes"],
        mid_channels=config["mid_planes"],
        out_channels=config["out_planes"],
        tube_config=build_tube_config(config, config["padding_mode"]),
        aggregation="multiply_sum" if config["spatial_pooling"] == "sum" else "add_max",
    )
    features = oracle["input/features"].requires_grad_() if config["in_planes"] else None
    assert_tube_layer_matches(oracle, layer, features)
    if name == "pstconv_features":
        oracle.assert_matches("grad/input/features", features.grad)


def test_pst_operation_matches_upstream(load_oracle):
    oracle = load_oracle("pstnetpp_layer")
    tube_config = PointTubeConfig(
        radius=0.3,
        num_neighbors=5,
        spatial_stride=2,
        temporal_kernel=3,
        temporal_stride=2,
        padding=(1, 0),
        padding_mode="replicate",
    )
    layer = PSTOperation(4, 6, 7, tube_config, temporal_norm=True)
    assert_tube_layer_matches(oracle, layer, oracle["input/features"])


def test_p4d_conv_matches_upstream(load_oracle):
    oracle = load_oracle("p4dconv")
    layer = oracle.load_weights(P4DConv(12, build_tube_config(oracle.config, "replicate")))
    features, anchors = layer(oracle["input/xyz"])
    oracle.assert_matches("eval/xyz", anchors)
    oracle.assert_matches("eval/features", features)
    (features.square().mean() / 2).backward()
    oracle.assert_gradients_and_buffers_match(layer)


@pytest.mark.parametrize("name", ["motionpde_loss", "motionpde_loss_smoothed"])
def test_motionpde_matches_upstream(name, load_oracle):
    oracle = load_oracle(name)
    module = oracle.load_weights(build_regularizer(oracle.config["backbone_dim"], oracle.config))
    features = oracle["input/features"].requires_grad_()
    temporal, spatial = module.compute_views(features)
    oracle.assert_matches("eval/tokens_t", temporal)
    oracle.assert_matches("eval/tokens_s", spatial)
    oracle.assert_matches("eval/pde_loss", module.compute_contrastive_loss(temporal, spatial))
    loss = module(features)
    oracle.assert_matches("eval/loss", loss)
    loss.backward()
    oracle.assert_gradients_and_buffers_match(module)
    oracle.assert_matches("grad/input/features", features.grad)


@pytest.mark.parametrize("model_class", [PSTNet, LiteralPSTNet])
@pytest.mark.parametrize(
    ("name", "strides"), [("pstnet", "paper"), ("pstnet_original_strides", "original_msr")]
)
def test_pstnet_matches_upstream(name, strides, model_class, load_oracle):
    assert_model_matches(load_oracle(name), model_class(strides=strides), ClipHead(2048, 20))


@pytest.mark.parametrize("model_class", [PSTNetPP, LiteralPSTNetPP])
def test_pstnet_pp_matches_upstream(model_class, load_oracle):
    head = ClipHead(2048, 20, pooling="mean_max")
    assert_model_matches(load_oracle("pstnetpp_msr"), model_class(radius=0.3), head)


TRANSFORMERS = {
    "pst_transformer": (PSTTransformer, LiteralPSTTransformer, {}),
    "pst_transformer_seg": (PSTTransformer, LiteralPSTTransformer, {}),
    "pst_transformer_original": (PSTTransformer, LiteralPSTTransformer, {}),
    "p4transformer": (P4Transformer, LiteralP4Transformer, {}),
    "p4transformer_original": (P4Transformer, LiteralP4Transformer, {"variant": "original"}),
    "pptr": (PPTr, LiteralPPTr, {}),
    "pptr_original": (PPTr, LiteralPPTr, {"variant": "original"}),
    "pptr_hoi4d": (PPTr, LiteralPPTr, {"variant": "hoi4d"}),
}


@pytest.mark.parametrize("is_literal", [False, True], ids=["optimized", "literal"])
@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformer_matches_upstream(name, is_literal, load_oracle):
    oracle = load_oracle(name)
    optimized_class, literal_class, kwargs = TRANSFORMERS[name]
    model_class = literal_class if is_literal else optimized_class
    temporal_stride = oracle.config["temporal_stride"]
    backbone = model_class(
        **kwargs,
        neighbours=6,
        spatial_stride=oracle.config["spatial_stride"],
        temporal_stride=temporal_stride,
        temporal_padding=(1, 2 - temporal_stride),
        channels=24,
        depth=2,
        heads=3,
        head_channels=10,
        mlp_channels=40,
    )
    head_class = FrameHead if oracle["input/labels"].ndim == 2 else ClipHead
    head_kwargs = {} if "train_mode" in oracle.config else {"norm": "layer", "hidden_channels": 40}
    assert_model_matches(oracle, backbone, head_class(24, 5, **head_kwargs))


@pytest.mark.parametrize("model_class", [PointLSTM, LiteralPointLSTM])
def test_pointlstm_matches_upstream(model_class, load_oracle):
    backbone = model_class(neighbours=(5, 7, 9, 4), lstm_neighbours=4)
    assert_model_matches(load_oracle("pointlstm"), backbone, ClipHead(1024, 28), sort_points=True)


@pytest.mark.parametrize("model_class", [SequentialPointNet, LiteralSequentialPointNet])
def test_sequential_pointnet_matches_upstream(model_class, load_oracle):
    oracle = load_oracle("sequentialpointnet")
    if oracle.dtype == torch.float32:  # The upstream code has errors of this size in float32.
        oracle.output_tolerance = 1e-3
        oracle.gradient_tolerance = 0.1
    backbone = model_class(sampled_points=None, centres=(12, 4), neighbours=(6, 4))
    assert_model_matches(oracle, backbone, ClipHead(backbone.summary_channels, 20))


def build_mlp_head(channels, hidden_channels, classes):
    return ClipHead(channels, classes, norm="layer", hidden_channels=hidden_channels)


@pytest.mark.parametrize(
    ("build_modules", "expected_count"),
    [
        (lambda: [PSTNet(), ClipHead(2048, 20)], 8_438_997),
        (lambda: [PSTNet(strides="original_msr")], 8_398_017),
        (lambda: [MotionPDE(2048)], 535_872),
        (lambda: [MotionPDE(2048, hidden_channels=1024)], 2_168_064),
        (lambda: [PSTNetPP(), ClipHead(2048, 20)], 8_433_237),
        (lambda: [PSTNetPP(temporal_norm=True), ClipHead(2048, 60)], 8_530_941),
        (lambda: [PSTTransformer()], 41_990_016),
        (lambda: [PSTTransformer(head_channels=256), build_mlp_head(1024, 2048, 60)], 65_187_644),
        (lambda: [P4Transformer()], 41_993_216),
        (lambda: [P4Transformer("original"), build_mlp_head(1024, 2048, 20)], 44_135_444),
        (
            lambda: [P4Transformer(depth=10, head_channels=256), build_mlp_head(1024, 2048, 60)],
            128_144_444,
        ),
        (lambda: [PPTr()], 83_981_056),
        (
            lambda: [
                PPTr("original", channels=2048, mlp_channels=1024),
                build_mlp_head(2048, 1024, 20),
            ],
            128_093_204,
        ),
        (
            lambda: [
                PPTr("hoi4d", channels=2048, mlp_channels=1024),
                build_mlp_head(2048, 1024, 19),
            ],
            128_102_419,
        ),
        (lambda: [PointLSTM()], 1_285_280 - 68_096),  # Upstream also has an unused block.
        (lambda: [SequentialPointNet()], 1_869_984),
        (lambda: [PSTTransformer.small(), build_mlp_head(80, 160, 20)], 276_460),
    ],
)
def test_parameter_count_matches_upstream(build_modules, expected_count):
    with torch.device("meta"):
        parameters = nn.ModuleList(build_modules()).parameters()
    assert sum(parameter.numel() for parameter in parameters) == expected_count
