"""Sampling and neighbor search on CUDA, for `points` (B, N, 3) and `queries` (B, M, 3).

Loops with run-time bounds are `while` loops, which Triton 3.6's interpreter also supports.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from motionfold.ops import reference

MAX_REGISTER_POINTS = 16_384  # Larger clouds do not fit the registers of one thread block.
_BLOCK_QUERIES = 16
_BLOCK_POINTS = 64


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Return the indices (B, count) of `count` farthest point samples of `points`."""
    cloud_count, point_count, _ = points.shape
    if point_count > MAX_REGISTER_POINTS:
        return reference.farthest_point_sample(points, count)
    sample_indices = points.new_empty(cloud_count, count, dtype=torch.int64)
    with torch.cuda.device_of(points):
        _farthest_point_sample_forward_kernel[(cloud_count,)](
            points, sample_indices, point_count, count, **_get_launch_options(point_count)
        )
    return sample_indices


def ball_query(points: Tensor, queries: Tensor, radius: float, k: int) -> Tensor:
    """Return the indices (B, M, k) of the first `k` `points` within `radius` of `queries`."""
    cloud_count, point_count, _ = points.shape
    query_count = queries.shape[1]
    neighbor_indices = points.new_empty(cloud_count, query_count, k, dtype=torch.int64)
    with torch.cuda.device_of(points):
        _ball_query_forward_kernel[(cloud_count * triton.cdiv(query_count, _BLOCK_QUERIES),)](
            points,
            queries,
            neighbor_indices,
            point_count,
            query_count,
            radius * radius,
            k,
            BLOCK_QUERIES=_BLOCK_QUERIES,
            BLOCK_POINTS=_BLOCK_POINTS,
            BLOCK_NEIGHBORS=triton.next_power_of_2(k),
            enable_fp_fusion=False,
        )
    return neighbor_indices


