"""PointLSTM (Min et al., CVPR 2020)."""

import math
from typing import override

import torch
from torch import Tensor
from torch.nn import functional

from motionfold.backbones.base import Backbone, Encoding
from motionfold.errors import InputError
from motionfold.layers.point_motion import MotionBlock, PointLSTMLayer
from motionfold.layers.positional_encoding import append_times
from motionfold.layers.shared_mlp import LinearBatchNormReLU, PooledMLP
from motionfold.ops import knn
from motionfold.ops.grouping import gather_neighbors


class PointLSTM(Backbone):
    """A local shape MLP, a motion block, the point LSTM and a second motion block.

    Three downsampling steps reduce N points per frame to N / 8. Each keeps the half of the points
    whose k-th neighbor is farthest. They are sorted by descending distance, and by index on a tie,
    because MotionPDE's loss needs a defined point order.

    Args:
        neighbours: k of the search within a frame, then of each downsampling step, which searches
            three frames.
        lstm_neighbours: number of neighbors in the previous frame.
        channels: output widths of the first four stages and of the final layer.
        align_centroids: translate each frame to the previous frame's centroid before the LSTM's
            neighbor search.
    """

    def __init__(
        self,
        neighbours: tuple[int, int, int, int] = (16, 24, 48, 12),
        lstm_neighbours: int = 16,
        channels: tuple[int, int, int, int, int] = (64, 128, 256, 512, 1024),
        align_centroids: bool = False,
    ) -> None:
        super().__init__()
        shape_channels, early_channels, lstm_channels, late_channels, self.channels = channels
        self.neighbor_counts = neighbours
        self.shape_mlp = PooledMLP(4, shape_channels // 2, shape_channels)
        self.early_motion = MotionBlock(shape_channels, early_channels)
        self.lstm = PointLSTMLayer(early_channels, lstm_channels, lstm_neighbours, align_centroids)
        self.late_motion = MotionBlock(lstm_channels, late_channels)
        self.final = LinearBatchNormReLU(late_channels, self.channels)

    @override
    def check_clip(self, frames: int, points: int) -> None:
        shape_k, *downsampling_ks = self.neighbor_counts
        # Step i searches three frames of N / 2^i points.
        step_minima = [math.ceil(k / 3) * 2**step for step, k in enumerate(downsampling_ks)]
        min_point_count = max(8, shape_k, 2 * self.lstm.num_neighbors, *step_minima)
        if points < min_point_count:
            raise InputError(
                f"`data.points` must be at least {min_point_count} for PointLSTM's neighbor "
                f"searches, got {points}."
            )

    def forward(self, clips: Tensor) -> Encoding:
        """Encode `clips` (B, T, N, 3) as features (B, T, N/8, C) and their coordinates."""
        self.check_clip(*clips.shape[1:3])
        shape_k, early_k, lstm_k, late_k = self.neighbor_counts
        positions = append_normalized_times(clips)
        features = self.shape_mlp(compute_neighbor_directions(clips, shape_k))
        positions, features = _apply_motion_block(self.early_motion, positions, features, early_k)
        features = self.lstm(positions, features)
        selected_indices, _ = downsample_points(positions, lstm_k)
        positions = _gather_rows(positions, selected_indices)
        features = _gather_rows(features, selected_indices)
        positions, features = _apply_motion_block(self.late_motion, positions, features, late_k)
        return Encoding(self.final(features), positions[..., :3])


def append_normalized_times(clips: Tensor) -> Tensor:
    """Append τ = 2t / T − 1 to `clips` (B, T, N, 3) as a fourth coordinate."""
    frame_count = clips.shape[1]
    frame_indices = torch.arange(frame_count, device=clips.device, dtype=clips.dtype)
    return append_times(clips, 2 * frame_indices / frame_count - 1)


def compute_neighbor_directions(clips: Tensor, k: int) -> Tensor:
    """Return the unit vectors to each point of `clips` from its `k` nearest neighbors.

    The result has the shape (B, T, N, k, 4); the fourth component, the time offset, is 0.
    """
    offsets = clips[..., None, :] - gather_neighbors(clips, knn(clips, clips, k))
    return functional.pad(offsets / (offsets.norm(dim=-1, keepdim=True) + 1e-8), (0, 1))


def downsample_points(positions: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Select the half of `positions` (B, T, N, 4) whose `k`-th nearest neighbor is farthest.

    The neighbors of a point in frame t are in frames t − 1 to t + 1, with replicate padding.

    Returns:
        The selected points (B, T, N/2) and their neighbors (B, T, N/2, k), both as row indices
        into the flattened (B, T, N) points.
    """
    batch_size, frame_count, point_count, _ = positions.shape
    points = positions[..., :3].detach()
    rows = torch.arange(batch_size * frame_count * point_count, device=positions.device)
    rows = rows.view(batch_size, frame_count, point_count)
    padded_rows = torch.cat([rows[:, :1], rows, rows[:, -1:]], dim=1)
    window_rows = torch.cat([padded_rows[:, i : i + frame_count] for i in range(3)], dim=2)
    window_indices = knn(_gather_rows(points, window_rows), points, k)
    neighbor_rows = window_rows.gather(2, window_indices.flatten(2)).view(window_indices.shape)
    dx, dy, dz = (_gather_rows(points, neighbor_rows[..., -1]) - points).unbind(dim=-1)
    squared_distances = dx * dx + dy * dy + dz * dz
    order = squared_distances.argsort(descending=True, stable=True)[..., : point_count // 2]
    return rows.gather(2, order), neighbor_rows.take_along_dim(order[..., None], dim=2)


def _gather_rows(values: Tensor, row_indices: Tensor) -> Tensor:
    return values.flatten(0, 2).index_select(0, row_indices.flatten()).view(*row_indices.shape, -1)


def _apply_motion_block(
    block: MotionBlock, positions: Tensor, features: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """Downsample `positions` with `k` neighbors; return the result and its features by `block`."""
    selected_indices, neighbor_indices = downsample_points(positions, k)
    output = block(
        positions.flatten(0, 2),
        features.flatten(0, 2),
        selected_indices.flatten(),
        neighbor_indices.flatten(0, 2),
    )
    return _gather_rows(positions, selected_indices), output.view(*selected_indices.shape, -1)
