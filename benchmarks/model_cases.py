"""The backbones to benchmark, each with its literal implementation and its input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import generate_skeleton_clips, load_paper_size_clips
from motionfold.backbones import (
    Backbone,
    DMTNet,
    P4Transformer,
    PointLSTM,
    PPTr,
    PSTNet,
    PSTNetPP,
    PSTTransformer,
    SequentialPointNet,
)
from motionfold.literal.dmtnet import LiteralDMTNet
from motionfold.literal.pointlstm import LiteralPointLSTM
from motionfold.literal.pstnet import LiteralPSTNet
from motionfold.literal.pstnet_pp import LiteralPSTNetPP
from motionfold.literal.sequential_pointnet import LiteralSequentialPointNet
from motionfold.literal.transformers import LiteralP4Transformer, LiteralPPTr, LiteralPSTTransformer


@dataclass(frozen=True)
class ModelCase:
    """Factories of a backbone, of its literal implementation and of a batch of clips."""

    name: str
    create_optimized: Callable[[], Backbone]
    create_literal: Callable[[], Backbone]
    load_clips: Callable[[BenchmarkConfig], Tensor] = load_paper_size_clips


_ORIGINAL_P4_KWARGS: dict[str, Any] = {
    "variant": "original",
    "temporal_stride": 2,
    "temporal_padding": (1, 0),
}
_HDM05_KWARGS: dict[str, Any] = {"joints": 31, "conv_channels": (8, 16)}
PSTNET = ModelCase("PSTNet", PSTNet, LiteralPSTNet)
SMALL_PST_TRANSFORMER = ModelCase(
    "PST-Transformer small", PSTTransformer.small, LiteralPSTTransformer.small
)
MODEL_CASES = [
    PSTNET,
    SMALL_PST_TRANSFORMER,
    ModelCase("PST-Transformer large", PSTTransformer, LiteralPSTTransformer),
    ModelCase(
        "PSTNet++",
        PSTNetPP,
        LiteralPSTNetPP,
        partial(load_paper_size_clips, normalization="fixed", unit=300),
    ),
    ModelCase("P4Transformer", P4Transformer, LiteralP4Transformer),
    ModelCase(
        "P4Transformer original",
        partial(P4Transformer, **_ORIGINAL_P4_KWARGS),
        partial(LiteralP4Transformer, **_ORIGINAL_P4_KWARGS),
    ),
    ModelCase("PPTr", PPTr, LiteralPPTr),
    ModelCase(
        "PointLSTM",
        PointLSTM,
        LiteralPointLSTM,
        partial(load_paper_size_clips, frames=32, points=128),
    ),
    ModelCase(
        "SequentialPointNet",
        SequentialPointNet,
        LiteralSequentialPointNet,
        partial(load_paper_size_clips, normalization="height"),
    ),
    ModelCase(
        "DMT-Net, Florence size",
        DMTNet,
        LiteralDMTNet,
        partial(generate_skeleton_clips, joint_count=15),
    ),
    ModelCase(
        "DMT-Net, HDM05 size",
        partial(DMTNet, **_HDM05_KWARGS),
        partial(LiteralDMTNet, **_HDM05_KWARGS),
        partial(generate_skeleton_clips, joint_count=31),
    ),
]


def select_model_cases(config: BenchmarkConfig) -> list[ModelCase]:
    """Return the cases whose names match the model pattern of `config`."""
    return [case for case in MODEL_CASES if config.is_selected(case.name)]
