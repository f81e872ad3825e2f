"""The fused aggregations on CUDA. Each program computes one tile of rows and channels.

Shapes: `values` (P, C), `index` (R, S), `offsets` (R, S, 3), `weight` (3, C), and `output`,
`grad_output` and `argmax` (R, C).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK_ROWS = 32
_BLOCK_CHANNELS = 32  # Divides the width of every PSTNet layer with features; one cache line.
_MAX_REDUCED_POINTS = 8


def compute_multiply_sum(values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Compute output[r] = Σ_s (`offsets`[r, s] · `weight`) ⊙ `values`[`index`[r, s]]."""
    output = values.new_empty(len(index), values.shape[1])
    _launch_kernel(_multiply_sum_forward_kernel, index, offsets, values, weight, output)
    return output


def compute_multiply_sum_gradients(
    grad_output: Tensor, values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `values` and `weight`, given `grad_output` and the forward inputs."""
    grad_values = weight.new_zeros(values.shape)
    partial_grad_weights = _allocate_partial_weight_gradients(grad_output)
    _launch_kernel(
        _multiply_sum_backward_kernel,
        index,
        offsets,
        values,
        weight,
        grad_output,
        grad_values,
        partial_grad_weights,
    )
    return grad_values, partial_grad_weights.sum(dim=0)


def compute_add_max(
    values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Return max_s (`offsets`[r, s] · `weight` + `values`[`index`[r, s]]) and its argmax."""
    output = values.new_empty(len(index), values.shape[1])
    argmax = torch.empty_like(output, dtype=torch.int16)
    _launch_kernel(_add_max_forward_kernel, index, offsets, values, weight, output, argmax)
    return output, argmax


def compute_add_max_gradients(
    grad_output: Tensor, argmax: Tensor, index: Tensor, offsets: Tensor, grad_values: Tensor
) -> Tensor:
    """Add `grad_output` to `grad_values` at the `argmax` neighbors; return the weight gradient."""
    partial_grad_weights = _allocate_partial_weight_gradients(grad_output)
    _launch_kernel(
        _add_max_backward_kernel,
        index,
        offsets,
        argmax,
        grad_output,
        grad_values,
        partial_grad_weights,
        REDUCED_POINT_COUNT=len(grad_values) if len(grad_values) <= _MAX_REDUCED_POINTS else 0,
    )
    return partial_grad_weights.sum(dim=0)


def _allocate_partial_weight_gradients(grad_output: Tensor) -> Tensor:
    """Allocate one (3, C) partial sum for each block of rows of `grad_output`."""
    block_count = triton.cdiv(len(grad_output), _BLOCK_ROWS)
    return grad_output.new_empty(block_count, 3, grad_output.shape[1], dtype=torch.float32)


def _launch_kernel(
    kernel: Any, index: Tensor, offsets: Tensor, *tensors: Tensor, **constants: int
) -> None:
    """Launch `kernel` over the rows of `index` and the columns of the first of `tensors`."""
    row_count, num_neighbors = index.shape
    channel_count = tensors[0].shape[1]
    grid = (triton.cdiv(row_count, _BLOCK_ROWS), triton.cdiv(channel_count, _BLOCK_CHANNELS))
    with torch.cuda.device_of(index):
        kernel[grid](
            index,
            offsets,
            *tensors,
            row_count,
            channel_count,
            NUM_NEIGHBORS=num_neighbors,
            BLOCK_ROWS=_BLOCK_ROWS,
            BLOCK_CHANNELS=_BLOCK_CHANNELS,
            **constants,
        )


@triton.jit
def _get_tile_indices(
    row_count: tl.tensor,
    channel_count: tl.tensor,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> tuple:
    """Return this program's rows (BLOCK_ROWS, 1), channels (1, BLOCK_CHANNELS) and their masks."""
    rows = (tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS))[:, None]
    channels = (tl.program_id(1) * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS))[None, :]
    return rows, channels, rows < row_count, channels < channel_count


