"""Reconstruction of a clip from its features (section 4.7.2 of the MotionPDE paper)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from motionfold.ops import knn
from motionfold.ops.grouping import gather_neighbors

_HIDDEN_CHANNELS = (256, 128)


class ReconstructionDecoder(nn.Module):
    """Three transposed convolutions along the token sequence, reshaped to a clip.

    The paper gives no layer sizes. Each kernel size equals its stride, so every output point
    depends on exactly one token.

    Args:
        feature_shape: (T′, N′, C) of the backbone's features.
        clip_shape: (T, N) of the clips to reconstruct.
    """

    def __init__(self, feature_shape: tuple[int, ...], clip_shape: tuple[int, int]) -> None:
        super().__init__()
        frame_count, tokens_per_frame, channels = feature_shape
        self.clip_shape = clip_shape
        upsampling_factor = math.prod(clip_shape) / (frame_count * tokens_per_frame)
        base_stride = max(1, math.floor(upsampling_factor ** (1 / 3)))
        strides = (base_stride, base_stride, math.ceil(upsampling_factor / base_stride**2))
        self.norm = nn.LayerNorm(channels)
        self.layers = nn.Sequential()
        channel_pairs = pairwise((channels, *_HIDDEN_CHANNELS, 3))
        for (in_channels, out_channels), stride in zip(channel_pairs, strides, strict=True):
            self.layers.append(
                nn.ConvTranspose1d(in_channels, out_channels, kernel_size=stride, stride=stride)
            )
            self.layers.append(nn.ReLU())
        del self.layers[-1]  # Coordinates can be negative.

    def forward(self, features: Tensor) -> Tensor:
        """Decode `features` (B, T′, N′, C) into clips (B, T, N, 3)."""
        points = self.layers(self.norm(features).flatten(1, 2).mT).mT
        point_count = math.prod(self.clip_shape)
        indices = torch.arange(point_count, device=points.device) * points.shape[1] // point_count
        return points.index_select(1, indices).unflatten(1, self.clip_shape)


def compute_chamfer_distance(first: Tensor, second: Tensor) -> Tensor:
    """Return the Chamfer distance (...) between the clouds `first` (..., N, 3) and `second`.

    It is the sum, over both directions, of the mean squared distance to the nearest point. The
    search stores one neighbor per point, not the full distance matrix.
    """
    return _compute_directed_distance(first, second) + _compute_directed_distance(second, first)


def _compute_directed_distance(queries: Tensor, points: Tensor) -> Tensor:
    nearest_points = gather_neighbors(points, knn(points.detach(), queries.detach(), 1))
    return (queries - nearest_points[..., 0, :]).square().sum(dim=-1).mean(dim=-1)
