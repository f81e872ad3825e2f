"""Symmetric matrices stored as row blocks, which omit most entries below the diagonal.

The row block [a, b) of a matrix consists of the rows a to b − 1, starting at column a. Its first
b − a columns are a diagonal block; the other columns also represent their transposed entries.
Convolving a row block that overlaps the next by K − 1 rows gives a row block of the convolved
matrix, so the lower triangle is never computed.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, override

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def partition_rows(row_count: int, block_count: int, overlap: int = 0) -> list[slice]:
    """Split `row_count` rows into `block_count` slices; adjacent ones share `overlap` rows."""
    boundaries = [(row_count - overlap) * index // block_count for index in range(block_count + 1)]
    return [slice(start, stop + overlap) for start, stop in pairwise(boundaries)]


def compute_frobenius_norm(row_blocks: Sequence[Tensor], overlap: int = 0) -> Tensor:
    """Return ‖A‖_F (..., 1, 1) of the matrices in `row_blocks`, which share `overlap` rows."""
    row_counts = [block.shape[-2] - overlap for block in row_blocks[:-1]]
    row_counts.append(row_blocks[-1].shape[-2])
    sums = [
        _SumOfSquares.apply(block, row_count)
        for block, row_count in zip(row_blocks, row_counts, strict=True)
    ]
    return torch.stack(sums).sum(dim=0).sqrt()


class _SumOfSquares(torch.autograd.Function):
    """The contribution to ‖A‖²_F of a block's first `row_count` rows and their transposed entries.

    Without a custom backward, autograd would allocate and add a block-sized gradient per slice.
    """

    @staticmethod
    @override
    def forward(ctx: Any, row_block: Tensor, row_count: int) -> Tensor:
        ctx.save_for_backward(row_block)
        ctx.row_count = row_count
        rows = row_block[..., :row_count, :]
        total_sum, diagonal_block_sum = (
            torch.linalg.vector_norm(entries, dim=(-2, -1), keepdim=True).square()
            for entries in (rows, rows[..., :row_count])
        )
        return 2 * total_sum - diagonal_block_sum

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        (row_block,) = ctx.saved_tensors
        coefficients = row_block.new_zeros(row_block.shape[-2:])
        coefficients[: ctx.row_count, : ctx.row_count] = 2
        coefficients[: ctx.row_count, ctx.row_count :] = 4
        return (row_block * coefficients).mul_(grad_output), None
