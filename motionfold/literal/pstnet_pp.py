"""PSTNet++ that gathers, projects and normalizes every neighbor before max pooling."""

from typing import override

import torch
from torch import Tensor

from motionfold.backbones import Encoding, PSTNetPP
from motionfold.layers.pst_operation import PSTOperation
from motionfold.literal.channels_first import apply_batch_norm, apply_pointwise_conv, group_features
from motionfold.literal.tubes import iterate_tubes, pad_frames


class LiteralPSTNetPP(PSTNetPP):
    """`PSTNetPP` computed as in the original implementation."""

    @override
    def forward(self, clips: Tensor) -> Encoding:
        first_layer, *later_layers = (
            layer for layer in self.layers if isinstance(layer, PSTOperation)
        )
        points, features = _apply_pst_operation(first_layer, clips, None)
        for layer in later_layers:
            points, features = _apply_pst_operation(layer, points, features)
        return Encoding(features.mT, points)


def _apply_pst_operation(
    layer: PSTOperation, points: Tensor, features: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Map `points` (B, T, N, 3) and `features` (B, T, C, N) to those of `layer`'s anchors."""
    feature_frames = [] if features is None else pad_frames(features, layer.tube_config)
    anchor_frames = []
    output_frames = []
    for anchors, balls in iterate_tubes(points, layer.tube_config):
        terms = []
        for kernel_index, ball in enumerate(balls):
            inputs = ball.offsets
            if features is not None:
                grouped = group_features(feature_frames[ball.frame_index], ball.neighbor_indices)
                inputs = torch.cat([inputs, grouped], dim=1)
            spatial = apply_batch_norm(layer.norm, apply_pointwise_conv(layer.spatial_map, inputs))
            pooled = spatial.relu_().max(dim=-1, keepdim=True).values
            term = apply_pointwise_conv(layer.temporal_maps[kernel_index], pooled)
            if layer.temporal_norms:
                term = apply_batch_norm(layer.temporal_norms[kernel_index], term).relu()
            terms.append(term)
        output_frames.append(torch.cat(terms, dim=-1).sum(dim=-1))
        anchor_frames.append(anchors)
    return torch.stack(anchor_frames, dim=1), torch.stack(output_frames, dim=1)
