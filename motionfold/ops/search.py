"""Sampling and neighbor search. Results are int64 indices into the N points of each cloud.

Distances are float32 regardless of autocast, or float64 for float64 points. Every backend computes
them as (dx² + dy²) + dz² without fused multiply-adds, so all backends select the same points.
"""

import torch
from torch import Tensor

from motionfold.errors import InputError
from motionfold.ops.backends import load_implementation
from motionfold.ops.registration import register_operator


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Select index 0, then repeatedly the point that is farthest from all selected points.

    Ties resolve to the lowest index, so index 0 repeats after every distinct position is selected.

    Args:
        points: (..., N, 3).
        count: number of points to select.

    Returns:
        Indices (..., count), in selection order.
    """
    clouds = _flatten_clouds(points, "points")
    _check_count("count", count)
    return _run_farthest_point_sample(clouds, count).view(*points.shape[:-2], count)


def ball_query(points: Tensor, queries: Tensor, radius: float, k: int) -> Tensor:
    """Find the first `k` points, in index order, that are strictly within `radius` of each query.

    As in PointNet++, a ball with fewer than `k` points is padded with its first index, and an
    empty ball with index 0.

    Args:
        points: (..., N, 3).
        queries: (..., M, 3), the ball centers.
        radius: ball radius, in the units of `points`.
        k: number of neighbors per query.

    Returns:
        Indices (..., M, k).
    """
    _check_count("k", k)
    if not radius > 0:
        raise InputError(f"`radius` must be positive, got {radius}.")
    clouds, query_clouds = _flatten_points_and_queries(points, queries)
    return _run_ball_query(clouds, query_clouds, radius, k).view(*queries.shape[:-1], k)


def knn(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """Find the `k` nearest points of each query, nearest first. Ties resolve to the lowest index.

    Args:
        points: (..., N, 3), with N ≥ k.
        queries: (..., M, 3).
        k: number of neighbors per query.

    Returns:
        Indices (..., M, k).
    """
    clouds, query_clouds = _flatten_points_and_queries(points, queries)
    _check_count("k", k)
    if k > clouds.shape[1]:
        raise InputError(f"`k` must be at most the number of points ({clouds.shape[1]}), got {k}.")
    return _run_knn(clouds, query_clouds, k).view(*queries.shape[:-1], k)


def _check_count(parameter_name: str, count: int) -> None:
    if count < 1:
        raise InputError(f"`{parameter_name}` must be at least 1, got {count}.")


def _flatten_clouds(points: Tensor, parameter_name: str) -> Tensor:
    """Validate `points` (..., N, 3) and convert it to (B, N, 3) in at least float32."""
    if points.ndim < 2 or points.shape[-1] != 3 or points.shape[-2] == 0:
        raise InputError(
            f"`{parameter_name}` must have shape (..., N, 3) with N ≥ 1, got {tuple(points.shape)}."
        )
    dtype = torch.promote_types(points.dtype, torch.float32)
    return points.detach().to(dtype).reshape(-1, *points.shape[-2:])


def _flatten_points_and_queries(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    clouds = _flatten_clouds(points, "points")
    query_clouds = _flatten_clouds(queries, "queries")
    if points.shape[:-2] != queries.shape[:-2] or points.device != queries.device:
        raise InputError(
            "`points` and `queries` must have the same leading dimensions and device, got "
            f"{tuple(points.shape)} on {points.device} and {tuple(queries.shape)} on "
            f"{queries.device}."
        )
    return clouds, query_clouds.to(clouds.dtype)


@register_operator("farthest_point_sample")
def _run_farthest_point_sample(points: Tensor, count: int) -> Tensor:
    return load_implementation(points, "search").farthest_point_sample(points.contiguous(), count)


@register_operator("ball_query")
def _run_ball_query(points: Tensor, queries: Tensor, radius: float, k: int) -> Tensor:
    implementation = load_implementation(points, "search")
    return implementation.ball_query(points.contiguous(), queries.contiguous(), radius, k)


@register_operator("knn")
def _run_knn(points: Tensor, queries: Tensor, k: int) -> Tensor:
    return load_implementation(points, "search").knn(points.contiguous(), queries.contiguous(), k)


@_run_farthest_point_sample.definition.register_fake
def _allocate_sample_indices(points: Tensor, count: int) -> Tensor:
    return points.new_empty(points.shape[0], count, dtype=torch.int64)


@_run_ball_query.definition.register_fake
def _allocate_ball_query_indices(points: Tensor, queries: Tensor, radius: float, k: int) -> Tensor:
    return points.new_empty(*queries.shape[:2], k, dtype=torch.int64)


@_run_knn.definition.register_fake
def _allocate_knn_indices(points: Tensor, queries: Tensor, k: int) -> Tensor:
    return points.new_empty(*queries.shape[:2], k, dtype=torch.int64)
