"""PSTNet that gathers every neighbor before projecting it."""

from typing import override

import torch
from torch import Tensor
from torch.nn import functional

from motionfold.backbones import Encoding, PSTNet
from motionfold.layers.pst_conv import PSTConv
from motionfold.literal.channels_first import apply_batch_norm, apply_pointwise_conv, group_features
from motionfold.literal.tubes import iterate_tubes, pad_frames


class LiteralPSTNet(PSTNet):
    """`PSTNet` computed as in the original implementation."""

    @override
    def forward(self, clips: Tensor) -> Encoding:
        first_layer, *later_layers = (layer for layer in self.layers if isinstance(layer, PSTConv))
        points, features = _apply_pst_conv(first_layer, clips, None)
        for layer in later_layers:
            points, features = _apply_pst_conv(layer, points, features.relu())
        return Encoding(features.mT, points)


def _apply_pst_conv(
    layer: PSTConv, points: Tensor, features: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Map `points` (B, T, N, 3) and `features` (B, T, C, N) to those of `layer`'s anchors."""
    feature_frames = [] if features is None else pad_frames(features, layer.tube_config)
    is_multiply_sum = layer.aggregation == "multiply_sum"
    anchor_frames = []
    output_frames = []
    for anchors, balls in iterate_tubes(points, layer.tube_config):
        pooled = []
        for ball in balls:
            terms = apply_pointwise_conv(layer.offset_map, ball.offsets)
            if layer.feature_map is not None:
                grouped = group_features(feature_frames[ball.frame_index], ball.neighbor_indices)
                projected = apply_pointwise_conv(layer.feature_map, grouped)
                terms = terms * projected if is_multiply_sum else terms + projected
            pooled.append(terms.sum(dim=-1) if is_multiply_sum else terms.max(dim=-1).values)
        spatial = apply_batch_norm(layer.norm, torch.cat(pooled, dim=1)).relu()
        output_frames.append(functional.conv1d(spatial, layer.temporal_map.weight[..., None]))
        anchor_frames.append(anchors)
    return torch.stack(anchor_frames, dim=1), torch.stack(output_frames, dim=1)
