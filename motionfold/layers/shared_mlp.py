"""PointNet's shared MLP: a linear layer, batch norm and ReLU, applied to every point."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, override

import torch
from torch import Tensor, nn

from motionfold.layers.batch_norm import (
    BatchNorm,
    Moments,
    compute_linear_moments,
    project_moments,
)
from motionfold.ops.backends import has_eager_cpu_kernels
from motionfold.ops.grouping import compute_chunk_size, compute_max_with_indices
from motionfold.ops.linear import Linear, apply_linear


class LinearBatchNormReLU(nn.Module):
    """ReLU(BN(W x + b)), with batch norm statistics over all leading dimensions.

    Args:
        in_channels: input width D.
        out_channels: output width C.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = Linear(in_channels, out_channels)
        self.norm = BatchNorm(out_channels)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map `inputs` (..., D) to (..., C)."""
        rows = inputs.flatten(0, -2)  # An in-place ReLU on a view would make autograd copy it.
        # For a narrow input, its covariance is cheaper than normalizing the wide output.
        if self.training and 4 * self.linear.in_features > self.linear.out_features:
            rows = self.norm(self.linear(rows))
        else:
            rows = apply_linear(rows, *self.fold_batch_norm(rows))
        return rows.relu_().view(*inputs.shape[:-1], -1)

    def fold_batch_norm(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of the affine map that equals BN(W x + b) on `inputs`."""
        weight = self.linear.weight
        rows = inputs.flatten(0, -2)
        scale, shift = self._compute_affine(lambda: compute_linear_moments(rows, weight), len(rows))
        return weight * scale[:, None], shift

    def pool_neighbors(self, inputs: Tensor) -> Tensor:
        """Apply the layer to `inputs` (..., S, D) and take the maximum (..., C) over S.

        No S × C tensor is saved for the backward pass.
        """
        weight = self.linear.weight
        signs = self.norm.signs
        rows = inputs.flatten(0, -3)
        maxima, mean, covariance = _LinearMax.apply(rows, weight * signs[:, None], self.training)
        scale, shift = self._compute_affine(
            lambda: project_moments(mean, covariance, weight),
            sample_count=rows.shape[0] * rows.shape[1],
        )
        return torch.addcmul(shift, maxima, scale * signs).relu().view(*inputs.shape[:-2], -1)

    def _compute_affine(
        self, compute_moments: Callable[[], Moments], sample_count: int
    ) -> tuple[Tensor, Tensor]:
        """Return the scale and shift from W x to BN(W x + b). `compute_moments` describes W x."""

        def compute_moments_with_bias() -> Moments:
            mean, variance = compute_moments()
            return mean + self.linear.bias, variance

        scale, shift = self.norm.compute_affine(compute_moments_with_bias, sample_count)
        return scale, shift + scale * self.linear.bias


class PooledMLP(nn.ModuleList):
    """A sequence of `LinearBatchNormReLU` layers, followed by a maximum over neighbors.

    Args:
        widths: the input width D, then the output width of each layer.
    """

    checkpointed_method = "forward"

    def __init__(self, *widths: int) -> None:
        super().__init__(
            LinearBatchNormReLU(in_channels, out_channels)
            for in_channels, out_channels in pairwise(widths)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """Map `inputs` (..., S, D) to the maximum (..., C) over the S neighbors."""
        *hidden_layers, output_layer = self
        for layer in hidden_layers:
            inputs = layer(inputs)
        assert isinstance(output_layer, LinearBatchNormReLU)
        return output_layer.pool_neighbors(inputs)


class _LinearMax(torch.autograd.Function):
    """max_s W x[r, s] for x (R, S, D) and W (C, D), and optionally the mean and covariance of x.

    Rows are processed in chunks, and the argmax is saved for the backward pass instead of W x.
    """

    @staticmethod
    @override
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, needs_moments: bool
    ) -> tuple[Tensor, ...]:
        row_count, num_neighbors, in_channels = inputs.shape
        mean = weight.new_zeros(in_channels)
        covariance = weight.new_zeros(in_channels, in_channels)
        if needs_moments:
            mean = inputs.flatten(0, 1).mean(dim=0, dtype=weight.dtype)
        chunk_results = []
        for chunk in inputs.split(compute_chunk_size(inputs, num_neighbors * len(weight))):
            chunk_results.append(compute_max_with_indices(apply_linear(chunk, weight)))
            if needs_moments:
                with torch.autocast(inputs.device.type, enabled=False):
                    centered = chunk.flatten(0, 1) - mean
                    covariance.addmm_(centered.T, centered, alpha=1 / (row_count * num_neighbors))
        maxima, argmax = (torch.cat(chunks) for chunks in zip(*chunk_results, strict=True))
        ctx.save_for_backward(inputs, weight, argmax, mean)
        return maxima, mean, covariance

    @staticmethod
    @override
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, Tensor, None]:
        inputs, weight, argmax, mean = ctx.saved_tensors
        grad_maxima, grad_mean, grad_covariance = grad_outputs
        grad_maxima = grad_maxima.to(inputs.dtype)
        rows = inputs.flatten(0, 1)
        # The gradient through the mean and covariance is an affine function of the inputs.
        slope = (grad_covariance + grad_covariance.T) / len(rows)
        intercept = grad_mean / len(rows) - mean @ slope
        grad_inputs = torch.addmm(intercept.to(inputs.dtype), rows, slope.to(inputs.dtype))
        grad_inputs = grad_inputs.view(inputs.shape)
        if has_eager_cpu_kernels(inputs) and inputs.dtype == weight.dtype:
            from motionfold.ops.cpu.linear_max import compute_linear_max_gradients

            compute_gradients = compute_linear_max_gradients
        else:
            compute_gradients = _compute_dense_gradients
        grad_weight = compute_gradients(grad_maxima, argmax, inputs, weight, grad_inputs)
        return grad_inputs, grad_weight, None


def _compute_dense_gradients(
    grad_output: Tensor, argmax: Tensor, inputs: Tensor, weight: Tensor, grad_inputs: Tensor
) -> Tensor:
    """Add to `grad_inputs` and return the gradient of `weight`, with dense matmuls in chunks.

    This is the PyTorch fallback of `motionfold.ops.cpu.linear_max.compute_linear_max_gradients`.
    """
    grad_weight = torch.zeros_like(weight)
    chunk_size = compute_chunk_size(inputs, inputs.shape[1] * len(weight))
    chunks = (tensor.split(chunk_size) for tensor in (inputs, argmax, grad_output, grad_inputs))
    for input_chunk, argmax_chunk, grad_chunk, grad_input_chunk in zip(*chunks, strict=True):
        scattered = grad_output.new_zeros(*input_chunk.shape[:2], len(weight))
        scattered = scattered.scatter_(1, argmax_chunk[:, None], grad_chunk[:, None]).flatten(0, 1)
        grad_input_chunk.flatten(0, 1).addmm_(scattered, weight.to(inputs.dtype))
        grad_weight += scattered.T @ input_chunk.flatten(0, 1)
    return grad_weight
