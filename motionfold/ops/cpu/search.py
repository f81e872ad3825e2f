"""Sampling and neighbor search on the CPU, for `points` (B, N, 3) and `queries` (B, M, 3).

Each cloud is copied to one array per axis so that the distance loops vectorize. Distances are
compared as integers, because non-negative floats have the same order as their bit patterns and LLVM
vectorizes integer minima and maxima.
"""

import numpy as np
import torch
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray
from torch import Tensor

from motionfold.ops.cpu.launch import compile_kernel, count_blocks
from motionfold.utils.jit import jit_compile

_BLOCK_POINTS = 128  # Points that a ball query tests between two early-exit checks.
_QUERIES_PER_TASK = 256
_MAX_KEY = np.iinfo(np.int64).max
# Multiplying by this moves the low bit of each of a word's 8 bytes into its top byte.
_BIT_PACKING_MULTIPLIER = np.uint64(0x0102040810204080)


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Return the indices (B, count) of `count` farthest point samples of `points`."""
    sample_indices = torch.empty(len(points), count, dtype=torch.int64)
    _farthest_point_sample_forward_kernel(points, sample_indices)
    return sample_indices


def ball_query(points: Tensor, queries: Tensor, radius: float, k: int) -> Tensor:
    """Return the indices (B, M, k) of the first `k` `points` within `radius` of `queries`."""
    neighbor_indices = torch.empty(*queries.shape[:2], k, dtype=torch.int64)
    _ball_query_forward_kernel(points, queries, np.float32(radius * radius), neighbor_indices)
    return neighbor_indices


def knn(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """Return the indices (B, M, k) of the `k` nearest `points` of `queries`."""
    neighbor_indices = torch.empty(*queries.shape[:2], k, dtype=torch.int64)
    _knn_forward_kernel(points, queries, neighbor_indices)
    return neighbor_indices


@jit_compile()
def _split_axes(cloud: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Return x, y and z of `cloud`, padded to a multiple of _BLOCK_POINTS with infinite points."""
    padded_size = count_blocks(len(cloud), _BLOCK_POINTS) * _BLOCK_POINTS
    x = np.full(padded_size, np.inf, np.float32)
    y = np.zeros(padded_size, np.float32)
    z = np.zeros(padded_size, np.float32)
    for i in range(len(cloud)):
        x[i] = cloud[i, 0]
        y[i] = cloud[i, 1]
        z[i] = cloud[i, 2]
    return x, y, z


@jit_compile(inline="always")
def _load_point(cloud: ndarray, point_index: int) -> tuple[np.float32, np.float32, np.float32]:
    return cloud[point_index, 0], cloud[point_index, 1], cloud[point_index, 2]


@jit_compile(inline="always")
def _compute_squared_norm(dx: np.float32, dy: np.float32, dz: np.float32) -> np.float32:
    return dx * dx + dy * dy + dz * dz


@jit_compile(inline="always")
def _bitcast_to_int32(distance: np.float32) -> np.int32:
    return np.float32(distance).view(np.int32)


@jit_compile()
def _sample_cloud(cloud: ndarray, sample_indices: ndarray) -> None:
    x, y, z = _split_axes(cloud)
    point_count = len(cloud)
    min_distances = np.full(len(x), -1, np.int32)
    min_distances[:point_count] = _bitcast_to_int32(np.float32(np.inf))
    sample_index = 0
    sample_indices[0] = sample_index
    for step in range(1, len(sample_indices)):
        px, py, pz = _load_point(cloud, sample_index)
        max_distance = np.int32(np.iinfo(np.int32).min)
        for i in range(point_count):
            distance = _bitcast_to_int32(_compute_squared_norm(x[i] - px, y[i] - py, z[i] - pz))
            min_distance = min(min_distances[i], distance)
            min_distances[i] = min_distance
            max_distance = max(max_distance, min_distance)
        last_index = np.int32(point_count - 1)
        argmax = last_index
        for i in range(point_count):
            argmax = min(argmax, np.int32(i) if min_distances[i] == max_distance else last_index)
        sample_index = int(argmax)
        sample_indices[step] = sample_index


@compile_kernel
def _farthest_point_sample_forward_kernel(points: ndarray, sample_indices: ndarray) -> None:
    for cloud_index in prange(len(points)):
        _sample_cloud(points[cloud_index], sample_indices[cloud_index])


