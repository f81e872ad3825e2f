"""PSTNet++'s point spatio-temporal operation (Fan et al., TPAMI 2022)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionfold.layers.batch_norm import BatchNorm, Moments, compute_linear_moments
from motionfold.layers.tubes import PointTubeConfig, PointTubes, append_zero_frame
from motionfold.ops import gather_add_max
from motionfold.ops.linear import Linear, apply_linear


class PSTOperation(nn.Module):
    """Σ_δ g_δ(s_δ), where s_δ is the maximum over neighbors of ReLU(BN(W_s [Δ; f])).

    Each g_δ is a linear layer. Every batch norm has separate statistics for each output frame and
    temporal offset δ.

    Args:
        in_channels: width of the input features f, or 0 if there are none.
        mid_channels: width of each s_δ.
        out_channels: output width.
        tube_config: geometry of the point tubes.
        temporal_norm: apply a batch norm and a ReLU after each g_δ.
    """

    def __init__(
        self,
        in_channels: int,
        mid_channels: int,
        out_channels: int,
        tube_config: PointTubeConfig,
        temporal_norm: bool = False,
    ) -> None:
        super().__init__()
        self.tube_config = tube_config
        self.spatial_map = Linear(3 + in_channels, mid_channels, bias=False)
        self.norm = BatchNorm(mid_channels)
        kernel_indices = range(tube_config.temporal_kernel)
        self.temporal_maps = nn.ModuleList(
            Linear(mid_channels, out_channels, bias=False) for _ in kernel_indices
        )
        self.temporal_norms = nn.ModuleList()
        if temporal_norm:
            self.temporal_norms.extend(BatchNorm(out_channels) for _ in kernel_indices)

    def forward(
        self, tubes: PointTubes, features: Tensor | None = None, anchor_count: int | None = None
    ) -> Tensor:
        """Map `features` (B, T, N, in_channels) to (B, T′, M, out_channels).

        `tubes` and `anchor_count` are as for `PSTConv.forward`.
        """
        weight = self.spatial_map.weight
        signs = self.norm.signs
        projected = None
        if features is not None:
            projected = append_zero_frame(apply_linear(features, weight[:, 3:]))
        batch_size, total_anchor_count, _, _, num_neighbors = tubes.neighbor_indices.shape
        scale, shift = self.norm.compute_affine(
            lambda: _compute_neighbor_moments(tubes, projected, weight[:, :3]),
            sample_count=batch_size * total_anchor_count * num_neighbors,
        )
        # Only the statistics of the temporal batch norms need the remaining anchors.
        if not (self.training and self.temporal_norms):
            tubes = tubes.slice_anchors(anchor_count)
        if projected is None:
            values = weight.new_zeros(1, len(weight))
            index = torch.zeros_like(tubes.neighbor_indices)
        else:
            values = (projected * signs).flatten(0, 2)
            index = tubes.compute_row_indices(*projected.shape[1:3])
        offsets = tubes.offsets.flatten(0, 3)
        offset_weight = weight[:, :3] * signs[:, None]
        maxima = gather_add_max(values, index.flatten(0, 3), offsets, offset_weight)
        spatial = torch.addcmul(shift, maxima.view(*index.shape[:4], -1), scale * signs).relu_()

        terms = [
            temporal_map(inputs)
            for temporal_map, inputs in zip(self.temporal_maps, spatial.unbind(dim=3), strict=True)
        ]
        for kernel_index, norm in enumerate(self.temporal_norms):
            assert isinstance(norm, BatchNorm)
            normalized = norm.normalize_groups(terms[kernel_index])
            terms[kernel_index] = normalized[:, :anchor_count].relu()
        return sum(terms[1:], terms[0]).transpose(1, 2)


def _compute_neighbor_moments(
    tubes: PointTubes, projected: Tensor | None, offset_weight: Tensor
) -> Moments:
    """Return the moments (T′, K, C) of z = W_d Δ + g over all neighbors, without materializing z.

    var z = var W_d Δ + 2 cov(W_d Δ, g) + var g. Since g depends only on the neighbor, this needs
    only how often each point is a neighbor, and the sum of its displacements.

    Args:
        tubes: the neighbors and their displacements Δ.
        projected: g, (B, T + 1, N, C), or None if the layer has no input features.
        offset_weight: W_d, (C, 3).
    """
    offsets = tubes.offsets.permute(2, 3, 0, 1, 4, 5).flatten(3, 4)  # (T′, K, B, M·k, 3)
    mean, variance = compute_linear_moments(offsets.flatten(2, 3), offset_weight)
    if projected is None:
        return mean, variance
    point_indices = tubes.neighbor_indices.permute(2, 3, 0, 1, 4).flatten(3).long()
    point_indices = point_indices[..., None].expand(-1, -1, -1, -1, 4)
    ones_and_offsets = functional.pad(offsets, (1, 0), value=1)
    sample_count = offsets.shape[2] * offsets.shape[3]
    sums = offsets.new_zeros(*offsets.shape[:3], projected.shape[2], 4)
    sums = sums.scatter_add(3, point_indices, ones_and_offsets) / sample_count
    # The shapes are (T′, K, 1, B·N) and (T′, K, 3, B·N).
    point_weights, offset_sums = sums.flatten(2, 3).mT.split([1, 3], dim=2)

    frame_features = projected.transpose(0, 1).flatten(1, 2).to(offset_weight.dtype)
    tube_features = frame_features.index_select(0, tubes.frame_indices.flatten())
    tube_features = tube_features.unflatten(0, tubes.frame_indices.shape)
    feature_mean = point_weights @ tube_features
    centered = tube_features - feature_mean
    covariance = ((offset_sums @ centered) * offset_weight.T).sum(dim=2)
    feature_variance = (point_weights @ centered.square())[:, :, 0]
    return mean + feature_mean[:, :, 0], variance + 2 * covariance + feature_variance
