"""Gathering of neighbors, and maxima over neighbors that save only the argmax for backward."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

_MAX_CPU_CHUNK_ELEMENTS = 2**18  # Fits the CPU cache.
_MAX_GPU_CHUNK_ELEMENTS = 2**27


def compute_chunk_size(tensor: Tensor, elements_per_row: int) -> int:
    """Return the number of rows of `elements_per_row` to process per chunk on `tensor`'s device."""
    max_elements = _MAX_CPU_CHUNK_ELEMENTS if tensor.is_cpu else _MAX_GPU_CHUNK_ELEMENTS
    return max(1, max_elements // elements_per_row)


def compute_max_with_indices(terms: Tensor) -> tuple[Tensor, Tensor]:
    """Return the maximum of `terms` (R, S, C) over S and its first argmax, each (R, C)."""
    # On a CPU, channels-last pooling is vectorized and torch.max is not.
    image = terms[:, :, None].permute(0, 3, 1, 2)
    maxima, argmax = functional.max_pool2d(image, (terms.shape[1], 1), return_indices=True)
    return maxima.flatten(1), argmax.flatten(1)


def compute_pairwise_max(
    combine_terms: Callable[[Tensor], Sequence[Tensor]],
    center_terms: Tensor,
    neighbor_terms: Tensor,
    neighbor_indices: Tensor,
) -> list[Tensor]:
    """Compute max_s combine_terms(center_terms[r] + neighbor_terms[neighbor_indices[r, s]]).

    The argmax is found in chunks of rows, without an autograd graph. Only the argmax pairs are
    then recomputed with gradients.

    Args:
        combine_terms: maps G linear terms (..., G, C) to tensors (..., C), channel by channel.
        center_terms: (R, G, C), the contribution of each center to the terms.
        neighbor_terms: (P, G, C), the contribution of each neighbor.
        neighbor_indices: (R, S), rows of `neighbor_terms`.

    Returns:
        One tensor (R, C) for each output of `combine_terms`.
    """
    elements_per_row = neighbor_indices.shape[1] * center_terms[0].numel()
    chunk_size = compute_chunk_size(center_terms, elements_per_row)
    chunk_results = []
    with torch.no_grad():
        for center_chunk, index_chunk in zip(
            center_terms.split(chunk_size), neighbor_indices.split(chunk_size), strict=True
        ):
            terms = neighbor_terms.index_select(0, index_chunk.flatten())
            terms = terms.unflatten(0, index_chunk.shape).add_(center_chunk[:, None])
            chunk_results.append(
                [compute_max_with_indices(pairs) for pairs in combine_terms(terms)]
            )
    outputs = []
    for output_index, output_chunks in enumerate(zip(*chunk_results, strict=True)):
        maxima, argmax = (torch.cat(chunks) for chunks in zip(*output_chunks, strict=True))
        if torch.is_grad_enabled():
            row_indices = neighbor_indices.gather(1, argmax)[:, None].expand_as(center_terms)
            argmax_terms = center_terms + neighbor_terms.gather(0, row_indices)
            maxima = combine_terms(argmax_terms)[output_index]
        outputs.append(maxima)
    return outputs


def flatten_neighbor_indices(neighbor_indices: Tensor, point_count: int) -> Tensor:
    """Convert per-cloud `neighbor_indices` (..., M, S) to rows (R, S) of the concatenated clouds.

    Each cloud has `point_count` points.
    """
    per_cloud_indices = neighbor_indices.flatten(0, -3)
    cloud_indices = torch.arange(len(per_cloud_indices), device=neighbor_indices.device)
    row_offsets = point_count * cloud_indices
    return (per_cloud_indices + row_offsets[:, None, None]).flatten(0, 1)


def gather_neighbors(values: Tensor, neighbor_indices: Tensor) -> Tensor:
    """Gather `values` (..., N, C) at `neighbor_indices` (..., M, S) into (..., M, S, C)."""
    row_indices = flatten_neighbor_indices(neighbor_indices, values.shape[-2]).flatten()
    return values.flatten(0, -2).index_select(0, row_indices).view(*neighbor_indices.shape, -1)
