"""SequentialPointNet that projects and normalizes every neighbor before max pooling."""

from typing import Any, override

from torch import Tensor

from motionfold.backbones import SequentialPointNet
from motionfold.layers.replacement import replace_modules
from motionfold.layers.shared_mlp import PooledMLP
from motionfold.literal.channels_first import apply_shared_mlp


class LiteralPooledMLP(PooledMLP):
    """`PooledMLP` computed with channels-first convolutions and batch norms."""

    @override
    def forward(self, inputs: Tensor) -> Tensor:
        grouped = inputs.flatten(0, -4).permute(0, 3, 1, 2).contiguous()
        maxima = apply_shared_mlp(self, grouped).max(dim=-1).values
        return maxima.mT.reshape(*inputs.shape[:-2], -1)


class LiteralSequentialPointNet(SequentialPointNet):
    """`SequentialPointNet` with literal MLPs, which are its only optimized layers."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        replace_modules(self, {PooledMLP: LiteralPooledMLP})
