"""PointLSTM that concatenates every pair of a center and a neighbor before projecting it.

A `points` tensor in this module is [P; f] in the channels-first layout (B, 4 + C, T, N).
"""

from typing import override

import torch
from torch import Tensor

from motionfold.backbones import Encoding, PointLSTM
from motionfold.backbones.pointlstm import (
    append_normalized_times,
    compute_neighbor_directions,
    downsample_points,
)
from motionfold.layers.point_motion import MotionBlock, PointLSTMLayer
from motionfold.literal.channels_first import apply_pointwise_conv, apply_shared_mlp, group_features


class LiteralPointLSTM(PointLSTM):
    """`PointLSTM` computed as in the original implementation."""

    @override
    def forward(self, clips: Tensor) -> Encoding:
        frame_count = clips.shape[1]
        shape_k, early_k, lstm_k, late_k = self.neighbor_counts
        directions = compute_neighbor_directions(clips, shape_k).flatten(1, 2).permute(0, 3, 1, 2)
        features = apply_shared_mlp(self.shape_mlp, directions.contiguous()).max(dim=-1).values
        positions = append_normalized_times(clips).permute(0, 3, 1, 2)
        points = torch.cat([positions, features.unflatten(2, (frame_count, -1))], dim=1)
        points = _apply_motion_block(self.early_motion, points, early_k)
        points = _apply_lstm(self.lstm, points)
        centers, _ = _downsample_and_group(points, lstm_k)
        points = centers[..., 0].unflatten(2, (frame_count, -1))
        points = _apply_motion_block(self.late_motion, points, late_k)
        features = apply_shared_mlp([self.final], points[:, 4:])
        return Encoding(features.permute(0, 2, 3, 1), points[:, :3].permute(0, 2, 3, 1))


def _downsample_and_group(points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return half of `points` as centers, and their `k` neighbors, each (B, 4 + C, T·N/2, k)."""
    selected_indices, neighbor_indices = downsample_points(points[:, :4].permute(0, 2, 3, 1), k)
    flat_points = points.flatten(2)
    points_per_clip = flat_points.shape[2]
    centers = group_features(flat_points, selected_indices.flatten(1)[..., None] % points_per_clip)
    neighbors = group_features(flat_points, neighbor_indices.flatten(1, 2) % points_per_clip)
    return centers.expand(-1, -1, -1, k), neighbors


def _apply_motion_block(block: MotionBlock, points: Tensor, k: int) -> Tensor:
    centers, neighbors = _downsample_and_group(points, k)
    position_terms = apply_shared_mlp([block.place_unit], centers[:, :4] - neighbors[:, :4])
    pairs = torch.cat([centers[:, 4:], neighbors[:, 4:]], dim=1)
    features = (position_terms * apply_shared_mlp([block.feature_unit], pairs)).max(dim=-1).values
    return torch.cat([centers[:, :4, :, 0], features], dim=1).unflatten(2, (points.shape[2], -1))


def _apply_lstm(layer: PointLSTMLayer, points: Tensor) -> Tensor:
    positions = points[:, :4].permute(0, 2, 3, 1)
    previous_positions, neighbor_indices = layer.find_predecessors(positions)
    hidden = points.new_zeros(len(points), layer.channels, points.shape[3])
    cell = hidden
    outputs = []
    for frame_index, indices in enumerate(neighbor_indices.unbind(dim=1)):
        centers = points[:, :, frame_index, :, None].expand(-1, -1, -1, layer.num_neighbors)
        offsets = group_features(previous_positions[:, frame_index].mT, indices) - centers[:, :4]
        inputs = torch.cat([centers, offsets, group_features(hidden, indices)], dim=1)
        gates = apply_pointwise_conv(layer.gates, inputs)
        input_gate, forget_gate, output_gate, candidate = gates.chunk(4, dim=1)
        pair_cells = (
            forget_gate.sigmoid() * group_features(cell, indices)
            + input_gate.sigmoid() * candidate.tanh()
        )
        hidden = (output_gate.sigmoid() * pair_cells.tanh()).max(dim=-1).values
        cell = pair_cells.max(dim=-1).values
        outputs.append(hidden)
    return torch.cat([points[:, :4], torch.stack(outputs, dim=2)], dim=1)