@triton.jit
def load_xyz(x_ptr: tl.tensor, axis_stride: tl.tensor, mask: tl.tensor) -> tuple:
    """Load three values that are `axis_stride` apart from `x_ptr`, with zeros outside `mask`."""
    x = tl.load(x_ptr, mask=mask, other=0.0)
    y = tl.load(x_ptr + axis_stride, mask=mask, other=0.0)
    z = tl.load(x_ptr + 2 * axis_stride, mask=mask, other=0.0)
    return x, y, z


@triton.jit
def _load_neighbors(
    index_ptr: tl.tensor, offsets_ptr: tl.tensor, entries: tl.tensor, mask: tl.tensor
) -> tuple:
    """Load the point indices and the offsets at the flat positions `entries` of the index."""
    dx, dy, dz = load_xyz(offsets_ptr + 3 * entries, 1, mask)
    return tl.load(index_ptr + entries, mask=mask, other=0).to(tl.int64), dx, dy, dz


@triton.jit
def _store_weight_gradient(
    partial_grad_weights_ptr: tl.tensor,
    channels: tl.tensor,
    channel_count: tl.tensor,
    grad_x: tl.tensor,
    grad_y: tl.tensor,
    grad_z: tl.tensor,
) -> None:
    x_ptr = partial_grad_weights_ptr + tl.program_id(0).to(tl.int64) * 3 * channel_count + channels
    mask = channels < channel_count
    tl.store(x_ptr, tl.sum(grad_x, axis=0)[None, :], mask=mask)
    tl.store(x_ptr + channel_count, tl.sum(grad_y, axis=0)[None, :], mask=mask)
    tl.store(x_ptr + 2 * channel_count, tl.sum(grad_z, axis=0)[None, :], mask=mask)


@triton.jit
def _multiply_sum_forward_kernel(
    index_ptr: tl.tensor,
    offsets_ptr: tl.tensor,
    values_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    output_ptr: tl.tensor,
    row_count: tl.tensor,
    channel_count: tl.tensor,
    NUM_NEIGHBORS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    rows, channels, row_mask, channel_mask = _get_tile_indices(
        row_count, channel_count, BLOCK_ROWS, BLOCK_CHANNELS
    )
    mask = row_mask & channel_mask
    wx, wy, wz = load_xyz(weight_ptr + channels, channel_count, channel_mask)
    accumulator = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.float32)
    for neighbor in range(NUM_NEIGHBORS):
        entries = rows * NUM_NEIGHBORS + neighbor
        points, dx, dy, dz = _load_neighbors(index_ptr, offsets_ptr, entries, row_mask)
        values = tl.load(values_ptr + points * channel_count + channels, mask=mask, other=0.0)
        accumulator += (wx * dx + wy * dy + wz * dz) * values.to(tl.float32)
    tl.store(output_ptr + rows * channel_count + channels, accumulator, mask=mask)


@triton.jit
def _multiply_sum_backward_kernel(
    index_ptr: tl.tensor,
    offsets_ptr: tl.tensor,
    values_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    grad_output_ptr: tl.tensor,
    grad_values_ptr: tl.tensor,
    partial_grad_weights_ptr: tl.tensor,
    row_count: tl.tensor,
    channel_count: tl.tensor,
    NUM_NEIGHBORS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    rows, channels, row_mask, channel_mask = _get_tile_indices(
        row_count, channel_count, BLOCK_ROWS, BLOCK_CHANNELS
    )
    mask = row_mask & channel_mask
    wx, wy, wz = load_xyz(weight_ptr + channels, channel_count, channel_mask)
    grad = tl.load(grad_output_ptr + rows * channel_count + channels, mask=mask, other=0.0)
    grad = grad.to(tl.float32)
    sum_x = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.float32)
    sum_y = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.float32)
    sum_z = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.float32)
    for neighbor in range(NUM_NEIGHBORS):
        entries = rows * NUM_NEIGHBORS + neighbor
        points, dx, dy, dz = _load_neighbors(index_ptr, offsets_ptr, entries, row_mask)
        value_indices = points * channel_count + channels
        values = tl.load(values_ptr + value_indices, mask=mask, other=0.0).to(tl.float32)
        grad_values = (wx * dx + wy * dy + wz * dz) * grad
        tl.atomic_add(grad_values_ptr + value_indices, grad_values, mask=mask, sem="relaxed")
        sum_x += values * dx
        sum_y += values * dy
        sum_z += values * dz
    _store_weight_gradient(
        partial_grad_weights_ptr, channels, channel_count, sum_x * grad, sum_y * grad, sum_z * grad
    )


