"""Point operators. Each call dispatches to a Numba, Triton or PyTorch implementation by device."""

from motionfold.ops.aggregation import gather_add_max, gather_multiply_sum
from motionfold.ops.backends import Backend, use_backend
from motionfold.ops.search import ball_query, farthest_point_sample, knn

__all__ = [
    "Backend",
    "ball_query",
    "farthest_point_sample",
    "gather_add_max",
    "gather_multiply_sum",
    "knn",
    "use_backend",
]