def knn(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """Return the indices (B, M, k) of the `k` nearest `points` of `queries`."""
    cloud_count, point_count, _ = points.shape
    if point_count > MAX_REGISTER_POINTS:
        return reference.knn(points, queries, k)
    query_count = queries.shape[1]
    neighbor_indices = points.new_empty(cloud_count, query_count, k, dtype=torch.int64)
    with torch.cuda.device_of(points):
        _knn_forward_kernel[(cloud_count * query_count,)](
            points,
            queries,
            neighbor_indices,
            point_count,
            query_count,
            k,
            **_get_launch_options(point_count),
        )
    return neighbor_indices


def _get_launch_options(point_count: int) -> dict[str, int]:
    """Return launch options that keep `point_count` points in registers, 16 per thread."""
    block_points = triton.next_power_of_2(point_count)
    return {
        "BLOCK_POINTS": block_points,
        "num_warps": max(1, block_points // 512),
        "enable_fp_fusion": False,
    }


@triton.jit
def _load_points(points_ptr: tl.tensor, indices: tl.tensor, mask: tl.tensor) -> tuple:
    x = tl.load(points_ptr + 3 * indices, mask=mask, other=0.0)
    y = tl.load(points_ptr + 3 * indices + 1, mask=mask, other=0.0)
    z = tl.load(points_ptr + 3 * indices + 2, mask=mask, other=0.0)
    return x, y, z


@triton.jit
def _compute_squared_norm(dx: tl.tensor, dy: tl.tensor, dz: tl.tensor) -> tl.tensor:
    return dx * dx + dy * dy + dz * dz


@triton.jit
def _compute_squared_distances(
    point_ptr: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor
) -> tl.tensor:
    return _compute_squared_norm(
        x - tl.load(point_ptr), y - tl.load(point_ptr + 1), z - tl.load(point_ptr + 2)
    )


@triton.jit
def _farthest_point_sample_forward_kernel(
    points_ptr: tl.tensor,
    sample_indices_ptr: tl.tensor,
    point_count: tl.tensor,
    sample_count: tl.tensor,
    BLOCK_POINTS: tl.constexpr,
) -> None:
    cloud_index = tl.program_id(0).to(tl.int64)
    points_ptr += cloud_index * point_count * 3
    sample_indices_ptr += cloud_index * sample_count
    point_indices = tl.arange(0, BLOCK_POINTS)
    point_mask = point_indices < point_count
    x, y, z = _load_points(points_ptr, point_indices, point_mask)
    min_distances = tl.where(point_mask, float("inf"), -1.0)
    sample_index = tl.full((), 0, tl.int32)
    step = 0
    while step < sample_count:
        tl.store(sample_indices_ptr + step, sample_index)
        distances = _compute_squared_distances(points_ptr + 3 * sample_index, x, y, z)
        min_distances = tl.where(distances < min_distances, distances, min_distances)
        sample_index = tl.argmax(min_distances, axis=0, tie_break_left=True).to(tl.int32)
        step += 1


@triton.jit
def _ball_query_forward_kernel(
    points_ptr: tl.tensor,
    queries_ptr: tl.tensor,
    neighbor_indices_ptr: tl.tensor,
    point_count: tl.tensor,
    query_count: tl.tensor,
    squared_radius: tl.tensor,
    k: tl.tensor,
    BLOCK_QUERIES: tl.constexpr,
    BLOCK_POINTS: tl.constexpr,
    BLOCK_NEIGHBORS: tl.constexpr,
) -> None:
    block_count = tl.cdiv(query_count, BLOCK_QUERIES)
    cloud_index = (tl.program_id(0) // block_count).to(tl.int64)
    query_indices = (tl.program_id(0) % block_count) * BLOCK_QUERIES + tl.arange(0, BLOCK_QUERIES)
    query_mask = query_indices < query_count
    points_ptr += cloud_index * point_count * 3
    queries_ptr += cloud_index * query_count * 3
    qx, qy, qz = _load_points(queries_ptr, query_indices, query_mask)
    output_ptr = neighbor_indices_ptr + (cloud_index * query_count + query_indices[:, None]) * k

    neighbor_counts = tl.where(query_mask, 0, k)
    first_indices = tl.zeros((BLOCK_QUERIES,), tl.int32) + point_count
    start = 0
    while (start < point_count) & (tl.min(neighbor_counts, axis=0) < k):
        point_indices = start + tl.arange(0, BLOCK_POINTS)
        point_mask = point_indices < point_count
        x, y, z = _load_points(points_ptr, point_indices, point_mask)
        distances = _compute_squared_norm(
            x[None, :] - qx[:, None], y[None, :] - qy[:, None], z[None, :] - qz[:, None]
        )
        in_radius_mask = (distances < squared_radius) & point_mask[None, :]
        columns = neighbor_counts[:, None] + tl.cumsum(in_radius_mask.to(tl.int32), axis=1) - 1
        tl.store(output_ptr + columns, point_indices[None, :], mask=in_radius_mask & (columns < k))
        candidates = tl.where(in_radius_mask, point_indices[None, :], point_count)
        first_indices = tl.minimum(first_indices, tl.min(candidates, axis=1))
        neighbor_counts += tl.sum(in_radius_mask.to(tl.int32), axis=1)
        start += BLOCK_POINTS

    padding_columns = tl.arange(0, BLOCK_NEIGHBORS)[None, :]
    padding_mask = (padding_columns >= neighbor_counts[:, None]) & (padding_columns < k)
    padding_indices = tl.where(first_indices < point_count, first_indices, 0)
    tl.store(output_ptr + padding_columns, padding_indices[:, None], mask=padding_mask)


@triton.jit
def _knn_forward_kernel(
    points_ptr: tl.tensor,
    queries_ptr: tl.tensor,
    neighbor_indices_ptr: tl.tensor,
    point_count: tl.tensor,
    query_count: tl.tensor,
    k: tl.tensor,
    BLOCK_POINTS: tl.constexpr,
) -> None:
    query_index = tl.program_id(0).to(tl.int64)
    points_ptr += (query_index // query_count) * point_count * 3
    point_indices = tl.arange(0, BLOCK_POINTS)
    point_mask = point_indices < point_count
    x, y, z = _load_points(points_ptr, point_indices, point_mask)
    distances = _compute_squared_distances(queries_ptr + 3 * query_index, x, y, z)
    # The distance is in the high 32 bits of a key, so ties resolve to the lowest point index.
    keys = (distances.to(tl.int32, bitcast=True).to(tl.int64) << 32) | point_indices.to(tl.int64)
    max_keys = tl.full((BLOCK_POINTS,), 0x7FFFFFFFFFFFFFFF, tl.int64)
    keys = tl.where(point_mask, keys, max_keys)
    neighbor = 0
    while neighbor < k:
        min_key = tl.min(keys, axis=0)
        tl.store(neighbor_indices_ptr + query_index * k + neighbor, min_key & 0x7FFFFFFF)
        keys = tl.where(keys == min_key, max_keys, keys)
        neighbor += 1