@triton.jit
def _add_max_forward_kernel(
    index_ptr: tl.tensor,
    offsets_ptr: tl.tensor,
    values_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    output_ptr: tl.tensor,
    argmax_ptr: tl.tensor,
    row_count: tl.tensor,
    channel_count: tl.tensor,
    NUM_NEIGHBORS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    rows, channels, row_mask, channel_mask = _get_tile_indices(
        row_count, channel_count, BLOCK_ROWS, BLOCK_CHANNELS
    )
    mask = row_mask & channel_mask
    wx, wy, wz = load_xyz(weight_ptr + channels, channel_count, channel_mask)
    maxima = tl.full((BLOCK_ROWS, BLOCK_CHANNELS), float("-inf"), tl.float32)
    argmax = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.int32)
    for neighbor in range(NUM_NEIGHBORS):
        entries = rows * NUM_NEIGHBORS + neighbor
        points, dx, dy, dz = _load_neighbors(index_ptr, offsets_ptr, entries, row_mask)
        values = tl.load(values_ptr + points * channel_count + channels, mask=mask, other=0.0)
        terms = wx * dx + wy * dy + wz * dz + values.to(tl.float32)
        # NaN propagates, as in torch.max, so that divergence is visible in the loss.
        is_new_max = (terms > maxima) | (terms != terms)
        maxima = tl.where(is_new_max, terms, maxima)
        argmax = tl.where(is_new_max, neighbor, argmax)
    tl.store(output_ptr + rows * channel_count + channels, maxima, mask=mask)
    tl.store(argmax_ptr + rows * channel_count + channels, argmax, mask=mask)


@triton.jit
def _add_max_backward_kernel(
    index_ptr: tl.tensor,
    offsets_ptr: tl.tensor,
    argmax_ptr: tl.tensor,
    grad_output_ptr: tl.tensor,
    grad_values_ptr: tl.tensor,
    partial_grad_weights_ptr: tl.tensor,
    row_count: tl.tensor,
    channel_count: tl.tensor,
    NUM_NEIGHBORS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
    REDUCED_POINT_COUNT: tl.constexpr,
) -> None:
    rows, channels, row_mask, channel_mask = _get_tile_indices(
        row_count, channel_count, BLOCK_ROWS, BLOCK_CHANNELS
    )
    mask = row_mask & channel_mask
    grad = tl.load(grad_output_ptr + rows * channel_count + channels, mask=mask, other=0.0)
    grad = grad.to(tl.float32)
    argmax = tl.load(argmax_ptr + rows * channel_count + channels, mask=mask, other=0)
    entries = rows * NUM_NEIGHBORS + argmax
    points, dx, dy, dz = _load_neighbors(index_ptr, offsets_ptr, entries, mask)
    if REDUCED_POINT_COUNT > 0:
        # With few points, as in P4DConv, the atomic adds of all rows would contend for them.
        for point in tl.static_range(REDUCED_POINT_COUNT):
            tile_sum = tl.sum(tl.where(points == point, grad, 0.0), axis=0)[None, :]
            point_ptr = grad_values_ptr + point * channel_count + channels
            tl.atomic_add(point_ptr, tile_sum, mask=channel_mask, sem="relaxed")
    else:
        value_indices = points * channel_count + channels
        tl.atomic_add(grad_values_ptr + value_indices, grad, mask=mask, sem="relaxed")
    _store_weight_gradient(
        partial_grad_weights_ptr, channels, channel_count, dx * grad, dy * grad, dz * grad
    )
