"""Detect the static background of a point cloud video on a voxel grid."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy import ndarray

_SAMPLED_FRAME_COUNT = 12
_MIN_STATIC_FRACTION = 0.75
_BITS_PER_AXIS = 21
_NEIGHBOR_KEY_OFFSETS = [
    (x << 2 * _BITS_PER_AXIS) + (y << _BITS_PER_AXIS) + z
    for x, y, z in product((-1, 0, 1), repeat=3)
]


def compute_voxel_keys(points: ndarray, voxel_size: float) -> ndarray:
    """Return an int64 key (n,) for the voxel of each of `points` (n, 3), of side `voxel_size`."""
    offset = 2 ** (_BITS_PER_AXIS - 1)
    x, y, z = (
        np.floor(points / voxel_size).clip(1 - offset, offset - 2).astype(np.int64) + offset
    ).T
    return x << 2 * _BITS_PER_AXIS | y << _BITS_PER_AXIS | z


def find_static_voxels(frames: Sequence[ndarray], voxel_size: float) -> ndarray:
    """Return the keys of the voxels that contain or adjoin a point in most of `frames`.

    Args:
        frames: points (n, 3) of each frame. Only an evenly spaced subset is read.
        voxel_size: side of a voxel, in the units of the points.
    """
    frame_indices = np.unique(
        np.linspace(0, len(frames) - 1, _SAMPLED_FRAME_COUNT).round().astype(int)
    )
    occupied_keys = (
        np.unique(compute_voxel_keys(frames[frame_index], voxel_size))
        for frame_index in frame_indices.tolist()
    )
    dilated_keys = [np.unique(keys[:, None] + _NEIGHBOR_KEY_OFFSETS) for keys in occupied_keys]
    keys, frame_counts = np.unique(np.concatenate(dilated_keys), return_counts=True)
    return keys[frame_counts >= _MIN_STATIC_FRACTION * len(frame_indices)]
