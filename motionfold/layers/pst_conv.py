"""PSTNet's point spatio-temporal convolution (Fan et al., ICLR 2021)."""

from typing import Literal

import torch
from torch import Tensor, nn

from motionfold.layers.batch_norm import BatchNorm
from motionfold.layers.tubes import PointTubeConfig, PointTubes, append_zero_frame
from motionfold.ops import gather_add_max
from motionfold.ops.aggregation import gather_multiply_sum_by_frame
from motionfold.ops.linear import Linear

Aggregation = Literal["multiply_sum", "add_max"]


class PSTConv(nn.Module):
    """W_t · ReLU(BN([s_−ρ; …; s_ρ])), with one spatial convolution s per temporal offset.

    Args:
        in_channels: width of the input features f. If it is 0, the term W_f f is omitted.
        mid_channels: width of each s.
        out_channels: output width.
        tube_config: geometry of the point tubes.
        aggregation: reduction over the neighbors of a ball. "multiply_sum" computes
            s = Σ (W_d Δ) ⊙ (W_f f), and "add_max" computes s = max (W_d Δ + W_f f).
    """

    def __init__(
        self,
        in_channels: int,
        mid_channels: int,
        out_channels: int,
        tube_config: PointTubeConfig,
        aggregation: Aggregation = "multiply_sum",
    ) -> None:
        super().__init__()
        self.tube_config = tube_config
        self.aggregation = aggregation
        self.offset_map = nn.Linear(3, mid_channels, bias=False)
        self.feature_map = Linear(in_channels, mid_channels, bias=False) if in_channels else None
        self.norm = BatchNorm(tube_config.temporal_kernel * mid_channels)
        self.temporal_map = Linear(self.norm.num_features, out_channels, bias=False)
        # W_d and W_f are initialized like a single linear layer on [Δ; f].
        bound = (in_channels + 3) ** -0.5
        for spatial_map in (self.offset_map, self.feature_map):
            if spatial_map is not None:
                nn.init.uniform_(spatial_map.weight, -bound, bound)

    def forward(
        self, tubes: PointTubes, features: Tensor | None = None, anchor_count: int | None = None
    ) -> Tensor:
        """Convolve `features` over `tubes`, giving (B, T′, M, out_channels).

        Args:
            tubes: the result of `group_point_tubes` with this layer's `tube_config`.
            features: (B, T, N, in_channels). Points after the last referenced one may be omitted.
            anchor_count: return only the first `anchor_count` anchors of each frame. The batch norm
                statistics still include all anchors.
        """
        spatial = self._aggregate_neighbors(tubes, features)
        spatial = spatial.view(*tubes.neighbor_indices.shape[:3], -1)
        return self.temporal_map(self.norm.activate_groups(spatial, anchor_count))

    def _aggregate_neighbors(self, tubes: PointTubes, features: Tensor | None) -> Tensor:
        offsets = tubes.offsets.flatten(0, 3)
        weight = self.offset_map.weight
        if self.feature_map is not None and features is not None:
            projected = append_zero_frame(self.feature_map(features))
            values = projected.flatten(0, 2)
            index = tubes.compute_row_indices(*projected.shape[1:3])
        elif self.aggregation == "multiply_sum":
            return self.offset_map(offsets.sum(dim=1))
        else:
            values = weight.new_zeros(1, len(weight))
            index = torch.zeros_like(tubes.neighbor_indices)
        if self.aggregation == "multiply_sum":
            return gather_multiply_sum_by_frame(
                values, index.flatten(2, 3), tubes.offsets.flatten(2, 3), weight
            )
        return gather_add_max(values, index.flatten(0, 3), offsets, weight)
