"""The two halves of a batch norm with a ReLU on CUDA: the moments, and the affine map.

The input is (B, M, G, C), with statistics over B and M. Each program visits a range of its B·M
rows, for one group and one block of channels.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

_BLOCK_ROWS = 32
_BLOCK_CHANNELS = 64
_BLOCKS_PER_PROGRAM = 8


class Moments(torch.autograd.Function):
    """Map contiguous `inputs` to (`inputs`, mean, biased variance), with float32 moments (G, C).

    Pass the returned `inputs` to `AffineReLU`. The backward pass then adds the gradient of the
    moments to that gradient in place, instead of writing a second tensor.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return `inputs` and its moments."""
        partial_sums = _allocate_partial_sums(inputs)
        _launch_kernel(_moments_forward_kernel, inputs, partial_sums)
        shifted_mean, shifted_square = partial_sums.sum(dim=0) / inputs.shape[:2].numel()
        mean = shifted_mean + inputs[0, 0]
        ctx.save_for_backward(inputs, mean)
        return inputs, mean, shifted_square - shifted_mean.square()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_inputs: Tensor, grad_mean: Tensor, grad_variance: Tensor) -> Tensor:
        """Add the terms of `grad_mean` and `grad_variance` to `grad_inputs`."""
        inputs, mean = ctx.saved_tensors
        row_count = inputs.shape[:2].numel()
        slope = grad_variance * (2 / row_count)
        intercept = grad_mean / row_count - slope * mean
        _launch_kernel(_moments_backward_kernel, inputs, slope, intercept, grad_inputs)
        return grad_inputs


class AffineReLU(torch.autograd.Function):
    """Compute ReLU(`inputs` · `scale` + `shift`), transposed to (B, G, M, C)."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """Apply `scale` and `shift`, each (G, C), to `inputs`. All must be contiguous."""
        output = inputs.new_empty(inputs.transpose(1, 2).shape)
        _launch_kernel(_affine_relu_forward_kernel, inputs, scale, shift, output)
        ctx.save_for_backward(inputs, scale, shift)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the gradients of the three inputs, given `grad_output`."""
        inputs, scale, shift = ctx.saved_tensors
        grad_inputs = torch.empty_like(inputs)
        partial_sums = _allocate_partial_sums(inputs)
        _launch_kernel(
            _affine_relu_backward_kernel,
            inputs,
            scale,
            shift,
            grad_output.contiguous(),
            grad_inputs,
            partial_sums,
        )
        grad_shift, grad_scale = partial_sums.sum(dim=0)
        return grad_inputs, grad_scale, grad_shift


def _count_row_ranges(inputs: Tensor) -> int:
    return triton.cdiv(inputs.shape[:2].numel(), _BLOCK_ROWS * _BLOCKS_PER_PROGRAM)


def _allocate_partial_sums(inputs: Tensor) -> Tensor:
    """Allocate two (G, C) sums for each range of rows of `inputs`."""
    return inputs.new_empty(_count_row_ranges(inputs), 2, *inputs.shape[2:], dtype=torch.float32)


def _launch_kernel(kernel: Any, inputs: Tensor, *tensors: Tensor) -> None:
    batch_size, anchor_count, group_count, channel_count = inputs.shape
    grid = (_count_row_ranges(inputs), triton.cdiv(channel_count, _BLOCK_CHANNELS), group_count)
    with torch.cuda.device_of(inputs):
        kernel[grid](
            inputs,
            *tensors,
            batch_size * anchor_count,
            anchor_count,
            channel_count,
            BLOCK_COUNT=_BLOCKS_PER_PROGRAM,
            BLOCK_ROWS=_BLOCK_ROWS,
            BLOCK_CHANNELS=_BLOCK_CHANNELS,
        )


@triton.jit
def _get_columns(channel_count: tl.tensor, BLOCK_CHANNELS: tl.constexpr) -> tuple:
    """Return this program's channels (1, BLOCK_CHANNELS), their indices in (G, C), and a mask."""
    channels = (tl.program_id(1) * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS))[None, :]
    return channels, tl.program_id(2) * channel_count + channels, channels < channel_count


