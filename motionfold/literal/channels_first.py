"""Layers applied to channels-first tensors (B, C, M, k), as in the original implementations."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn
from torch.nn import functional


def group_features(features: Tensor, neighbor_indices: Tensor) -> Tensor:
    """Gather `features` (B, C, N) at `neighbor_indices` (B, M, k) into (B, C, M, k)."""
    column_indices = neighbor_indices.flatten(1)[:, None].expand(-1, features.shape[1], -1)
    return features.gather(2, column_indices).unflatten(2, neighbor_indices.shape[1:])


def apply_pointwise_conv(linear: Any, grouped: Tensor) -> Tensor:
    """Apply the layer `linear` to `grouped` (B, C, M, k) as a 1 × 1 convolution."""
    return functional.conv2d(grouped, linear.weight[:, :, None, None], linear.bias)


def apply_batch_norm(norm: Any, grouped: Tensor) -> Tensor:
    """Apply the layer `norm` to `grouped` (B, C, ...) with PyTorch's batch norm implementation."""
    return nn.BatchNorm1d.forward(norm, grouped.flatten(2)).view(grouped.shape)


def apply_shared_mlp(layers: Iterable[Any], grouped: Tensor) -> Tensor:
    """Apply the `LinearBatchNormReLU` `layers` to `grouped` (B, C, M, k), in order."""
    for layer in layers:
        grouped = apply_batch_norm(layer.norm, apply_pointwise_conv(layer.linear, grouped)).relu_()
    return grouped
