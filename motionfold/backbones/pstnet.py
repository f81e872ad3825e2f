"""PSTNet (Fan et al., ICLR 2021)."""

from functools import partial

from torch import nn

from motionfold.backbones.tube_stack import (
    MID_CHANNELS,
    OUT_CHANNELS,
    Strides,
    TubeStack,
    build_tube_configs,
)
from motionfold.layers.pst_conv import Aggregation, PSTConv


class PSTNet(TubeStack):
    """Six PSTConv layers with a ReLU between them. The output points are in farthest-point order.

    Args:
        radius: ball radius of the first layer; later layers use 2 and 4 times this radius.
        neighbours: number of neighbors in each ball.
        strides: "paper" is MotionPDE's layout (24 × 2048 → 24 × 32). The others are those of the
            original implementation (24 × 2048 → 6 × 128 on MSR, 23 × 2048 → 2 × 128 on NTU).
        aggregation: reduction over the neighbors of a ball; the original NTU model uses "add_max".
        mid_channels: width of each layer after its spatial convolution.
        out_channels: width of each layer after its temporal convolution.
    """

    def __init__(
        self,
        radius: float = 0.3,
        neighbours: int = 9,
        strides: Strides = "paper",
        aggregation: Aggregation = "multiply_sum",
        mid_channels: tuple[int, ...] = MID_CHANNELS,
        out_channels: tuple[int, ...] = OUT_CHANNELS,
    ) -> None:
        super().__init__(
            build_layer=partial(PSTConv, aggregation=aggregation),
            activation=nn.ReLU(),
            tube_configs=build_tube_configs(radius, neighbours, strides, padding_mode="zeros"),
            mid_channels=mid_channels,
            out_channels=out_channels,
        )