@triton.jit
def _get_block_indices(
    block: tl.tensor,
    row_count: tl.tensor,
    anchor_count: tl.tensor,
    channel_count: tl.tensor,
    BLOCK_COUNT: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> tuple:
    """Return the indices of one `block` of rows in (B, M, G, C) and in (B, G, M, C), and a mask."""
    channels, _, channel_mask = _get_columns(channel_count, BLOCK_CHANNELS)
    rows = (tl.program_id(0) * BLOCK_COUNT + block) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    group = tl.program_id(2)
    group_count = tl.num_programs(2)
    transposed_rows = (rows // anchor_count * group_count + group) * anchor_count
    transposed_rows += rows % anchor_count
    indices = (rows * group_count + group).to(tl.int64) * channel_count + channels
    transposed_indices = transposed_rows.to(tl.int64) * channel_count + channels
    return indices, transposed_indices, (rows < row_count) & channel_mask


@triton.jit
def _store_partial_sums(
    partial_sums_ptr: tl.tensor, first: tl.tensor, second: tl.tensor, channel_count: tl.tensor
) -> None:
    _, columns, mask = _get_columns(channel_count, first.shape[1])
    column_count = tl.num_programs(2) * channel_count
    first_ptr = partial_sums_ptr + tl.program_id(0).to(tl.int64) * 2 * column_count + columns
    tl.store(first_ptr, tl.sum(first, axis=0)[None, :], mask=mask)
    tl.store(first_ptr + column_count, tl.sum(second, axis=0)[None, :], mask=mask)


@triton.jit
def _moments_forward_kernel(
    inputs_ptr: tl.tensor,
    partial_sums_ptr: tl.tensor,
    row_count: tl.tensor,
    anchor_count: tl.tensor,
    channel_count: tl.tensor,
    BLOCK_COUNT: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    _, columns, column_mask = _get_columns(channel_count, BLOCK_CHANNELS)
    # Subtracting the first row avoids cancellation where the mean is far larger than the deviation.
    first_row = tl.load(inputs_ptr + columns, mask=column_mask, other=0.0).to(tl.float32)
    sums = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.float32)
    square_sums = tl.zeros_like(sums)
    for block in range(BLOCK_COUNT):
        indices, _transposed, mask = _get_block_indices(
            block, row_count, anchor_count, channel_count, BLOCK_COUNT, BLOCK_ROWS, BLOCK_CHANNELS
        )
        inputs = tl.load(inputs_ptr + indices, mask=mask, other=0.0)
        shifted = tl.where(mask, inputs - first_row, 0.0)
        sums += shifted
        square_sums += shifted * shifted
    _store_partial_sums(partial_sums_ptr, sums, square_sums, channel_count)


@triton.jit
def _moments_backward_kernel(
    inputs_ptr: tl.tensor,
    slope_ptr: tl.tensor,
    intercept_ptr: tl.tensor,
    grad_inputs_ptr: tl.tensor,
    row_count: tl.tensor,
    anchor_count: tl.tensor,
    channel_count: tl.tensor,
    BLOCK_COUNT: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    _, columns, column_mask = _get_columns(channel_count, BLOCK_CHANNELS)
    slope = tl.load(slope_ptr + columns, mask=column_mask, other=0.0)
    intercept = tl.load(intercept_ptr + columns, mask=column_mask, other=0.0)
    for block in range(BLOCK_COUNT):
        indices, _transposed, mask = _get_block_indices(
            block, row_count, anchor_count, channel_count, BLOCK_COUNT, BLOCK_ROWS, BLOCK_CHANNELS
        )
        inputs = tl.load(inputs_ptr + indices, mask=mask, other=0.0)
        grad = tl.load(grad_inputs_ptr + indices, mask=mask, other=0.0)
        tl.store(grad_inputs_ptr + indices, inputs * slope + intercept + grad, mask=mask)


@triton.jit
def _affine_relu_forward_kernel(
    inputs_ptr: tl.tensor,
    scale_ptr: tl.tensor,
    shift_ptr: tl.tensor,
    output_ptr: tl.tensor,
    row_count: tl.tensor,
    anchor_count: tl.tensor,
    channel_count: tl.tensor,
    BLOCK_COUNT: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    _, columns, column_mask = _get_columns(channel_count, BLOCK_CHANNELS)
    scale = tl.load(scale_ptr + columns, mask=column_mask, other=0.0)
    shift = tl.load(shift_ptr + columns, mask=column_mask, other=0.0)
    for block in range(BLOCK_COUNT):
        indices, transposed_indices, mask = _get_block_indices(
            block, row_count, anchor_count, channel_count, BLOCK_COUNT, BLOCK_ROWS, BLOCK_CHANNELS
        )
        normalized = tl.load(inputs_ptr + indices, mask=mask, other=0.0) * scale + shift
        # NaN propagates, as in torch.relu, so that divergence is visible in the loss.
        output = tl.where(normalized <= 0, 0.0, normalized)
        tl.store(output_ptr + transposed_indices, output, mask=mask)


@triton.jit
def _affine_relu_backward_kernel(
    inputs_ptr: tl.tensor,
    scale_ptr: tl.tensor,
    shift_ptr: tl.tensor,
    grad_output_ptr: tl.tensor,
    grad_inputs_ptr: tl.tensor,
    partial_sums_ptr: tl.tensor,
    row_count: tl.tensor,
    anchor_count: tl.tensor,
    channel_count: tl.tensor,
    BLOCK_COUNT: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    _, columns, column_mask = _get_columns(channel_count, BLOCK_CHANNELS)
    scale = tl.load(scale_ptr + columns, mask=column_mask, other=0.0)
    shift = tl.load(shift_ptr + columns, mask=column_mask, other=0.0)
    grad_shift = tl.zeros((BLOCK_ROWS, BLOCK_CHANNELS), tl.float32)
    grad_scale = tl.zeros_like(grad_shift)
    for block in range(BLOCK_COUNT):
        indices, transposed_indices, mask = _get_block_indices(
            block, row_count, anchor_count, channel_count, BLOCK_COUNT, BLOCK_ROWS, BLOCK_CHANNELS
        )
        inputs = tl.load(inputs_ptr + indices, mask=mask, other=0.0)
        grad = tl.load(grad_output_ptr + transposed_indices, mask=mask, other=0.0).to(tl.float32)
        grad = tl.where(inputs * scale + shift <= 0, 0.0, grad)
        tl.store(grad_inputs_ptr + indices, grad * scale, mask=mask)
        grad_shift += grad
        grad_scale += grad * inputs
    _store_partial_sums(partial_sums_ptr, grad_shift, grad_scale, channel_count)
