"""Batch normalization per group, across ranks, and of inputs that are never materialized."""

from collections.abc import Callable
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionfold import ranks
from motionfold.errors import InputError
from motionfold.layers.replacement import replace_modules
from motionfold.ops.backends import has_triton_kernels

Moments = tuple[Tensor, Tensor]  # A mean and a biased variance.

_TORCH_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


class BatchNorm(nn.BatchNorm1d):
    """Channels-last batch normalization.

    Within `ranks.sharing`, each call computes the statistics of the global batch with one
    all-reduce.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    momentum: float

    @override
    def forward(self, input: Tensor) -> Tensor:
        """Normalize `input` (..., C) with statistics over all leading dimensions."""
        if self.training and ranks.get_batch_sizes():
            return self._normalize_across_ranks(input.flatten(0, -2)).view(input.shape)
        output = super().forward(input.flatten(0, -2))
        return output if input.ndim == 2 else output.view(input.shape)

    def normalize_groups(self, input: Tensor) -> Tensor:
        """Normalize `input` (..., G, C) with separate statistics for each of the G groups.

        The result equals that of calling `nn.BatchNorm1d` on each group (usually a frame) in order:
        in training mode, the running statistics are updated once per group.
        """
        if not self.training:
            return self(input)
        if ranks.get_batch_sizes():
            return self._normalize_across_ranks(input.flatten(0, -3)).view(input.shape)
        group_count, channels = input.shape[-2:]
        # With momentum 1, batch_norm writes the batch statistics to these two tensors.
        mean = self.running_mean.new_zeros(group_count * channels)
        variance = self.running_var.new_zeros(group_count * channels)
        output = functional.batch_norm(
            input.reshape(-1, group_count * channels),
            running_mean=mean,
            running_var=variance,
            weight=self.weight.repeat(group_count),
            bias=self.bias.repeat(group_count),
            training=True,
            momentum=1.0,
            eps=self.eps,
        )
        self._update_running_statistics(mean, variance)
        return output.view(input.shape)

    def activate_groups(self, input: Tensor, anchor_count: int | None = None) -> Tensor:
        """Return the ReLU of `normalize_groups` of `input` (B, M, G, C), as (B, G, M, C).

        Only the first `anchor_count` of the M rows are returned; the statistics include all.
        """
        if torch.compiler.is_compiling() or not has_triton_kernels(input):
            normalized = self.normalize_groups(input)[:, :anchor_count]
            return normalized.transpose(1, 2).contiguous().relu()
        from motionfold.ops.cuda import normalization

        input = input.contiguous()
        moments = (self.running_mean, self.running_var)
        if self.training:
            input, mean, variance = normalization.Moments.apply(input)
            moments = (mean, variance)
        affine = self.compute_affine(lambda: moments, input.shape[:2].numel())
        scale, shift = (term.expand(input.shape[2:]).contiguous() for term in affine)
        return normalization.AffineReLU.apply(input, scale, shift)[:, :, :anchor_count]

    def compute_affine(
        self, compute_moments: Callable[[], Moments], sample_count: int
    ) -> tuple[Tensor, Tensor]:
        """Return the scale and shift that normalize an input, given only its moments.

        In training mode, this also updates the running statistics.

        Args:
            compute_moments: returns the mean and variance, each (..., C) with one row per group.
                It is called only in training mode.
            sample_count: number of values that each moment is computed from.
        """
        mean = self.running_mean
        variance = self.running_var
        if self.training:
            with torch.autocast(mean.device.type, enabled=False):
                mean, variance = ranks.all_reduce_moments(*compute_moments())
            sample_count = ranks.compute_global_count(sample_count)
            variance = variance.clamp(min=0)  # A sum of covariances may round to below 0.
            bessel_correction = sample_count / max(sample_count - 1, 1)
            self._update_running_statistics(mean.detach(), variance.detach() * bessel_correction)
        scale = self.weight * (variance + self.eps).rsqrt()
        return scale, self.bias - mean * scale

    @property
    def signs(self) -> Tensor:
        """The signs (C,) of the weight, for which max BN(z) = BN(sign · max(sign · z))."""
        return torch.where(self.weight < 0, -1, 1).to(self.weight.dtype)

    def _normalize_across_ranks(self, rows: Tensor) -> Tensor:
        def compute_moments() -> Moments:
            variance, mean = torch.var_mean(rows.to(self.weight.dtype), dim=0, correction=0)
            return mean, variance

        scale, shift = self.compute_affine(compute_moments, len(rows))
        return torch.addcmul(shift, rows, scale).to(rows.dtype)

    def _update_running_statistics(self, mean: Tensor, unbiased_variance: Tensor) -> None:
        """Apply one moving-average step per group of `mean` and `unbiased_variance`, in order."""
        group_count = mean.numel() // self.num_features
        exponents = torch.arange(group_count - 1, -1, -1, device=mean.device, dtype=mean.dtype)
        weights = (self.momentum * (1 - self.momentum) ** exponents)[:, None]
        for buffer, statistic in ((self.running_mean, mean), (self.running_var, unbiased_variance)):
            update = (weights * statistic.reshape(group_count, -1)).sum(dim=0)
            buffer.mul_((1 - self.momentum) ** group_count).add_(update)
        self.num_batches_tracked.add_(group_count)


class ChannelsFirstBatchNorm(BatchNorm):
    """A `BatchNorm` with the input layout of PyTorch's batch norm layers."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        """Normalize `input` (B, C, ...) with statistics over all dimensions except C."""
        return super().forward(input.movedim(1, -1)).movedim(-1, 1).contiguous()


def convert_sync_batchnorm(model: nn.Module) -> nn.Module:
    """Replace PyTorch's batch norm layers in `model` with layers that support `ranks.sharing`.

    Submodules are replaced in place, and keep their parameter objects and `state_dict` keys.

    Returns:
        `model`, or its replacement if it is itself a batch norm layer.

    Raises:
        InputError: if a layer has no affine parameters, running statistics or momentum.
    """
    for name, module in model.named_modules():
        if type(module) in _TORCH_BATCH_NORMS and not (
            module.affine and module.track_running_stats and module.momentum
        ):
            raise InputError(
                f"The batch norm layer {name} cannot be synchronized across devices. It needs "
                "affine=True, track_running_stats=True and a nonzero momentum, got "
                f"affine={module.affine}, track_running_stats={module.track_running_stats} and "
                f"momentum={module.momentum}."
            )
    return replace_modules(model, dict.fromkeys(_TORCH_BATCH_NORMS, ChannelsFirstBatchNorm))


def compute_linear_moments(rows: Tensor, weight: Tensor) -> Moments:
    """Return the moments (..., C) of W x, for `rows` x (..., R, D) and `weight` W (C, D).

    They are derived from the D × D covariance of `rows`, which is cheap when D is small.
    """
    rows = rows.to(weight.dtype)
    mean = rows.mean(dim=-2)
    centered = rows - mean[..., None, :]
    return project_moments(mean, centered.mT @ centered / rows.shape[-2], weight)


def project_moments(mean: Tensor, covariance: Tensor, weight: Tensor) -> Moments:
    """Return the moments of `weight` · x, given x's `mean` (..., D) and `covariance`."""
    return mean @ weight.T, ((weight @ covariance) * weight).sum(dim=-1)
