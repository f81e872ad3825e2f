"""Linear layers that use oneDNN for large float32 matmuls on the CPU.

PyTorch dispatches these matmuls to MKL, which is less than half as fast as oneDNN on an AMD core.
"""

from typing import Any, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionfold.ops.backends import has_eager_cpu_kernels

_HAS_ONEDNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
_MIN_MULTIPLY_ADDS = 2**22  # Below this, oneDNN's setup time exceeds its gain.
_MIN_CHANNELS = 16


def is_eager_cpu_float32(inputs: Tensor, weight: Tensor) -> bool:
    """Return whether the matmul of `inputs` and `weight` runs eagerly on the CPU in float32."""
    return (
        has_eager_cpu_kernels(inputs)
        and inputs.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
    )


def apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute x Wᵀ + b for `inputs` x (..., D), `weight` W (C, D) and an optional `bias` b (C,)."""
    if (
        _HAS_ONEDNN
        and is_eager_cpu_float32(inputs, weight)
        and min(weight.shape) >= _MIN_CHANNELS
        and inputs.numel() * len(weight) >= _MIN_MULTIPLY_ADDS
    ):
        return _OneDNNLinear.apply(inputs, weight, bias)
    return functional.linear(inputs, weight, bias)


class Linear(nn.Linear):
    """An `nn.Linear` that computes its output with `apply_linear`."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return apply_linear(input, self.weight, self.bias)


def _run_onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not (weight.is_contiguous() or weight.T.is_contiguous()):
        weight = weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def _compute_weight_gradient(input_rows: Tensor, grad_rows: Tensor) -> Tensor:
    """Compute Gᵀ X (C, D) for `input_rows` X (R, D) and `grad_rows` G (R, C)."""
    # oneDNN copies its first operand to transpose it, so the narrower operand is first.
    if grad_rows.shape[1] <= input_rows.shape[1]:
        return _run_onednn_linear(grad_rows.T, input_rows.T)
    return _run_onednn_linear(input_rows.T, grad_rows.T).T


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    @override
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        inputs = inputs.contiguous()
        ctx.save_for_backward(inputs, weight)
        return _run_onednn_linear(inputs, weight, bias)

    @staticmethod
    @override
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        grad_output = grad_output.contiguous()
        input_rows = inputs.view(-1, weight.shape[1])
        grad_rows = grad_output.view(-1, len(weight))
        needs_input_grad, needs_weight_grad, needs_bias_grad = ctx.needs_input_grad
        grad_weight = _compute_weight_gradient(input_rows, grad_rows) if needs_weight_grad else None
        grad_inputs = _run_onednn_linear(grad_output, weight.T) if needs_input_grad else None
        grad_bias = grad_rows.sum(dim=0) if needs_bias_grad else None
        return grad_inputs, grad_weight, grad_bias
