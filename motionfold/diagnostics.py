"""Statistics that show whether a dataset's scale and background suit a backbone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from motionfold.data.transforms.voxels import compute_voxel_keys, find_static_voxels
from motionfold.layers.tubes import PointTubeConfig
from motionfold.ops import farthest_point_sample

# The papers' first ball queries contain 4% of a person's points on NTU, and 25% on MSR.
_TARGET_POINT_FRACTION = 0.1
_MAX_ANCHORS = 64
_VOXEL_GRID_SIZE = 64
_IMAGE_GRID_SIZE = 16


@dataclass(frozen=True)
class BallQueryStatistics:
    """The statistics of one layer's ball query, over its anchors.

    Attributes:
        tube_config: configuration of the layer.
        neighbor_count: median number of points within the radius.
        point_count: number of points per frame in the layer's input.
        fill_fraction: mean fraction of the `num_neighbors` entries that are distinct points.
        suggested_radius: median radius that contains both `num_neighbors` points and 10% of the
            points of a frame.
    """

    tube_config: PointTubeConfig
    neighbor_count: float
    point_count: int
    fill_fraction: float
    suggested_radius: float


def measure_ball_queries(
    clips: Tensor, tube_configs: Sequence[PointTubeConfig]
) -> list[BallQueryStatistics]:
    """Measure the ball query of each layer on the middle frames of `clips` (B, T, N, 3).

    `tube_configs` are the layers in order: the anchors of one are the input of the next.
    """
    points = clips[:, clips.shape[1] // 2]
    statistics = []
    for config in tube_configs:
        point_count = points.shape[1]
        anchor_count = max(1, point_count // config.spatial_stride)
        anchor_indices = farthest_point_sample(points, anchor_count)
        anchors = points.take_along_dim(anchor_indices[..., None], dim=1)
        distances = torch.cdist(anchors[:, :: math.ceil(anchor_count / _MAX_ANCHORS)], points)
        neighbor_counts = (distances < config.radius).sum(dim=2).float()
        fill_fractions = (neighbor_counts / min(config.num_neighbors, point_count)).clamp(max=1)
        target_count = max(config.num_neighbors, round(_TARGET_POINT_FRACTION * point_count))
        target_radii = distances.kthvalue(min(point_count, target_count), dim=2).values
        statistics.append(
            BallQueryStatistics(
                tube_config=config,
                neighbor_count=float(neighbor_counts.median()),
                point_count=point_count,
                fill_fraction=float(fill_fractions.mean()),
                suggested_radius=float(target_radii.median()),
            )
        )
        points = anchors
    return statistics


def measure_background(frames: Sequence[ndarray]) -> tuple[float, float]:
    """Return two indicators of a background in `frames`, each of which is points (n, 3).

    Returns:
        The fraction of the middle frame's points that are static, and the fraction of its bounding
        rectangle that its points cover. A person without background may be static too, but covers
        only about half of the rectangle.
    """
    points = frames[len(frames) // 2]
    voxel_size = max(float(np.ptp(points, axis=0).max()) / _VOXEL_GRID_SIZE, 1e-9)
    static_keys = find_static_voxels(frames, voxel_size)
    static_fraction = np.isin(compute_voxel_keys(points, voxel_size), static_keys).mean()
    is_in_camera_coordinates = (points[:, 2] > 0).all()
    projected = points[:, :2] / points[:, 2:] if is_in_camera_coordinates else points[:, :2]
    histogram = np.histogram2d(projected[:, 0], projected[:, 1], bins=_IMAGE_GRID_SIZE)[0]
    return float(static_fraction), float((histogram > 0).mean())
