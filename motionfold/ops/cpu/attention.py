"""softmax(Q Kᵀ / √d) V with SIMD tiles. On some CPUs, PyTorch's kernel uses half the SIMD width.

The queries of a block are laid out along the vector lanes, so the softmax needs no reduction across
lanes. Inputs have the shape (heads, L, d), where d is a multiple of 8.
"""

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from motionfold.ops.cpu.launch import FASTMATH_FLAGS, compile_kernel, count_blocks
from motionfold.ops.cpu.tiles import LANE_COUNT, REGISTER_COUNT, create_tile_matmul
from motionfold.utils.jit import jit_compile

_BLOCK_QUERIES = 3 * LANE_COUNT
_TILE_ROWS = REGISTER_COUNT // 4  # The accumulators of a wide tile fill 3/4 of the registers.
_multiply_wide_tile = create_tile_matmul(_TILE_ROWS, vector_count=3)
_multiply_narrow_tile = create_tile_matmul(_TILE_ROWS, vector_count=1)
_LOG2_E = np.float32(np.log2(np.e))
_EXP2_TAYLOR_COEFFICIENTS = tuple(
    np.float32(np.log(2) ** n / np.prod(np.arange(1.0, n + 1))) for n in range(8)
)


def compute_attention_output(
    queries: Tensor, keys: Tensor, values: Tensor
) -> tuple[Tensor, Tensor]:
    """Compute the attention of `queries` over `keys` and `values`.

    Returns:
        The output (heads, L, d), and the base-2 logarithm (heads, L) of each softmax denominator.
    """
    output = torch.empty_like(queries)
    log_sums = queries.new_empty(queries.shape[:2])
    _attention_forward_kernel(queries, keys, values, output, log_sums)
    return output, log_sums


