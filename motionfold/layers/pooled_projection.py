"""A linear projection that is max-pooled over points and over frames, with a sparse backward."""

from typing import Any, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionfold.ops.grouping import compute_max_with_indices
from motionfold.ops.linear import apply_linear, is_eager_cpu_float32


def project_and_pool(features: Tensor, projection: nn.Module) -> tuple[Tensor, Tensor]:
    """Apply `projection` to `features` (B, T, N, C), then max-pool the result.

    Returns:
        The maxima over points (B, T, D), and the maxima over frames (B, N, D).
    """
    if isinstance(projection, nn.Linear) and is_eager_cpu_float32(features, projection.weight):
        return _PooledProjection.apply(features, projection.weight, projection.bias)
    features = projection(features)
    return features.max(dim=2).values, features.max(dim=1).values


class _PooledProjection(torch.autograd.Function):
    """Only (T + N) D of a clip's T N D values are maxima, so both gradients are sparse matmuls."""

    @staticmethod
    @override
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        ctx.input_shape = features.shape
        batch_size, frame_count, point_count, _ = features.shape
        rows = features.flatten(0, 2).contiguous()
        projected = apply_linear(rows, weight, bias)
        per_frame, point_argmax = compute_max_with_indices(
            projected.view(batch_size * frame_count, point_count, -1)
        )
        per_point, frame_argmax = compute_max_with_indices(
            projected.view(batch_size, frame_count, -1)
        )
        row_indices = torch.arange(len(rows)).view(batch_size, frame_count, point_count, 1)
        argmax_rows = [
            row_indices[:, :, 0] + point_argmax.view(batch_size, frame_count, -1),
            row_indices[:, 0] + frame_argmax.view(batch_size, point_count, -1) * point_count,
        ]
        ctx.save_for_backward(rows, weight, torch.cat(argmax_rows, dim=1).flatten(0, 1))
        return (
            per_frame.view(batch_size, frame_count, -1),
            per_point.view(batch_size, point_count, -1),
        )

    @staticmethod
    @override
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, weight, argmax_rows = (tensor.detach() for tensor in ctx.saved_tensors)
        grad = torch.cat(grad_outputs, dim=1).flatten(0, 1)
        grad_weight = functional.embedding_bag(
            argmax_rows.T.contiguous(), rows, mode="sum", per_sample_weights=grad.T.contiguous()
        )
        sorted_rows, order = argmax_rows.flatten().int().sort(stable=True)
        bag_offsets = torch.searchsorted(sorted_rows, torch.arange(len(rows), dtype=torch.int32))
        grad_rows = functional.embedding_bag(
            order % len(weight),
            weight,
            bag_offsets,
            mode="sum",
            per_sample_weights=grad.flatten()[order],
        )
        return grad_rows.view(ctx.input_shape), grad_weight, grad.sum(dim=0)
