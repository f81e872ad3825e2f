"""Point tubes built in a loop over frames and temporal offsets, as in the original code."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from motionfold.layers.tubes import PointTubeConfig
from motionfold.literal.channels_first import group_features
from motionfold.ops import ball_query, farthest_point_sample


class BallQueryResult(NamedTuple):
    """The neighbors of M anchors in one frame.

    Attributes:
        frame_index: index of that frame in the padded clip.
        neighbor_indices: (B, M, k).
        offsets: (B, 3, M, k), the displacement of each neighbor from its anchor.
    """

    frame_index: int
    neighbor_indices: Tensor
    offsets: Tensor


def pad_frames(clips: Tensor, config: PointTubeConfig) -> list[Tensor]:
    """Split `clips` (B, T, ...) into frames, and add the temporal padding of `config`."""
    frames = [frame.contiguous() for frame in clips.unbind(dim=1)]
    start_frame = frames[0]
    end_frame = frames[-1]
    if config.padding_mode == "zeros":
        start_frame = torch.zeros_like(start_frame)
        end_frame = start_frame
    return [start_frame] * config.padding[0] + frames + [end_frame] * config.padding[1]


def iterate_tubes(
    points: Tensor, config: PointTubeConfig
) -> Iterator[tuple[Tensor, list[BallQueryResult]]]:
    """Yield each output frame's anchors (B, M, 3) and their neighbors at each temporal offset.

    Args:
        points: clips (B, T, N, 3).
        config: geometry of the tubes.
    """
    frames = pad_frames(points, config)
    temporal_radius = config.temporal_kernel // 2
    anchor_count = points.shape[2] // config.spatial_stride
    center_indices = range(temporal_radius, len(frames) - temporal_radius, config.temporal_stride)
    for center_index in center_indices:
        sample_indices = farthest_point_sample(frames[center_index], anchor_count)
        anchors = frames[center_index].take_along_dim(sample_indices[..., None], dim=1)
        balls = []
        for time_offset in range(-temporal_radius, temporal_radius + 1):
            frame_index = center_index + time_offset
            frame = frames[frame_index]
            neighbor_indices = ball_query(frame, anchors, config.radius, config.num_neighbors)
            offsets = group_features(frame.mT, neighbor_indices) - anchors.mT[..., None]
            balls.append(BallQueryResult(frame_index, neighbor_indices, offsets))
        yield anchors, balls
