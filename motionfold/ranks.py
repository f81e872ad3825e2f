"""Collective operations on one batch that is sharded across the ranks of a distributed run.

Within `sharing`, batch norm and MotionPDE operate on the global batch. The mean of the per-rank
gradients, which DDP computes, then equals the gradient of a single process.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, override

import torch
from torch import Tensor, distributed

_batch_sizes: tuple[int, ...] = ()


@contextmanager
def sharing(counts: Sequence[int]) -> Iterator[None]:
    """Declare, for a forward pass in the `with` block, that rank r has `counts[r]` clips.

    A rank with a count of 0 must still run one clip to take part in the collectives. The result
    of that clip is ignored.
    """
    global _batch_sizes
    previous_batch_sizes = _batch_sizes
    _batch_sizes = tuple(counts) if len(counts) > 1 else ()
    try:
        yield
    finally:
        _batch_sizes = previous_batch_sizes


def get_batch_sizes() -> tuple[int, ...]:
    """Return the number of clips on each rank, or an empty tuple if the batch is not sharded."""
    return _batch_sizes


def get_local_fraction() -> float:
    """Return the fraction of the global batch that is on this rank."""
    if not _batch_sizes:
        return 1.0
    return _batch_sizes[distributed.get_rank()] / sum(_batch_sizes)


def compute_global_count(local_count: int) -> int:
    """Return the number of values in the global batch, given `local_count` values on this rank."""
    if not _batch_sizes:
        return local_count
    count_per_clip = local_count // max(_batch_sizes[distributed.get_rank()], 1)
    return count_per_clip * sum(_batch_sizes)


def all_gather_with_grad(rows: Tensor) -> Tensor:
    """Concatenate the per-clip `rows` (B_r, ...) of all ranks into (B, ...), differentiably."""
    if not _batch_sizes:
        return rows
    rank = distributed.get_rank()
    return _concatenate_across_ranks(
        rows[: _batch_sizes[rank]],
        preceding_row_count=sum(_batch_sizes[:rank]),
        following_row_count=sum(_batch_sizes[rank + 1 :]),
    )


def all_reduce_moments(mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Combine each rank's `mean` and biased `variance` into global ones, with one all-reduce."""
    if not _batch_sizes:
        return mean, variance
    rank = distributed.get_rank()
    per_rank_moments = _concatenate_across_ranks(
        torch.stack([mean, variance])[None],
        preceding_row_count=rank,
        following_row_count=len(_batch_sizes) - rank - 1,
    )
    # Filled from Python scalars, because a host-to-device copy would synchronize the GPU.
    weights = torch.stack([mean.new_full((), size / sum(_batch_sizes)) for size in _batch_sizes])
    weights = weights.view(-1, *[1] * mean.ndim)
    means, variances = per_rank_moments.unbind(dim=1)
    global_mean = (weights * means).sum(dim=0)
    global_variance = (weights * (variances + (means - global_mean).square())).sum(dim=0)
    return global_mean, global_variance


def _concatenate_across_ranks(
    rows: Tensor, preceding_row_count: int, following_row_count: int
) -> Tensor:
    """All-reduce `rows`, padded with zeros for the other ranks. The sum is exact in any order."""
    preceding_zeros = rows.new_zeros(preceding_row_count, *rows.shape[1:])
    following_zeros = rows.new_zeros(following_row_count, *rows.shape[1:])
    return _AllReduceSum.apply(torch.cat([preceding_zeros, rows, following_zeros]))


class _AllReduceSum(torch.autograd.Function):
    @staticmethod
    @override
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    @override
    def backward(ctx: Any, grad_output: Tensor) -> Tensor:
        return _AllReduceSum.apply(grad_output)
