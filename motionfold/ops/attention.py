"""Scaled dot-product attention, dispatched to a Numba kernel or to PyTorch's fused kernels."""

from typing import Any, override

import torch
from torch import Tensor
from torch.nn import functional

from motionfold.ops.backends import has_eager_cpu_kernels

_HAS_AVX = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def compute_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Compute softmax(Q Kᵀ / √d) V without an L × L tensor.

    `queries`, `keys`, `values` and the result have the shape (B, heads, L, d).
    """
    batch_size, num_heads, _, head_channels = queries.shape
    if (
        _HAS_AVX
        and has_eager_cpu_kernels(queries)
        and queries.dtype == keys.dtype == values.dtype == torch.float32
        and queries.shape == keys.shape == values.shape
        and head_channels % 8 == 0
        and batch_size * num_heads >= torch.get_num_threads()  # A head runs on a single thread.
    ):
        return _CPUAttention.apply(queries, keys, values)
    return functional.scaled_dot_product_attention(queries, keys, values)


def _flatten_heads(tensor: Tensor) -> Tensor:
    return tensor.detach().contiguous().flatten(0, 1)


class _CPUAttention(torch.autograd.Function):
    @staticmethod
    @override
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        from motionfold.ops.cpu.attention import compute_attention_output

        queries, keys, values = map(_flatten_heads, inputs)
        output, log_sums = compute_attention_output(queries, keys, values)
        output = output.view(inputs[0].shape)
        ctx.save_for_backward(queries, keys, values, output, log_sums)
        return output

    @staticmethod
    @override
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, ...]:
        from motionfold.ops.cpu.attention import compute_attention_gradients

        queries, keys, values, output, log_sums = ctx.saved_tensors
        gradients = compute_attention_gradients(
            _flatten_heads(grad_output), queries, keys, values, _flatten_heads(output), log_sums
        )
        return tuple(gradient.view(grad_output.shape) for gradient in gradients)