@jit_compile()
def _find_ball_neighbors(
    cloud: ndarray, queries: ndarray, squared_radius: float, neighbor_indices: ndarray
) -> None:
    x, y, z = _split_axes(cloud)
    k = neighbor_indices.shape[1]
    in_radius_mask = np.empty(_BLOCK_POINTS, np.uint8)
    mask_words = in_radius_mask.view(np.uint64)
    for query in range(len(queries)):
        qx, qy, qz = _load_point(queries, query)
        neighbor_indices[query, 0] = 0
        neighbor_count = 0
        start = 0
        while neighbor_count < k and start < len(x):
            for j in range(len(in_radius_mask)):
                i = np.uint64(start + j)  # Unsigned, so that Numba omits the negative-index check.
                distance = _compute_squared_norm(x[i] - qx, y[i] - qy, z[i] - qz)
                in_radius_mask[j] = distance < squared_radius
            for chunk in range(_BLOCK_POINTS // 64):
                bitmask = np.uint64(0)
                for word in range(8):
                    packed = mask_words[8 * chunk + word] * _BIT_PACKING_MULTIPLIER
                    bitmask |= (packed >> np.uint64(56)) << np.uint64(8 * word)
                while bitmask and neighbor_count < k:
                    bit_index = np.int64(trailing_zeros(bitmask))
                    neighbor_indices[query, neighbor_count] = start + 64 * chunk + bit_index
                    bitmask &= bitmask - np.uint64(1)
                    neighbor_count += 1
            start += _BLOCK_POINTS
        for neighbor in range(neighbor_count, k):
            neighbor_indices[query, neighbor] = neighbor_indices[query, 0]


@jit_compile(inline="always")
def _count_tasks(queries: ndarray) -> int:
    return len(queries) * count_blocks(queries.shape[1], _QUERIES_PER_TASK)


@jit_compile(inline="always")
def _get_task_range(queries: ndarray, task_index: int) -> tuple[int, int, int]:
    """Return the cloud index and the start and stop of the `queries` of task `task_index`.

    Splitting the queries of a cloud lets a single large cloud use all threads.
    """
    tasks_per_cloud = count_blocks(queries.shape[1], _QUERIES_PER_TASK)
    cloud_index, chunk = divmod(int(np.int64(task_index)), tasks_per_cloud)
    return cloud_index, chunk * _QUERIES_PER_TASK, (chunk + 1) * _QUERIES_PER_TASK


@compile_kernel
def _ball_query_forward_kernel(
    points: ndarray, queries: ndarray, squared_radius: float, neighbor_indices: ndarray
) -> None:
    for task_index in prange(_count_tasks(queries)):
        cloud_index, start, stop = _get_task_range(queries, task_index)
        _find_ball_neighbors(
            points[cloud_index],
            queries[cloud_index, start:stop],
            squared_radius,
            neighbor_indices[cloud_index, start:stop],
        )


@jit_compile(inline="always")
def _count_smaller_keys(keys: ndarray, key_count: int, key: int) -> int:
    """Count the first `key_count` `keys` that are below `key`. Unlike sorting, this vectorizes."""
    smaller_count = 0
    for i in range(key_count):
        smaller_count += keys[i] < key
    return smaller_count


@jit_compile()
def _find_nearest_neighbors(cloud: ndarray, queries: ndarray, neighbor_indices: ndarray) -> None:
    """Write the k nearest points of `cloud` for each of `queries` to `neighbor_indices` (M, k).

    A key has the distance in its high 32 bits and the point index in its low 32 bits, so keys are
    distinct and ties resolve to the lowest index. The k-th smallest of the minima of at least 2k
    groups is an upper bound on the k-th smallest key. Only the few keys within it are ranked.
    """
    x, y, z = _split_axes(cloud)
    point_count = len(cloud)
    k = neighbor_indices.shape[1]
    group_count = count_blocks(2 * k, 32) * 32
    keys = np.full(count_blocks(point_count, group_count) * group_count, _MAX_KEY, np.int64)
    minima = np.empty(group_count, np.int64)
    candidates = np.empty(point_count + 1, np.int64)
    for query in range(len(queries)):
        qx, qy, qz = _load_point(queries, query)
        for i in range(point_count):
            distance = _bitcast_to_int32(_compute_squared_norm(x[i] - qx, y[i] - qy, z[i] - qz))
            keys[i] = (np.int64(distance) << 32) | i
        minima[:] = _MAX_KEY
        for start in range(0, len(keys), group_count):
            for j in range(group_count):
                minima[j] = min(minima[j], keys[np.uint64(start + j)])
        upper_bound = _MAX_KEY
        for j in range(group_count):
            if _count_smaller_keys(minima, group_count, minima[j]) == k - 1:
                upper_bound = minima[j]
                break
        candidate_count = 0
        for i in range(point_count):
            candidates[candidate_count] = keys[i]
            candidate_count += keys[i] <= upper_bound
        for j in range(candidate_count):
            rank = _count_smaller_keys(candidates, candidate_count, candidates[j])
            if rank < k:
                neighbor_indices[query, rank] = candidates[j] & 0xFFFFFFFF


@compile_kernel
def _knn_forward_kernel(points: ndarray, queries: ndarray, neighbor_indices: ndarray) -> None:
    for task_index in prange(_count_tasks(queries)):
        cloud_index, start, stop = _get_task_range(queries, task_index)
        _find_nearest_neighbors(
            points[cloud_index],
            queries[cloud_index, start:stop],
            neighbor_indices[cloud_index, start:stop],
        )
