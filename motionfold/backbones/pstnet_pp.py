"""PSTNet++ (Fan et al., TPAMI 2022)."""

from functools import partial

from torch import nn

from motionfold.backbones.tube_stack import (
    MID_CHANNELS,
    OUT_CHANNELS,
    Strides,
    TubeStack,
    build_tube_configs,
)
from motionfold.layers.pst_operation import PSTOperation


class PSTNetPP(TubeStack):
    """Six PST operations. The output points are in farthest-point order.

    The defaults are those of the original MSR model, whose radius assumes coordinates divided
    by 300.

    Args:
        radius: ball radius of the first layer; later layers use 2 and 4 times this radius.
        neighbours: number of neighbors in each ball.
        strides: layout of the spatial and temporal strides, as for `PSTNet`.
        temporal_norm: apply batch norm and ReLU after each temporal map, as in the NTU model.
        mid_channels: width of each layer after its spatial map.
        out_channels: width of each layer after its temporal maps.
    """

    def __init__(
        self,
        radius: float = 0.5,
        neighbours: int = 9,
        strides: Strides = "original_msr",
        temporal_norm: bool = False,
        mid_channels: tuple[int, ...] = MID_CHANNELS,
        out_channels: tuple[int, ...] = OUT_CHANNELS,
    ) -> None:
        super().__init__(
            build_layer=partial(PSTOperation, temporal_norm=temporal_norm),
            activation=nn.Identity(),
            tube_configs=build_tube_configs(radius, neighbours, strides, padding_mode="replicate"),
            mid_channels=mid_channels,
            out_channels=out_channels,
        )
