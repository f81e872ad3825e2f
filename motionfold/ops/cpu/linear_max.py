"""The backward pass of max_s W x[r, s], in which only the argmax neighbors receive a gradient."""

import numpy as np
from numba import prange
from numpy import ndarray
from torch import Tensor

from motionfold.ops.cpu.launch import FASTMATH_FLAGS, compile_kernel
from motionfold.utils.jit import jit_compile

_MAX_TASKS = 32


def compute_linear_max_gradients(
    grad_output: Tensor, argmax: Tensor, inputs: Tensor, weight: Tensor, grad_inputs: Tensor
) -> Tensor:
    """Add the gradient of `inputs` to `grad_inputs`, and return the gradient of `weight`.

    Args:
        grad_output: (R, C).
        argmax: (R, C), the neighbor s that has the maximum.
        inputs: x, (R, S, D).
        weight: W, (C, D).
        grad_inputs: (R, S, D), modified in place.
    """
    # Each task accumulates into a separate copy of the weight gradient.
    task_count = min(_MAX_TASKS, 1 + inputs.numel() // (4 * weight.numel()))
    partial_grad_weights = weight.new_zeros(task_count, *weight.shape)
    operands = [tensor.detach().contiguous() for tensor in (grad_output, argmax, inputs, weight)]
    _linear_max_backward_kernel(*operands, grad_inputs, partial_grad_weights)
    return partial_grad_weights.sum(dim=0)


@jit_compile(fastmath=FASTMATH_FLAGS)
def _backpropagate_rows(
    start: int,
    stop: int,
    grad_output: ndarray,
    argmax: ndarray,
    inputs: ndarray,
    weight: ndarray,
    grad_inputs: ndarray,
    grad_weight: ndarray,
) -> None:
    for row in range(start, stop):
        for c in range(len(weight)):
            neighbor = np.uint64(argmax[row, c])
            grad = grad_output[row, c]
            if grad == 0:  # The subsequent ReLU makes many gradients zero.
                continue
            for d in range(weight.shape[1]):
                grad_inputs[row, neighbor, d] += grad * weight[c, d]
            for d in range(weight.shape[1]):
                grad_weight[c, d] += grad * inputs[row, neighbor, d]


@compile_kernel
def _linear_max_backward_kernel(
    grad_output: ndarray,
    argmax: ndarray,
    inputs: ndarray,
    weight: ndarray,
    grad_inputs: ndarray,
    partial_grad_weights: ndarray,
) -> None:
    task_count = len(partial_grad_weights)
    for task_index in prange(task_count):
        start = np.int64(task_index) * len(inputs) // task_count
        stop = (np.int64(task_index) + 1) * len(inputs) // task_count
        _backpropagate_rows(
            start,
            stop,
            grad_output,
            argmax,
            inputs,
            weight,
            grad_inputs,
            partial_grad_weights[task_index],
        )
