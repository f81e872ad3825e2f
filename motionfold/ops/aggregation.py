"""Fused gather, combine and reduce over neighbors, without a rows × neighbors × channels tensor.

The output has the dtype of `values`; the kernels compute in float32.
"""

from typing import Any

import torch
from torch import Tensor

from motionfold.errors import InputError
from motionfold.ops import reference
from motionfold.ops.backends import has_kernels, has_triton_kernels, load_implementation
from motionfold.ops.precision import is_tf32_enabled
from motionfold.ops.registration import register_operator

MAX_NEIGHBORS = 32_767  # The argmax over neighbors is stored as int16.


def gather_multiply_sum(values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Compute out[r] = Σ_s (W Δ[r, s]) ⊙ values[index[r, s]], PSTConv's spatial convolution.

    Args:
        values: (P, C), projected features with one row per point.
        index: (R, S), the row of `values` for each of S neighbors, from 0 to P − 1.
        offsets: (R, S, 3), the displacement Δ of each neighbor from its anchor.
        weight: (C, 3), the projection W of displacements.

    Returns:
        A tensor (R, C).
    """
    _check_shapes(values, index, offsets, weight)
    if _requires_reference(values, offsets):
        return reference.gather_multiply_sum(values, index, offsets, weight)
    return _run_multiply_sum(*_convert_kernel_inputs(values, index, offsets, weight))


def gather_multiply_sum_by_frame(
    values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> Tensor:
    """Compute `gather_multiply_sum` for anchors that are grouped by the frame that they read.

    Under autocast or TF32, this runs on tensor cores, at that precision.

    Args:
        values: (P, C), projected features in which each frame's points are consecutive rows.
        index: (B, M, G, S). For each b and g, the M anchors' neighbors lie in one frame.
        offsets: (B, M, G, S, 3), the displacement Δ of each neighbor from its anchor.
        weight: (C, 3), the projection W of displacements.

    Returns:
        A tensor (B, M, G, C).
    """
    is_reduced_precision = values.element_size() < 4 or is_tf32_enabled(values)
    if is_reduced_precision and has_triton_kernels(values) and not offsets.requires_grad:
        return _run_multiply_sum(*_convert_kernel_inputs(values, index, offsets, weight))
    rows = gather_multiply_sum(values, index.flatten(0, 2), offsets.flatten(0, 2), weight)
    return rows.unflatten(0, index.shape[:3])


def gather_add_max(values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Compute out[r] = max_s (W Δ[r, s] + values[index[r, s]]).

    If several neighbors have the maximum, the first one receives the gradient.

    Args:
        values: (P, C), projected features with one row per point.
        index: (R, S), the row of `values` for each of S neighbors, from 0 to P − 1.
        offsets: (R, S, 3), the displacement Δ of each neighbor from its anchor.
        weight: (C, 3), the projection W of displacements.

    Returns:
        A tensor (R, C).
    """
    _check_shapes(values, index, offsets, weight)
    if _requires_reference(values, offsets):
        return reference.gather_add_max(values, index, offsets, weight)
    return _run_add_max(*_convert_kernel_inputs(values, index, offsets, weight))[0]


def _requires_reference(values: Tensor, offsets: Tensor) -> bool:
    # Training never differentiates coordinates, so only the reference implementation does.
    return offsets.requires_grad or not has_kernels(values)


def _check_shapes(values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor) -> None:
    if not (
        values.ndim == index.ndim == 2
        and 1 <= index.shape[1] <= MAX_NEIGHBORS
        and offsets.shape == (*index.shape, 3)
        and weight.shape == (values.shape[1], 3)
    ):
        shapes = [tuple(tensor.shape) for tensor in (values, index, offsets, weight)]
        raise InputError(
            "Expected `values` (P, C), `index` (R, S), `offsets` (R, S, 3) and `weight` (C, 3) "
            f"with S between 1 and {MAX_NEIGHBORS}, got the shapes {shapes}."
        )


def _convert_kernel_inputs(
    values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Cast to the kernel dtypes, and transpose `weight` to (3, C) so that channels are adjacent."""
    return values, index.int(), offsets.float(), weight.float().T


def _call_backend(function_name: str, *tensors: Tensor, by_frame: bool = False) -> Any:
    module = load_implementation(tensors[0], "frame_aggregation" if by_frame else "aggregation")
    function = getattr(module, function_name)
    return function(*(tensor.detach().contiguous() for tensor in tensors))


@register_operator("multiply_sum")
def _run_multiply_sum(values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    return _call_backend(
        "compute_multiply_sum", values, index, offsets, weight, by_frame=index.ndim == 4
    )


@register_operator("multiply_sum_backward")
def _run_multiply_sum_backward(
    grad_output: Tensor, values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    return _call_backend(
        "compute_multiply_sum_gradients",
        grad_output,
        values,
        index,
        offsets,
        weight,
        by_frame=index.ndim == 4,
    )


@register_operator("add_max")
def _run_add_max(
    values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    return _call_backend("compute_add_max", values, index, offsets, weight)


@register_operator("add_max_backward")
def _run_add_max_backward(
    grad_output: Tensor, argmax: Tensor, index: Tensor, offsets: Tensor, point_count: int
) -> tuple[Tensor, Tensor]:
    grad_values = grad_output.new_zeros(point_count, grad_output.shape[1], dtype=torch.float32)
    grad_weight = _call_backend(
        "compute_add_max_gradients", grad_output, argmax, index, offsets, grad_values
    )
    return grad_values, grad_weight


@_run_multiply_sum.definition.register_fake
def _allocate_multiply_sum_output(
    values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> Tensor:
    return values.new_empty(*index.shape[:-1], values.shape[1])


@_run_multiply_sum_backward.definition.register_fake
def _allocate_multiply_sum_gradients(
    grad_output: Tensor, values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    return weight.new_empty(values.shape), weight.new_empty(weight.shape)


@_run_add_max.definition.register_fake
def _allocate_add_max_outputs(
    values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    shape = (index.shape[0], values.shape[1])
    return values.new_empty(shape), values.new_empty(shape, dtype=torch.int16)


@_run_add_max_backward.definition.register_fake
def _allocate_add_max_gradients(
    grad_output: Tensor, argmax: Tensor, index: Tensor, offsets: Tensor, point_count: int
) -> tuple[Tensor, Tensor]:
    channels = grad_output.shape[1]
    return offsets.new_empty(point_count, channels), offsets.new_empty(3, channels)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backpropagate_multiply_sum(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
    grad_values, grad_weight = _run_multiply_sum_backward(grad_output, *ctx.saved_tensors)
    return grad_values, None, None, grad_weight


def _save_argmax(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    values, index, offsets, _ = inputs
    ctx.save_for_backward(output[1], index, offsets)
    ctx.point_count = values.shape[0]


def _backpropagate_add_max(
    ctx: Any, grad_output: Tensor, grad_argmax: Tensor
) -> tuple[Tensor | None, ...]:
    grad_values, grad_weight = _run_add_max_backward(
        grad_output, *ctx.saved_tensors, ctx.point_count
    )
    return grad_values, None, None, grad_weight


_run_multiply_sum.definition.register_autograd(
    _backpropagate_multiply_sum, setup_context=_save_inputs
)
_run_add_max.definition.register_autograd(_backpropagate_add_max, setup_context=_save_argmax)
