"""The fused aggregations on the CPU. The inner loops iterate over channels, so they vectorize.

Shapes: `values` (P, C), `index` (R, S), `offsets` (R, S, 3), `weight` (3, C), and `output`,
`grad_output` and `argmax` (R, C).
"""

import math

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from motionfold.ops.cpu.launch import FASTMATH_FLAGS, compile_kernel, count_blocks
from motionfold.utils.jit import jit_compile

_ROWS_PER_TASK = 32
_CHANNELS_PER_TASK = 16  # One cache line.


def compute_multiply_sum(values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Compute output[r] = Σ_s (`offsets`[r, s] · `weight`) ⊙ `values`[`index`[r, s]]."""
    _check_index_range(index, len(values))
    output = weight.new_empty(len(index), values.shape[1])
    _multiply_sum_forward_kernel(values.float(), index, offsets, weight, output)
    return output.to(values.dtype)


def compute_multiply_sum_gradients(
    grad_output: Tensor, values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `values` and `weight`, given `grad_output` and the forward inputs."""
    starts, entries = _invert_index(index.numpy().ravel(), len(values))
    grad_values = weight.new_empty(values.shape)
    task_count = math.ceil(len(values) / _ROWS_PER_TASK)
    partial_grad_weights = weight.new_zeros(task_count, *weight.shape)
    _multiply_sum_backward_kernel(
        grad_output.float(),
        values.float(),
        starts,
        entries,
        offsets,
        weight,
        grad_values,
        partial_grad_weights,
    )
    return grad_values, torch.from_numpy(partial_grad_weights.numpy().sum(axis=0))


def compute_add_max(
    values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Return max_s (`offsets`[r, s] · `weight` + `values`[`index`[r, s]]) and its argmax."""
    _check_index_range(index, len(values))
    output = weight.new_empty(len(index), values.shape[1])
    argmax = torch.empty_like(output, dtype=torch.int16)
    _add_max_forward_kernel(values.float(), index, offsets, weight, output, argmax)
    return output.to(values.dtype), argmax


def compute_add_max_gradients(
    grad_output: Tensor, argmax: Tensor, index: Tensor, offsets: Tensor, grad_values: Tensor
) -> Tensor:
    """Add `grad_output` to `grad_values` at the `argmax` neighbors; return the weight gradient."""
    grad_weight = offsets.new_empty(3, grad_output.shape[1])
    _add_max_backward_kernel(grad_output.float(), argmax, index, offsets, grad_values, grad_weight)
    return grad_weight


def _check_index_range(index: Tensor, point_count: int) -> None:
    # In the unsigned view, a negative index is also too large.
    if index.numel() and index.numpy().view(np.uint32).max() >= point_count:
        raise IndexError(
            f"`index` must be between 0 and {point_count - 1}, the last row of `values`, "
            f"got entries from {int(index.min())} to {int(index.max())}."
        )


@jit_compile(inline="always")
def _get_task_rows(task_index: int, row_count: int) -> range:
    return range(task_index * _ROWS_PER_TASK, min((task_index + 1) * _ROWS_PER_TASK, row_count))


@jit_compile(inline="always")
def _load_offset(offsets: ndarray, row: int, neighbor: int) -> tuple[float, float, float]:
    return offsets[row, neighbor, 0], offsets[row, neighbor, 1], offsets[row, neighbor, 2]


@jit_compile(inline="always", fastmath=FASTMATH_FLAGS)
def _project_offset(weight: ndarray, c: int, offset: tuple[float, float, float]) -> float:
    return weight[0, c] * offset[0] + weight[1, c] * offset[1] + weight[2, c] * offset[2]


@jit_compile(fastmath=FASTMATH_FLAGS)
def _compute_multiply_sum_rows(
    task_index: int,
    values: ndarray,
    index: ndarray,
    offsets: ndarray,
    weight: ndarray,
    output: ndarray,
) -> None:
    num_neighbors = index.shape[1]
    channels = values.shape[1]
    unrolled_stop = num_neighbors - num_neighbors % 3
    for row in _get_task_rows(task_index, len(index)):
        for c in range(channels):
            output[row, c] = 0
        # Unrolling by three neighbors amortizes the loads of the weight and the accumulator.
        for neighbor in range(0, unrolled_stop, 3):
            point0 = index[row, neighbor]
            point1 = index[row, neighbor + 1]
            point2 = index[row, neighbor + 2]
            offset0 = _load_offset(offsets, row, neighbor)
            offset1 = _load_offset(offsets, row, neighbor + 1)
            offset2 = _load_offset(offsets, row, neighbor + 2)
            for c in range(channels):
                output[row, c] += (
                    _project_offset(weight, c, offset0) * values[point0, c]
                    + _project_offset(weight, c, offset1) * values[point1, c]
                    + _project_offset(weight, c, offset2) * values[point2, c]
                )
        for neighbor in range(unrolled_stop, num_neighbors):
            point = index[row, neighbor]
            offset = _load_offset(offsets, row, neighbor)
            for c in range(channels):
                output[row, c] += _project_offset(weight, c, offset) * values[point, c]


@compile_kernel
def _multiply_sum_forward_kernel(
    values: ndarray, index: ndarray, offsets: ndarray, weight: ndarray, output: ndarray
) -> None:
    for task_index in prange(count_blocks(len(index), _ROWS_PER_TASK)):
        _compute_multiply_sum_rows(np.int64(task_index), values, index, offsets, weight, output)


@jit_compile(nogil=True)
def _invert_index(flat_index: ndarray, point_count: int) -> tuple[ndarray, ndarray]:
    """Invert `flat_index` by a counting sort, and return the arrays `starts` and `entries`.

    entries[starts[p]:starts[p + 1]] are the positions at which `flat_index` equals p.
    """
    starts = np.zeros(point_count + 2, np.int64)
    for point in flat_index:
        starts[point + 2] += 1
    for point in range(point_count):
        starts[point + 2] += starts[point + 1]
    entries = np.empty(len(flat_index), np.uint32)
    for entry, point in enumerate(flat_index):
        entries[starts[point + 1]] = entry
        starts[point + 1] += 1
    return starts, entries


@jit_compile(fastmath=FASTMATH_FLAGS)
def _backpropagate_multiply_sum_points(
    task_index: int,
    grad_output: ndarray,
    values: ndarray,
    starts: ndarray,
    entries: ndarray,
    offsets: ndarray,
    weight: ndarray,
    grad_values: ndarray,
    grad_weight: ndarray,
) -> None:
    """Compute `grad_values` for the points of task `task_index`, and add to `grad_weight`.

    With the moment m = Σ Δ ⊗ grad_output over the entries of a point, the gradient of its values
    is W·m, and it adds m ⊙ values to the gradient of W.
    """
    channels = values.shape[1]
    num_neighbors = np.uint32(offsets.shape[1])
    moment_x = np.zeros(channels, np.float32)
    moment_y = np.zeros(channels, np.float32)
    moment_z = np.zeros(channels, np.float32)
    for point in _get_task_rows(task_index, len(values)):
        start = starts[point]
        stop = starts[point + 1]
        unrolled_stop = stop - (stop - start) % 3
        for i in range(start, unrolled_stop, 3):
            row0, neighbor0 = divmod(entries[i], num_neighbors)
            row1, neighbor1 = divmod(entries[i + 1], num_neighbors)
            row2, neighbor2 = divmod(entries[i + 2], num_neighbors)
            offset0 = _load_offset(offsets, row0, neighbor0)
            offset1 = _load_offset(offsets, row1, neighbor1)
            offset2 = _load_offset(offsets, row2, neighbor2)
            for c in range(channels):
                grad0 = grad_output[row0, c]
                grad1 = grad_output[row1, c]
                grad2 = grad_output[row2, c]
                moment_x[c] += grad0 * offset0[0] + grad1 * offset1[0] + grad2 * offset2[0]
                moment_y[c] += grad0 * offset0[1] + grad1 * offset1[1] + grad2 * offset2[1]
                moment_z[c] += grad0 * offset0[2] + grad1 * offset1[2] + grad2 * offset2[2]
        for i in range(unrolled_stop, stop):
            row0, neighbor0 = divmod(entries[i], num_neighbors)
            offset0 = _load_offset(offsets, row0, neighbor0)
            for c in range(channels):
                grad0 = grad_output[row0, c]
                moment_x[c] += grad0 * offset0[0]
                moment_y[c] += grad0 * offset0[1]
                moment_z[c] += grad0 * offset0[2]
        for c in range(channels):
            grad_values[point, c] = _project_offset(
                weight, c, (moment_x[c], moment_y[c], moment_z[c])
            )
        for axis, moment in enumerate((moment_x, moment_y, moment_z)):
            for c in range(channels):
                grad_weight[axis, c] += moment[c] * values[point, c]
                moment[c] = 0


@compile_kernel
def _multiply_sum_backward_kernel(
    grad_output: ndarray,
    values: ndarray,
    starts: ndarray,
    entries: ndarray,
    offsets: ndarray,
    weight: ndarray,
    grad_values: ndarray,
    partial_grad_weights: ndarray,
) -> None:
    for task_index in prange(len(partial_grad_weights)):
        _backpropagate_multiply_sum_points(
            np.int64(task_index),
            grad_output,
            values,
            starts,
            entries,
            offsets,
            weight,
            grad_values,
            partial_grad_weights[task_index],
        )


@jit_compile(fastmath=FASTMATH_FLAGS)
def _compute_add_max_rows(
    task_index: int,
    values: ndarray,
    index: ndarray,
    offsets: ndarray,
    weight: ndarray,
    output: ndarray,
    argmax: ndarray,
) -> None:
    channels = values.shape[1]
    row_max = np.empty(channels, np.float32)
    row_argmax = np.empty(channels, np.int32)
    for row in _get_task_rows(task_index, len(index)):
        row_max[:] = -np.inf
        row_argmax[:] = 0
        for neighbor in range(index.shape[1]):
            point = index[row, neighbor]
            offset = _load_offset(offsets, row, neighbor)
            for c in range(channels):
                term = _project_offset(weight, c, offset) + values[point, c]
                # NaN propagates, as in torch.max, so that divergence is visible in the loss.
                is_new_max = (term > row_max[c]) | (term != term)
                row_max[c] = term if is_new_max else row_max[c]
                row_argmax[c] = np.int32(neighbor) if is_new_max else row_argmax[c]
        for c in range(channels):
            output[row, c] = row_max[c]
            argmax[row, c] = row_argmax[c]


@compile_kernel
def _add_max_forward_kernel(
    values: ndarray,
    index: ndarray,
    offsets: ndarray,
    weight: ndarray,
    output: ndarray,
    argmax: ndarray,
) -> None:
    for task_index in prange(count_blocks(len(index), _ROWS_PER_TASK)):
        _compute_add_max_rows(np.int64(task_index), values, index, offsets, weight, output, argmax)


@jit_compile(fastmath=FASTMATH_FLAGS)
def _backpropagate_add_max_channels(
    first_channel: int,
    grad_output: ndarray,
    argmax: ndarray,
    index: ndarray,
    offsets: ndarray,
    grad_values: ndarray,
    grad_weight: ndarray,
) -> None:
    channel_count = min(_CHANNELS_PER_TASK, grad_output.shape[1] - first_channel)
    accumulator = np.zeros((channel_count, 3), np.float64)
    for row in range(len(index)):
        for j in range(channel_count):
            c = np.uint64(first_channel + j)
            neighbor = np.uint16(argmax[row, c])
            grad = grad_output[row, c]
            grad_values[np.uint32(index[row, neighbor]), c] += grad
            for axis in range(3):
                accumulator[j, axis] += grad * offsets[row, neighbor, axis]
    for j in range(channel_count):
        for axis in range(3):
            grad_weight[axis, first_channel + j] = accumulator[j, axis]


@compile_kernel
def _add_max_backward_kernel(
    grad_output: ndarray,
    argmax: ndarray,
    index: ndarray,
    offsets: ndarray,
    grad_values: ndarray,
    grad_weight: ndarray,
) -> None:
    # Tasks have disjoint channels, so no two threads add to the same element.
    for task_index in prange(count_blocks(grad_output.shape[1], _CHANNELS_PER_TASK)):
        first_channel = np.int64(task_index) * _CHANNELS_PER_TASK
        _backpropagate_add_max_channels(
            first_channel, grad_output, argmax, index, offsets, grad_values, grad_weight
        )
