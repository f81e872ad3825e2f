"""The multiply-sum aggregation on tensor cores, for anchors that share a frame of neighbors.

A ball query selects the first points in range, so a block of anchors reads few distinct points.
With A_d[m, n] the sum of the displacements Δ_d from anchor m to point n, the aggregation is
Σ_d A_d (W_d ⊙ values): three matmuls per block of points. The backward pass then needs one atomic
add per point instead of one per neighbor.

Shapes: `values` (P, C), `index` (B, M, G, S), `offsets` (B, M, G, S, 3), `weight` (3, C), and
`output` and `grad_output` (B, M, G, C).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from motionfold.ops.cuda.aggregation import load_xyz

_BLOCK_ANCHORS = 64
_BLOCK_POINTS = 32
_BLOCK_CHANNELS = 128


def compute_multiply_sum(values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Compute Σ_s (`offsets`[..., s] · `weight`) ⊙ `values`[`index`[..., s]]."""
    output = values.new_empty(*index.shape[:3], values.shape[1])
    _launch_kernel(_frame_multiply_sum_forward_kernel, index, offsets, values, weight, output)
    return output


def compute_multiply_sum_gradients(
    grad_output: Tensor, values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `values` and `weight`, given `grad_output` and the forward inputs."""
    grad_values = weight.new_zeros(values.shape)
    partial_grad_weights = weight.new_empty(_count_anchor_blocks(index), *weight.shape)
    _launch_kernel(
        _frame_multiply_sum_backward_kernel,
        index,
        offsets,
        values,
        weight,
        grad_output,
        grad_values,
        partial_grad_weights,
    )
    return grad_values, partial_grad_weights.sum(dim=0)


def _count_anchor_blocks(index: Tensor) -> int:
    batch_size, anchor_count, frame_count, _ = index.shape
    return batch_size * frame_count * triton.cdiv(anchor_count, _BLOCK_ANCHORS)


def _launch_kernel(
    kernel: Any, index: Tensor, offsets: Tensor, values: Tensor, *tensors: Tensor
) -> None:
    _, anchor_count, frame_count, num_neighbors = index.shape
    channel_count = values.shape[1]
    grid = (_count_anchor_blocks(index), triton.cdiv(channel_count, _BLOCK_CHANNELS))
    with torch.cuda.device_of(index):
        kernel[grid](
            index,
            offsets,
            values,
            *tensors,
            anchor_count,
            frame_count,
            channel_count,
            NUM_NEIGHBORS=num_neighbors,
            BLOCK_NEIGHBORS=triton.next_power_of_2(num_neighbors),
            BLOCK_ANCHORS=_BLOCK_ANCHORS,
            BLOCK_POINTS=_BLOCK_POINTS,
            BLOCK_CHANNELS=_BLOCK_CHANNELS,
        )


@triton.jit
def _locate_anchor_block(
    index_ptr: tl.tensor,
    anchor_count: tl.tensor,
    frame_count: tl.tensor,
    NUM_NEIGHBORS: tl.constexpr,
    BLOCK_NEIGHBORS: tl.constexpr,
    BLOCK_ANCHORS: tl.constexpr,
) -> tuple:
    """Return this program's rows, their mask, and the first and last point that they read."""
    block_count = tl.cdiv(anchor_count, BLOCK_ANCHORS)
    anchors = (tl.program_id(0) % block_count) * BLOCK_ANCHORS + tl.arange(0, BLOCK_ANCHORS)
    frame = (tl.program_id(0) // block_count).to(tl.int64)
    rows = ((frame // frame_count) * anchor_count + anchors) * frame_count + frame % frame_count
    row_mask = anchors < anchor_count
    neighbors = tl.arange(0, BLOCK_NEIGHBORS)[None, :]
    mask = row_mask[:, None] & (neighbors < NUM_NEIGHBORS)
    points = tl.load(index_ptr + rows[:, None] * NUM_NEIGHBORS + neighbors, mask=mask, other=0)
    last_point = tl.max(points)
    return rows, row_mask, tl.min(tl.where(mask, points, last_point)), last_point


@triton.jit
def _sum_displacements(
    index_ptr: tl.tensor,
    offsets_ptr: tl.tensor,
    rows: tl.tensor,
    row_mask: tl.tensor,
    points: tl.tensor,
    NUM_NEIGHBORS: tl.constexpr,
) -> tuple:
    """Return A_x, A_y and A_z, each (anchors, points)."""
    sum_x = tl.zeros((rows.shape[0], points.shape[0]), tl.float32)
    sum_y = tl.zeros_like(sum_x)
    sum_z = tl.zeros_like(sum_x)
    for neighbor in range(NUM_NEIGHBORS):
        entries = rows[:, None] * NUM_NEIGHBORS + neighbor
        neighbor_points = tl.load(index_ptr + entries, mask=row_mask[:, None], other=-1)
        dx, dy, dz = load_xyz(offsets_ptr + 3 * entries, 1, row_mask[:, None])
        is_neighbor = neighbor_points == points[None, :]
        sum_x = tl.where(is_neighbor, sum_x + dx, sum_x)
        sum_y = tl.where(is_neighbor, sum_y + dy, sum_y)
        sum_z = tl.where(is_neighbor, sum_z + dz, sum_z)
    return sum_x, sum_y, sum_z


@triton.jit
def _frame_multiply_sum_forward_kernel(
    index_ptr: tl.tensor,
    offsets_ptr: tl.tensor,
    values_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    output_ptr: tl.tensor,
    anchor_count: tl.tensor,
    frame_count: tl.tensor,
    channel_count: tl.tensor,
    NUM_NEIGHBORS: tl.constexpr,
    BLOCK_NEIGHBORS: tl.constexpr,
    BLOCK_ANCHORS: tl.constexpr,
    BLOCK_POINTS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    rows, row_mask, first_point, last_point = _locate_anchor_block(
        index_ptr, anchor_count, frame_count, NUM_NEIGHBORS, BLOCK_NEIGHBORS, BLOCK_ANCHORS
    )
    channels = (tl.program_id(1) * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS))[None, :]
    channel_mask = channels < channel_count
    wx, wy, wz = load_xyz(weight_ptr + channels, channel_count, channel_mask)
    accumulator = tl.zeros((BLOCK_ANCHORS, BLOCK_CHANNELS), tl.float32)
    while first_point <= last_point:
        points = first_point + tl.arange(0, BLOCK_POINTS)
        ax, ay, az = _sum_displacements(
            index_ptr, offsets_ptr, rows, row_mask, points, NUM_NEIGHBORS
        )
        value_indices = points[:, None].to(tl.int64) * channel_count + channels
        value_mask = (points <= last_point)[:, None] & channel_mask
        values = tl.load(values_ptr + value_indices, mask=value_mask, other=0.0)
        accumulator = tl.dot(ax.to(values.dtype), (values * wx).to(values.dtype), accumulator)
        accumulator = tl.dot(ay.to(values.dtype), (values * wy).to(values.dtype), accumulator)
        accumulator = tl.dot(az.to(values.dtype), (values * wz).to(values.dtype), accumulator)
        first_point += BLOCK_POINTS
    output_indices = rows[:, None] * channel_count + channels
    tl.store(output_ptr + output_indices, accumulator, mask=row_mask[:, None] & channel_mask)


@triton.jit
def _frame_multiply_sum_backward_kernel(
    index_ptr: tl.tensor,
    offsets_ptr: tl.tensor,
    values_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    grad_output_ptr: tl.tensor,
    grad_values_ptr: tl.tensor,
    partial_grad_weights_ptr: tl.tensor,
    anchor_count: tl.tensor,
    frame_count: tl.tensor,
    channel_count: tl.tensor,
    NUM_NEIGHBORS: tl.constexpr,
    BLOCK_NEIGHBORS: tl.constexpr,
    BLOCK_ANCHORS: tl.constexpr,
    BLOCK_POINTS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    rows, row_mask, first_point, last_point = _locate_anchor_block(
        index_ptr, anchor_count, frame_count, NUM_NEIGHBORS, BLOCK_NEIGHBORS, BLOCK_ANCHORS
    )
    # Channels come first, so that the matmuls have the long dimension as their rows.
    channels = (tl.program_id(1) * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS))[:, None]
    channel_mask = channels < channel_count
    wx, wy, wz = load_xyz(weight_ptr + channels, channel_count, channel_mask)
    grad_indices = rows[None, :] * channel_count + channels
    grad = tl.load(grad_output_ptr + grad_indices, mask=row_mask[None, :] & channel_mask, other=0.0)
    grad_wx = tl.zeros((BLOCK_CHANNELS, 1), tl.float32)
    grad_wy = tl.zeros_like(grad_wx)
    grad_wz = tl.zeros_like(grad_wx)
    while first_point <= last_point:
        points = first_point + tl.arange(0, BLOCK_POINTS)
        ax, ay, az = _sum_displacements(
            index_ptr, offsets_ptr, rows, row_mask, points, NUM_NEIGHBORS
        )
        grad_x = tl.dot(grad, ax.to(grad.dtype))
        grad_y = tl.dot(grad, ay.to(grad.dtype))
        grad_z = tl.dot(grad, az.to(grad.dtype))
        value_indices = points[None, :].to(tl.int64) * channel_count + channels
        value_mask = (points <= last_point)[None, :] & channel_mask
        grad_values = grad_x * wx + grad_y * wy + grad_z * wz
        tl.atomic_add(grad_values_ptr + value_indices, grad_values, mask=value_mask, sem="relaxed")
        values = tl.load(values_ptr + value_indices, mask=value_mask, other=0.0)
        grad_wx += tl.sum(grad_x * values, axis=1, keep_dims=True)
        grad_wy += tl.sum(grad_y * values, axis=1, keep_dims=True)
        grad_wz += tl.sum(grad_z * values, axis=1, keep_dims=True)
        first_point += BLOCK_POINTS
    x_ptr = partial_grad_weights_ptr + tl.program_id(0).to(tl.int64) * 3 * channel_count + channels
    tl.store(x_ptr, grad_wx, mask=channel_mask)
    tl.store(x_ptr + channel_count, grad_wy, mask=channel_mask)
    tl.store(x_ptr + 2 * channel_count, grad_wz, mask=channel_mask)
