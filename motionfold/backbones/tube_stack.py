"""The base class of PSTNet and PSTNet++: six point tube layers, each on the previous anchors."""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal, override

from torch import Tensor, nn

from motionfold.backbones.base import Backbone, Encoding
from motionfold.errors import InputError
from motionfold.layers.tubes import (
    PaddingMode,
    PointTubeConfig,
    PointTubes,
    check_clip_shape,
    group_point_tubes,
)

Strides = Literal["paper", "original_msr", "original_ntu"]
MID_CHANNELS = (45, 96, 192, 384, 768, 1536)
OUT_CHANNELS = (64, 128, 256, 512, 1024, 2048)
_TEMPORAL_KERNELS = (1, 3, 3, 3, 3, 1)
_RADIUS_FACTORS = (1, 2, 2, 4, 4, 4)
# Each entry is (spatial stride, temporal stride, padding).
_MIDDLE_LAYER_STRIDES = {
    "paper": [(2, 1, (1, 1))] * 4,
    "original_msr": [(2, 2, (1, 0)), (1, 1, (1, 1))] * 2,
    "original_ntu": [(2, 2, (0, 0)), (1, 1, (0, 0))] * 2,
}
_OUTER_LAYER_STRIDES = (2, 1, (0, 0))


def build_tube_configs(
    radius: float, num_neighbors: int, strides: Strides, padding_mode: PaddingMode
) -> list[PointTubeConfig]:
    """Return the tube geometry of the six layers.

    Args:
        radius: ball radius of the first layer.
        num_neighbors: number of neighbors in each ball.
        strides: name of the stride layout.
        padding_mode: temporal padding mode of all layers.
    """
    layout = [_OUTER_LAYER_STRIDES, *_MIDDLE_LAYER_STRIDES[strides], _OUTER_LAYER_STRIDES]
    return [
        PointTubeConfig(
            radius=radius_factor * radius,
            num_neighbors=num_neighbors,
            spatial_stride=spatial_stride,
            temporal_kernel=temporal_kernel,
            temporal_stride=temporal_stride,
            padding=padding,
            padding_mode=padding_mode,
        )
        for radius_factor, temporal_kernel, (spatial_stride, temporal_stride, padding) in zip(
            _RADIUS_FACTORS, _TEMPORAL_KERNELS, layout, strict=True
        )
    ]


class TubeStack(Backbone):
    """A sequence of point tube layers, in which the anchors of one layer are the next one's input.

    Args:
        build_layer: builds a layer from its input, middle and output widths and its tube geometry.
        activation: applied between consecutive layers.
        tube_configs: tube geometry of each layer.
        mid_channels: middle width of each layer.
        out_channels: output width of each layer.
    """

    def __init__(
        self,
        build_layer: Callable[[int, int, int, PointTubeConfig], nn.Module],
        activation: nn.Module,
        tube_configs: list[PointTubeConfig],
        mid_channels: tuple[int, ...],
        out_channels: tuple[int, ...],
    ) -> None:
        super().__init__()
        if not len(mid_channels) == len(out_channels) == len(tube_configs):
            raise InputError(
                "`model.backbone.mid_channels` and `model.backbone.out_channels` must each have "
                f"{len(tube_configs)} entries, one per layer, got {len(mid_channels)} and "
                f"{len(out_channels)}."
            )
        self.tube_configs = tube_configs
        self.layers = nn.ModuleList(
            build_layer(in_width, mid_width, out_width, tube_config)
            for (in_width, out_width), mid_width, tube_config in zip(
                pairwise((0, *out_channels)), mid_channels, tube_configs, strict=True
            )
        )
        self.activation = activation
        self.channels = out_channels[-1]

    @override
    def check_clip(self, frames: int, points: int) -> None:
        check_clip_shape(self.tube_configs, frames, points)

    def forward(self, clips: Tensor) -> Encoding:
        """Encode `clips` (B, T, N, 3) as features (B, T′, N′, C) and their coordinates."""
        self.check_clip(*clips.shape[1:3])
        points = clips
        layer_tubes: list[PointTubes] = []
        for layer_index, tube_config in enumerate(self.tube_configs):
            tubes = group_point_tubes(points, tube_config, is_presampled=layer_index > 0)
            layer_tubes.append(tubes)
            points = tubes.anchors
        # The tubes do not depend on features, so a layer can skip anchors that the next never uses.
        anchor_counts = [*(tubes.count_referenced_points() for tubes in layer_tubes[1:]), None]
        features = self.layers[0](layer_tubes[0], None, anchor_counts[0])
        for layer_index in range(1, len(self.layers)):
            features = self.layers[layer_index](
                layer_tubes[layer_index], self.activation(features), anchor_counts[layer_index]
            )
        return Encoding(features, points)
