"""Farthest point sampling and ball query from `pointnet2_ops`. kNN uses the PyTorch fallback.

The package's sampling breaks exact ties in a different order, and some builds never select a point
within 0.032 of the origin.
"""

from pointnet2_ops import pointnet2_utils
from torch import Tensor

from motionfold.ops.reference import knn

__all__ = ["ball_query", "farthest_point_sample", "knn"]


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Return the indices (B, count) of `count` farthest point samples of `points` (B, N, 3)."""
    return pointnet2_utils.furthest_point_sample(points.float(), count).long()


def ball_query(points: Tensor, queries: Tensor, radius: float, k: int) -> Tensor:
    """Return the indices (B, M, k) of the first `k` `points` within `radius` of `queries`."""
    return pointnet2_utils.ball_query(radius, k, points.float(), queries.float()).long()
