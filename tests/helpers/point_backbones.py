"""Small configurations of every point backbone, and a forward and backward pass to compare."""

from typing import NamedTuple

import torch

from motionfold.backbones import (
    P4Transformer,
    PointLSTM,
    PPTr,
    PSTNet,
    PSTNetPP,
    PSTTransformer,
    SequentialPointNet,
)
from motionfold.literal.pointlstm import LiteralPointLSTM
from motionfold.literal.pstnet import LiteralPSTNet
from motionfold.literal.pstnet_pp import LiteralPSTNetPP
from motionfold.literal.sequential_pointnet import LiteralSequentialPointNet
from motionfold.literal.transformers import LiteralP4Transformer, LiteralPPTr, LiteralPSTTransformer


class BackboneCase(NamedTuple):
    model_class: type
    literal_class: type
    kwargs: dict
    frame_count: int


class StepResult(NamedTuple):
    features: torch.Tensor
    points: torch.Tensor | None
    gradients: tuple[torch.Tensor, ...]
    buffers: list[torch.Tensor]


PSTNET_KWARGS = {"mid_channels": (5, 6, 7, 8, 9, 10), "out_channels": (4, 5, 6, 7, 8, 9)}
TRANSFORMER_KWARGS = {"channels": 12, "depth": 2, "heads": 2, "head_channels": 4, "mlp_channels": 8}
BACKBONE_CASES = {
    "pstnet": BackboneCase(PSTNet, LiteralPSTNet, PSTNET_KWARGS, frame_count=4),
    "pstnet_original": BackboneCase(
        PSTNet, LiteralPSTNet, PSTNET_KWARGS | {"strides": "original_msr"}, frame_count=8
    ),
    "pstnet_ntu": BackboneCase(
        PSTNet,
        LiteralPSTNet,
        PSTNET_KWARGS | {"strides": "original_ntu", "aggregation": "add_max", "radius": 0.1},
        frame_count=23,
    ),
    "pstnet_pp": BackboneCase(
        PSTNetPP, LiteralPSTNetPP, PSTNET_KWARGS | {"radius": 0.2}, frame_count=8
    ),
    "pstnet_pp_ntu": BackboneCase(
        PSTNetPP,
        LiteralPSTNetPP,
        PSTNET_KWARGS | {"temporal_norm": True, "radius": 0.2},
        frame_count=4,
    ),
    "p4transformer": BackboneCase(
        P4Transformer, LiteralP4Transformer, TRANSFORMER_KWARGS, frame_count=3
    ),
    "pptr": BackboneCase(
        PPTr, LiteralPPTr, TRANSFORMER_KWARGS | {"spatial_stride": 18}, frame_count=3
    ),
    "pointlstm": BackboneCase(
        PointLSTM,
        LiteralPointLSTM,
        {"channels": (4, 5, 6, 7, 8), "align_centroids": True},
        frame_count=3,
    ),
    "sequential": BackboneCase(
        SequentialPointNet,
        LiteralSequentialPointNet,
        {"width": 8, "sampled_points": 200},
        frame_count=3,
    ),
    "transformer": BackboneCase(
        PSTTransformer, LiteralPSTTransformer, TRANSFORMER_KWARGS, frame_count=3
    ),
    "transformer_one_head": BackboneCase(
        PSTTransformer,
        LiteralPSTTransformer,
        TRANSFORMER_KWARGS
        | {"heads": 1, "head_channels": 12, "temporal_kernel": 5, "temporal_padding": (2, 0)},
        frame_count=5,
    ),
}


def run_forward_backward(model, clips, forward=None):
    """Encode `clips` with `forward` (default: `model`), and differentiate `model`'s parameters."""
    features, points, _ = model(clips) if forward is None else forward(clips)
    gradients = torch.autograd.grad(features.float().sin().sum(), list(model.parameters()))
    return StepResult(features, points, gradients, list(model.buffers()))
