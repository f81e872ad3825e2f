"""The point 4D convolution, which embeds point tubes as tokens (Fan et al., CVPR 2021)."""

import torch
from torch import Tensor, nn

from motionfold.layers.tubes import PointTubeConfig, group_point_tubes
from motionfold.ops import gather_add_max


class P4DConv(nn.Module):
    """The maximum of W [Δ; δ] over the temporal offsets δ and the neighbors of a point tube.

    Args:
        channels: output width C.
        tube_config: geometry of the point tubes.
    """

    def __init__(self, channels: int, tube_config: PointTubeConfig) -> None:
        super().__init__()
        self.tube_config = tube_config
        self.offset_map = nn.Linear(4, channels, bias=False)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Map `points` (B, T, N, 3) to features (B, T′, M, C) and anchors (B, T′, M, 3)."""
        tubes = group_point_tubes(points, self.tube_config)
        weight = self.offset_map.weight
        kernel_size = self.tube_config.temporal_kernel
        # The term of δ is a lookup table with K rows, indexed by each neighbor's kernel index.
        kernel_indices = torch.arange(kernel_size, dtype=torch.int32, device=points.device)
        time_terms = (kernel_indices - kernel_size // 2)[:, None] * weight[:, 3]
        index = kernel_indices[:, None].expand_as(tubes.neighbor_indices).flatten(3).flatten(0, 2)
        offsets = tubes.offsets.view(*index.shape, 3)
        features = gather_add_max(time_terms, index, offsets, weight[:, :3])
        return features.view(*tubes.neighbor_indices.shape[:3], -1).transpose(1, 2), tubes.anchors
