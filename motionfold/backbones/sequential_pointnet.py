"""SequentialPointNet (Li et al., IEEE TII 2022)."""

from typing import NamedTuple, override

import torch
from torch import Tensor, nn

from motionfold.backbones.base import Backbone, Encoding
from motionfold.errors import InputError
from motionfold.layers.positional_encoding import compute_sinusoidal_encoding
from motionfold.layers.shared_mlp import LinearBatchNormReLU, PooledMLP
from motionfold.ops import farthest_point_sample, knn
from motionfold.ops.grouping import gather_neighbors

# The layer widths of the three MLPs, as multiples of `width`.
_WIDTH_FACTORS = ((1, 1, 2), (2, 2, 4), (4, 8, 16))


class _GroupingConfig(NamedTuple):
    center_count: int
    num_neighbors: int
    max_squared_distance: float


class ChannelGate(nn.Sequential):
    """Channel attention: x ⊙ sigmoid(φ(mean x) + φ(max x)), where φ is a two-layer MLP.

    Args:
        channels: width C of the input and the output.
    """

    checkpointed_method = "forward"

    def __init__(self, channels: int) -> None:
        hidden_channels = max(1, channels // 16)
        super().__init__(
            nn.Linear(channels, hidden_channels, bias=False),
            nn.ReLU(),
            nn.Linear(hidden_channels, channels, bias=False),
        )

    @override
    def forward(self, input: Tensor) -> Tensor:
        """Scale the channels of `input` (..., A, B, C), pooling over the dimensions A and B."""
        rows = input.flatten(-3, -2)
        pooled = torch.stack([rows.mean(dim=-2), rows.max(dim=-2).values])
        return input * super().forward(pooled).sum(dim=0).sigmoid()[..., None, None, :]


class SequentialPointNet(Backbone):
    """Encode each frame as one vector, then max-pool over the clip and over each half of it.

    The features are these three maxima, so T′ = 3 and N′ = 1. The summary for the head also has
    the global maxima of two earlier stages. The default `squared_limits` assume clips that are
    normalized by their height.

    Args:
        sampled_points: number of points that farthest point sampling first selects per frame. If
            None, frames are not sampled and must already be in farthest-point order.
        centres: number of centers in each of the two grouping stages.
        neighbours: number of neighbors per center in each stage.
        squared_limits: maximum squared distance in each stage. A more distant neighbor is replaced
            by its center.
        width: width of the first layer; the other widths are multiples of it.
    """

    def __init__(
        self,
        sampled_points: int | None = 512,
        centres: tuple[int, int] = (128, 32),
        neighbours: tuple[int, int] = (48, 16),
        squared_limits: tuple[float, float] = (0.06, 0.11),
        width: int = 64,
    ) -> None:
        super().__init__()
        self.min_point_count = max(centres[0], neighbours[0])
        if max(centres[1], neighbours[1]) > centres[0]:
            raise InputError(
                "The second entries of `model.backbone.centres` and `model.backbone.neighbours` "
                f"must be at most the first stage's {centres[0]} centers, got {centres[1]} and "
                f"{neighbours[1]}."
            )
        if sampled_points and sampled_points < self.min_point_count:
            raise InputError(
                f"`model.backbone.sampled_points` must be at least {self.min_point_count}, the "
                f"first stage's center or neighbor count, got {sampled_points}."
            )
        self.sampled_points = sampled_points
        self.grouping_configs = [
            _GroupingConfig(*fields)
            for fields in zip(centres, neighbours, squared_limits, strict=True)
        ]
        first_widths, second_widths, frame_widths = (
            [width * factor for factor in factors] for factors in _WIDTH_FACTORS
        )
        self.channels = frame_widths[-1]
        self.summary_channels = 4 * self.channels + second_widths[-1]
        self.first_mlp = PooledMLP(4, *first_widths)
        self.second_gate = ChannelGate(first_widths[-1] + 4)
        self.second_mlp = PooledMLP(first_widths[-1] + 4, *second_widths)
        self.frame_gate = ChannelGate(second_widths[-1] + 3)
        self.frame_mlp = PooledMLP(second_widths[-1] + 3, *frame_widths)
        self.final = LinearBatchNormReLU(self.channels, self.channels)

    @override
    def check_clip(self, frames: int, points: int) -> None:
        if frames < 2:
            raise InputError(
                f"`data.frames` must be at least 2 for SequentialPointNet, got {frames}."
            )
        if points < self.min_point_count:
            raise InputError(
                f"`data.points` must be at least {self.min_point_count} for SequentialPointNet, "
                f"got {points}."
            )

    def forward(self, clips: Tensor) -> Encoding:
        """Encode `clips` (B, T, N, 3) as features (B, 3, 1, C) and a summary for the head."""
        self.check_clip(*clips.shape[1:3])
        if self.sampled_points:
            sample_indices = farthest_point_sample(clips, min(self.sampled_points, clips.shape[2]))
            clips = clips.take_along_dim(sample_indices[..., None], dim=2)
        first_config, second_config = self.grouping_configs
        centers, grouped = _group_neighbors(clips, None, first_config)
        centers, grouped = _group_neighbors(centers, self.first_mlp(grouped), second_config)
        local_features = self.second_mlp(self.second_gate(grouped))
        frame_inputs = torch.cat([centers, local_features], dim=-1)
        frame_features = self.frame_mlp(self.frame_gate(frame_inputs))

        hidden_states = self.final(frame_features + compute_sinusoidal_encoding(frame_features))
        midpoint = hidden_states.shape[1] // 2
        windows = (hidden_states, hidden_states[:, :midpoint], hidden_states[:, midpoint:])
        maxima = torch.stack([window.max(dim=1).values for window in windows], dim=1)
        features = maxima[:, :, None]
        global_features = [
            maxima.mT.flatten(1),
            local_features.flatten(1, 2).max(dim=1).values,
            frame_features.max(dim=1).values,
        ]
        return Encoding(features, points=None, summary=torch.cat(global_features, dim=1))


def _group_neighbors(
    points: Tensor, features: Tensor | None, config: _GroupingConfig
) -> tuple[Tensor, Tensor]:
    """Group the neighbors of the first M = `config.center_count` of `points` (B, T, N, 3).

    Returns:
        The centers (B, T, M, 3), and [Δ; f; ‖Δ‖²] (B, T, M, k, C + 4) for their neighbors, where f
        is the neighbor's row of `features` (B, T, N, C), if given.
    """
    centers = points[:, :, : config.center_count]
    neighbor_indices = knn(points, centers, config.num_neighbors)
    offsets = gather_neighbors(points, neighbor_indices) - centers[..., None, :]
    squared_distances = offsets.square().sum(dim=-1, keepdim=True)
    in_radius_mask = squared_distances <= config.max_squared_distance
    center_indices = torch.arange(config.center_count, device=points.device)[:, None]
    neighbor_indices = torch.where(in_radius_mask[..., 0], neighbor_indices, center_indices)
    neighbor_features = [] if features is None else [gather_neighbors(features, neighbor_indices)]
    columns = [offsets * in_radius_mask, *neighbor_features, squared_distances * in_radius_mask]
    return centers, torch.cat(columns, dim=-1)