def compute_attention_gradients(
    grad_output: Tensor,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    output: Tensor,
    log_sums: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of `queries`, `keys` and `values`, given `grad_output`.

    `output` and `log_sums` are the results of `compute_attention_output`.
    """
    gradients = (torch.empty_like(queries), torch.empty_like(keys), torch.empty_like(values))
    _attention_backward_kernel(grad_output, queries, keys, values, output, log_sums, *gradients)
    return gradients


@jit_compile(inline="always", fastmath=FASTMATH_FLAGS)
def _approximate_exp2(x: np.float32) -> np.float32:
    """Return 2^`x` for `x` ≤ 0, to float32 precision. Unlike `np.exp2`, this vectorizes."""
    x = np.float32(-60) if x < -60 else x  # Smaller results would only produce slow subnormals.
    exponent = np.rint(x)
    c = _EXP2_TAYLOR_COEFFICIENTS
    f = x - exponent
    mantissa = c[0] + f * (
        c[1] + f * (c[2] + f * (c[3] + f * (c[4] + f * (c[5] + f * (c[6] + f * c[7])))))
    )
    exponent_bits = np.int32((np.int32(exponent) + np.int32(127)) << np.int32(23))
    return mantissa * exponent_bits.view(np.float32)


@jit_compile()
def _multiply_matrices(
    output: ndarray, left: ndarray, right: ndarray, transpose_left: bool, accumulate: bool
) -> None:
    """Write `left` @ `right` to `output`, or add it if `accumulate` is True.

    `left` is transposed first if `transpose_left` is True. The row count of `output` must be a
    multiple of _TILE_ROWS, and its column count a multiple of LANE_COUNT.
    """
    flat_output = output.ravel()
    flat_left = left.ravel()
    flat_right = right.ravel()
    inner_size, column_count = right.shape
    row_stride = 1 if transpose_left else left.shape[1]
    inner_stride = left.shape[1] if transpose_left else 1
    wide_stop = column_count - column_count % _BLOCK_QUERIES
    for row in range(0, len(output), _TILE_ROWS):
        left_tile = (flat_left, row * row_stride, row_stride, inner_stride)
        for column in range(0, wide_stop, _BLOCK_QUERIES):
            output_tile = (flat_output, row * column_count + column, column_count)
            right_tile = (flat_right, column, column_count)
            _multiply_wide_tile(output_tile, left_tile, right_tile, inner_size, accumulate)
        for column in range(wide_stop, column_count, LANE_COUNT):
            output_tile = (flat_output, row * column_count + column, column_count)
            right_tile = (flat_right, column, column_count)
            _multiply_narrow_tile(output_tile, left_tile, right_tile, inner_size, accumulate)


@jit_compile()
def _allocate_aligned(row_count: int, column_count: int) -> ndarray:
    """Allocate zeros (`row_count`, `column_count`) such that no vector load spans cache lines."""
    size = row_count * column_count
    buffer = np.zeros(size + LANE_COUNT, np.float32)
    start = -np.int64(buffer.ctypes.data // 4) % LANE_COUNT
    return buffer[start : start + size].reshape(row_count, column_count)


@jit_compile()
def _copy_scaled(target: ndarray, source: ndarray, factor: float) -> None:
    """Write `factor` · `source` to `target`, within the rows and columns that both have."""
    for i in range(min(len(target), len(source))):
        for j in range(min(target.shape[1], source.shape[1])):
            target[i, j] = source[i, j] * np.float32(factor)


@jit_compile()
def _pad_rows(matrix: ndarray) -> ndarray:
    """Return an aligned copy of `matrix`, zero-padded to a multiple of _TILE_ROWS rows."""
    padded = _allocate_aligned(count_blocks(len(matrix), _TILE_ROWS) * _TILE_ROWS, matrix.shape[1])
    _copy_scaled(padded, matrix, 1.0)
    return padded


@jit_compile(fastmath=FASTMATH_FLAGS)
def _compute_head_output(
    queries: ndarray, keys: ndarray, values: ndarray, output: ndarray, log_sums: ndarray
) -> None:
    token_count, channels = queries.shape
    padded_keys = _pad_rows(keys)
    padded_values = _pad_rows(values)
    scores = _allocate_aligned(len(padded_keys), _BLOCK_QUERIES)
    block = _allocate_aligned(channels, _BLOCK_QUERIES)
    maxima = np.empty(_BLOCK_QUERIES, np.float32)
    sums = np.empty(_BLOCK_QUERIES, np.float32)
    for start in range(0, token_count, _BLOCK_QUERIES):
        _copy_scaled(block, queries[start:].T, _LOG2_E / np.sqrt(channels))
        _multiply_matrices(scores, padded_keys, block, transpose_left=False, accumulate=False)
        maxima[:] = -np.inf
        sums[:] = 0
        for key in range(token_count):
            for i in range(len(maxima)):
                maxima[i] = scores[key, i] if scores[key, i] > maxima[i] else maxima[i]
        for key in range(token_count):
            for i in range(len(maxima)):
                scores[key, i] = _approximate_exp2(scores[key, i] - maxima[i])
                sums[i] += scores[key, i]
        _multiply_matrices(
            block, padded_values, scores[:token_count], transpose_left=True, accumulate=False
        )
        for i in range(min(_BLOCK_QUERIES, token_count - start)):
            log_sums[start + i] = maxima[i] + np.log2(sums[i])
            inverse_sum = np.float32(1) / sums[i]
            for c in range(channels):
                output[start + i, c] = block[c, i] * inverse_sum


@compile_kernel
def _attention_forward_kernel(
    queries: ndarray, keys: ndarray, values: ndarray, output: ndarray, log_sums: ndarray
) -> None:
    for head in prange(len(queries)):
        _compute_head_output(queries[head], keys[head], values[head], output[head], log_sums[head])


@jit_compile(fastmath=FASTMATH_FLAGS)
def _compute_head_gradients(
    inputs: tuple[ndarray, ...], log_sums: ndarray, gradients: tuple[ndarray, ...]
) -> None:
    """Write the `gradients` of one head's queries, keys and values.

    With the softmax P and the output gradient G, the gradient of the scores is
    P ⊙ (G Vᵀ − Σ_d G ⊙ output).
    """
    grad_output, queries, keys, values, output = inputs
    grad_queries, grad_keys, grad_values = gradients
    token_count, channels = queries.shape
    scale = 1 / np.sqrt(channels)
    padded_channels = count_blocks(channels, LANE_COUNT) * LANE_COUNT
    padded_keys = _pad_rows(keys)
    padded_values = _pad_rows(values)
    weights = _allocate_aligned(len(padded_keys), _BLOCK_QUERIES)
    grad_scores = _allocate_aligned(len(padded_keys), _BLOCK_QUERIES)
    block = _allocate_aligned(channels, _BLOCK_QUERIES)
    row_block = _allocate_aligned(_BLOCK_QUERIES, padded_channels)
    key_sums = _allocate_aligned(len(padded_keys), padded_channels)
    value_sums = _allocate_aligned(len(padded_keys), padded_channels)
    block_log_sums = np.zeros(_BLOCK_QUERIES, np.float32)
    dot_products = np.zeros(_BLOCK_QUERIES, np.float32)
    for start in range(0, token_count, _BLOCK_QUERIES):
        query_count = min(_BLOCK_QUERIES, token_count - start)
        for i in range(query_count):
            block_log_sums[i] = log_sums[start + i]
            dot_products[i] = 0
            for c in range(channels):
                dot_products[i] += grad_output[start + i, c] * output[start + i, c]

        _copy_scaled(block, queries[start:].T, _LOG2_E * scale)
        _multiply_matrices(weights, padded_keys, block, transpose_left=False, accumulate=False)
        _copy_scaled(block, grad_output[start:].T, 1.0)
        _multiply_matrices(
            grad_scores, padded_values, block, transpose_left=False, accumulate=False
        )
        for key in range(token_count):
            for i in range(len(block_log_sums)):
                weights[key, i] = _approximate_exp2(weights[key, i] - block_log_sums[i])
                grad_scores[key, i] = weights[key, i] * (grad_scores[key, i] - dot_products[i])

        rows = row_block[:query_count]
        _copy_scaled(rows, grad_output[start:], 1.0)
        _multiply_matrices(value_sums, weights, rows, transpose_left=False, accumulate=True)
        _copy_scaled(rows, queries[start:], scale)
        _multiply_matrices(key_sums, grad_scores, rows, transpose_left=False, accumulate=True)
        _multiply_matrices(
            block, padded_keys, grad_scores[:token_count], transpose_left=True, accumulate=False
        )
        _copy_scaled(grad_queries[start:], block.T, scale)
    _copy_scaled(grad_keys, key_sums, 1.0)
    _copy_scaled(grad_values, value_sums, 1.0)


@compile_kernel
def _attention_backward_kernel(
    grad_output: ndarray,
    queries: ndarray,
    keys: ndarray,
    values: ndarray,
    output: ndarray,
    log_sums: ndarray,
    grad_queries: ndarray,
    grad_keys: ndarray,
    grad_values: ndarray,
) -> None:
    for head in prange(len(queries)):
        inputs = (grad_output[head], queries[head], keys[head], values[head], output[head])
        _compute_head_gradients(
            inputs, log_sums[head], (grad_queries[head], grad_keys[head], grad_values[head])
        )
