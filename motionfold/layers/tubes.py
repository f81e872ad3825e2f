"""Point tubes: the neighbors of each anchor in its frame and in the adjacent frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionfold.errors import InputError
from motionfold.ops import ball_query, farthest_point_sample

PaddingMode = Literal["zeros", "replicate"]

_FRAME_COUNT_SEARCH_MARGIN = 64


class PointTubes(NamedTuple):
    """The neighborhoods of M anchors in T′ output frames: k neighbors at each of K time offsets.

    The anchor dimension precedes the frame dimension, so that one batch norm call can compute
    separate statistics for each frame.

    Attributes:
        anchors: (B, T′, M, 3).
        frame_indices: (T′, K), the input frame at each temporal offset. T denotes the zero frame.
        neighbor_indices: (B, M, T′, K, k), the index of each neighbor within its frame.
        offsets: (B, M, T′, K, k, 3), the displacement Δ = neighbor − anchor.
    """

    anchors: Tensor
    frame_indices: Tensor
    neighbor_indices: Tensor
    offsets: Tensor

    def compute_row_indices(self, frame_count: int, point_count: int) -> Tensor:
        """Convert `neighbor_indices` to rows of a flattened (B, `frame_count`, `point_count`)."""
        return _compute_row_indices(
            self.neighbor_indices, self.frame_indices, frame_count, point_count
        )

    def slice_anchors(self, anchor_count: int | None) -> "PointTubes":
        """Return the tubes of the first `anchor_count` anchors of each frame, or all if None."""
        return PointTubes(
            anchors=self.anchors[:, :, :anchor_count],
            frame_indices=self.frame_indices,
            neighbor_indices=self.neighbor_indices[:, :anchor_count],
            offsets=self.offsets[:, :anchor_count],
        )

    def count_referenced_points(self) -> int | None:
        """Return the largest neighbor index plus 1, or None on a GPU and under `torch.compile`.

        A ball query returns the lowest indices, and any prefix of farthest point samples covers the
        frame evenly, so deep layers reference only a short prefix of each frame. On a GPU, reading
        the maximum would force a synchronization.
        """
        if not self.neighbor_indices.is_cpu or torch.compiler.is_compiling():
            return None
        return int(self.neighbor_indices.max()) + 1


@dataclass(frozen=True)
class PointTubeConfig:
    """The tube geometry of one layer. Output frame j is centered on input frame jσ + ρ − p₀.

    Attributes:
        radius: ball radius, in the units of the clip.
        num_neighbors: k, the number of neighbors in each ball.
        spatial_stride: a frame of N points has ⌊N / spatial_stride⌋ anchors.
        temporal_kernel: K = 2ρ + 1, the number of frames in a tube.
        temporal_stride: σ, the number of input frames per output frame.
        padding: (p₀, p₁), the number of frames added at the start and at the end.
        padding_mode: "zeros" adds frames of zero coordinates and features; "replicate" repeats
            the first and the last frame.
    """

    radius: float
    num_neighbors: int
    spatial_stride: int = 1
    temporal_kernel: int = 1
    temporal_stride: int = 1
    padding: tuple[int, int] = (0, 0)
    padding_mode: PaddingMode = "zeros"

    def __post_init__(self) -> None:
        # The messages name the backbone arguments that set these fields.
        for argument_name, value in (
            ("radius", self.radius),
            ("neighbours", self.num_neighbors),
            ("spatial_stride", self.spatial_stride),
            ("temporal_stride", self.temporal_stride),
        ):
            if not value > 0:
                raise InputError(f"`model.backbone.{argument_name}` must be positive, got {value}.")
        if self.temporal_kernel < 1 or self.temporal_kernel % 2 == 0:
            raise InputError(
                "`model.backbone.temporal_kernel` must be a positive odd number, "
                f"got {self.temporal_kernel}."
            )
        max_padding = self.temporal_kernel // 2
        if not all(0 <= frame_count <= max_padding for frame_count in self.padding):
            raise InputError(
                f"`model.backbone.temporal_padding` must be between 0 and {max_padding} on each "
                f"side for a temporal kernel of {self.temporal_kernel}, got {self.padding}."
            )

    def count_output_frames(self, frame_count: int) -> int:
        """Return T′ = (T + p₀ + p₁ − K) / σ + 1 for T = `frame_count`, or 0 if it is invalid."""
        span = frame_count + sum(self.padding) - self.temporal_kernel
        if frame_count < 1 or span < 0 or span % self.temporal_stride:
            return 0
        return span // self.temporal_stride + 1


def group_point_tubes(
    points: Tensor, config: PointTubeConfig, is_presampled: bool = False
) -> PointTubes:
    """Build the point tubes of a batch of clips, with one sampling call and one ball query.

    Args:
        points: clips (B, T, N, 3).
        config: geometry of the tubes.
        is_presampled: `points` is in farthest-point order, so the anchors are a prefix of it.
    """
    batch_size, frame_count, point_count, _ = points.shape
    check_clip_shape([config], frame_count, point_count)
    frame_indices = _compute_frame_indices(config, frame_count, points.device)

    center_frames = points.index_select(1, frame_indices[:, config.temporal_kernel // 2])
    anchor_count = point_count // config.spatial_stride
    if is_presampled:
        anchors = center_frames[:, :, :anchor_count]
    else:
        sample_indices = farthest_point_sample(center_frames, anchor_count)
        anchors = center_frames.take_along_dim(sample_indices[..., None], dim=2)

    padded_points = append_zero_frame(points)
    clouds = padded_points.index_select(1, frame_indices.flatten())
    clouds = clouds.view(batch_size, *frame_indices.shape, point_count, 3)
    queries = anchors[:, :, None].expand(-1, -1, config.temporal_kernel, -1, -1)
    neighbor_indices = ball_query(clouds, queries, config.radius, config.num_neighbors)
    neighbor_indices = neighbor_indices.permute(0, 3, 1, 2, 4).to(
        torch.int32, memory_format=torch.contiguous_format
    )

    rows = _compute_row_indices(neighbor_indices, frame_indices, frame_count + 1, point_count)
    neighbors = padded_points.reshape(-1, 3).index_select(0, rows.flatten()).view(*rows.shape, 3)
    offsets = neighbors - anchors.transpose(1, 2)[:, :, :, None, None]
    return PointTubes(anchors, frame_indices, neighbor_indices, offsets)


def append_zero_frame(clips: Tensor) -> Tensor:
    """Append to `clips` (B, T, N, C) the frame of zeros that zero padding refers to."""
    return functional.pad(clips, (0, 0, 0, 0, 0, 1))


def find_tube_configs(model: nn.Module) -> list[PointTubeConfig]:
    """Return the tube geometry of each layer of `model` that has one, in module order."""
    configs = (getattr(module, "tube_config", None) for module in model.modules())
    return [config for config in configs if isinstance(config, PointTubeConfig)]


def check_clip_shape(
    configs: Sequence[PointTubeConfig], frame_count: int, point_count: int
) -> None:
    """Raise `InputError` unless consecutive layers with `configs` accept a clip of this shape.

    Args:
        configs: tube geometry of each layer, in order.
        frame_count: number of frames in the clip.
        point_count: number of points in each frame.
    """
    if not _is_valid_frame_count(configs, frame_count):
        valid_counts = [
            count
            for count in range(1, frame_count + _FRAME_COUNT_SEARCH_MARGIN)
            if _is_valid_frame_count(configs, count)
        ]
        nearest_counts = sorted(valid_counts, key=lambda count: abs(count - frame_count))[:2]
        raise InputError(
            f"The backbone's temporal kernels and strides do not accept clips of {frame_count} "
            f"frames. Set `data.frames` to {' or '.join(map(str, sorted(nearest_counts)))}."
        )
    min_point_count = math.prod([config.spatial_stride for config in configs])
    if point_count < min_point_count:
        raise InputError(
            f"`data.points` must be at least {min_point_count} for the backbone's spatial strides, "
            f"got {point_count}."
        )


def _is_valid_frame_count(configs: Sequence[PointTubeConfig], frame_count: int) -> bool:
    for config in configs:
        frame_count = config.count_output_frames(frame_count)
    return frame_count > 0


def _compute_frame_indices(
    config: PointTubeConfig, frame_count: int, device: torch.device
) -> Tensor:
    """Return `PointTubes.frame_indices` (T′, K) for a clip of `frame_count` frames."""
    output_indices = torch.arange(config.count_output_frames(frame_count), device=device)
    kernel_indices = torch.arange(config.temporal_kernel, device=device)
    indices = output_indices[:, None] * config.temporal_stride - config.padding[0] + kernel_indices
    clamped_indices = indices.clamp(0, frame_count - 1)
    if config.padding_mode == "zeros":
        return torch.where(indices == clamped_indices, indices, frame_count)
    return clamped_indices


def _compute_row_indices(
    neighbor_indices: Tensor, frame_indices: Tensor, frame_count: int, point_count: int
) -> Tensor:
    clip_indices = torch.arange(len(neighbor_indices), device=neighbor_indices.device)
    flat_frame_indices = clip_indices.view(-1, 1, 1, 1, 1) * frame_count + frame_indices[..., None]
    return neighbor_indices + (flat_frame_indices * point_count).int()
