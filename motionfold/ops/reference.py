"""The operators in PyTorch: the reference for the kernels, and the fallback for other devices.

`points` has the shape (B, N, 3) and `queries` (B, M, 3). The functions of the same names in
`motionfold.ops` validate the arguments and document the semantics.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

_MAX_DISTANCES_PER_CHUNK = 2**24


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Return the indices (B, count) of `count` farthest point samples of `points`."""
    sample_indices = points.new_zeros(len(points), count, dtype=torch.int64)
    min_distances = torch.full_like(points[..., 0], torch.inf)
    for step in range(1, count):
        last_sample = points.take_along_dim(sample_indices[:, step - 1, None, None], dim=1)
        distances = _compute_squared_distances(points, last_sample)[:, 0]
        min_distances = torch.minimum(min_distances, distances)
        sample_indices[:, step] = min_distances.argmax(dim=1)
    return sample_indices


def ball_query(points: Tensor, queries: Tensor, radius: float, k: int) -> Tensor:
    """Return the indices (B, M, k) of the first `k` `points` within `radius` of `queries`."""
    point_count = points.shape[1]
    point_indices = torch.arange(point_count, dtype=torch.int32, device=points.device)
    index_chunks = []
    for distances in _iterate_distance_chunks(points, queries):
        # `point_count` is the sentinel for a point outside the ball.
        candidates = torch.where(distances < radius * radius, point_indices, point_count)
        candidates = functional.pad(candidates, (0, max(0, k - point_count)), value=point_count)
        index_chunks.append(candidates.topk(k, largest=False).values)
    neighbor_indices = torch.cat(index_chunks, dim=1).long()
    padding_indices = neighbor_indices[..., :1] % point_count
    return torch.where(neighbor_indices < point_count, neighbor_indices, padding_indices)


def knn(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """Return the indices (B, M, k) of the `k` nearest `points` of `queries`."""
    chunks = _iterate_distance_chunks(points, queries)
    return torch.cat([chunk.argsort(stable=True)[..., :k].clone() for chunk in chunks], dim=1)


def gather_multiply_sum(values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Compute out[r] = Σ_s (`weight` · `offsets`[r, s]) ⊙ `values`[`index`[r, s]]."""
    terms = _project_offsets(offsets, weight) * _gather_rows(values, index)
    return terms.sum(dim=1).to(values.dtype)


def gather_add_max(values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Compute out[r] = max_s (`weight` · `offsets`[r, s] + `values`[`index`[r, s]])."""
    terms = _project_offsets(offsets, weight) + _gather_rows(values, index)
    return terms.max(dim=1).values.to(values.dtype)


def _gather_rows(values: Tensor, index: Tensor) -> Tensor:
    # Unlike values[index], index_select has a deterministic backward pass on several threads.
    return values.index_select(0, index.flatten()).unflatten(0, index.shape)


def _project_offsets(offsets: Tensor, weight: Tensor) -> Tensor:
    dtype = torch.promote_types(weight.dtype, torch.float32)
    with torch.autocast(offsets.device.type, enabled=False):
        return offsets.to(dtype) @ weight.to(dtype).T


def _compute_squared_distances(points: Tensor, queries: Tensor) -> Tensor:
    """Return the squared distances (B, M, N) from `queries` to `points`."""
    dx, dy, dz = (points[:, None, :, axis] - queries[:, :, None, axis] for axis in range(3))
    return dx * dx + dy * dy + dz * dz


def _iterate_distance_chunks(points: Tensor, queries: Tensor) -> Iterator[Tensor]:
    chunk_size = max(1, _MAX_DISTANCES_PER_CHUNK // max(1, points.shape[0] * points.shape[1]))
    for query_chunk in queries.split(chunk_size, dim=1):
        yield _compute_squared_distances(points, query_chunk)
