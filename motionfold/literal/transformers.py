"""The transformers with a full attention matrix and a displacement for every pair of tokens."""

from typing import Any, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionfold.backbones import P4Transformer, PPTr, PSTTransformer
from motionfold.backbones.tube_transformer import TubeTransformer
from motionfold.layers.attention import Attention
from motionfold.layers.p4d_conv import P4DConv
from motionfold.layers.replacement import replace_modules
from motionfold.literal.channels_first import apply_pointwise_conv
from motionfold.literal.tubes import iterate_tubes
from motionfold.ops.linear import Linear


class LiteralP4DConv(P4DConv):
    """`P4DConv` computed with a loop over frames and temporal offsets."""

    @override
    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        anchor_frames = []
        output_frames = []
        for anchors, balls in iterate_tubes(points, self.tube_config):
            pooled = []
            for time_offset, ball in enumerate(balls, start=-(len(balls) // 2)):
                offsets = functional.pad(ball.offsets, (0, 0, 0, 0, 0, 1), value=time_offset)
                pooled.append(apply_pointwise_conv(self.offset_map, offsets).max(dim=-1).values)
            output_frames.append(torch.stack(pooled).max(dim=0).values)
            anchor_frames.append(anchors)
        return torch.stack(output_frames, dim=1).mT, torch.stack(anchor_frames, dim=1)


class LiteralAttention(Attention):
    """`Attention` that materializes the attention matrix and the pairwise displacements."""

    @override
    def forward(self, tokens: Tensor, points: Tensor) -> Tensor:
        queries, keys, values = (
            tensor.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for tensor in self.to_qkv(self.norm(tokens)).chunk(3, dim=-1)
        )
        attention = (queries @ keys.mT * keys.shape[-1] ** -0.5).softmax(dim=-1)
        output = attention @ values
        if self.position_map is not None:
            displacements = points[:, None, :, :] - points[:, :, None, :]
            weighted_displacements = attention[..., None] * displacements[:, None]
            output = output + self.position_map(weighted_displacements.sum(dim=3))
        return self.to_out(output.transpose(1, 2).flatten(2))


class _LiteralTubeTransformer(TubeTransformer):
    """A mixin that replaces the optimized layers of a transformer with literal ones."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        replace_modules(
            self, {P4DConv: LiteralP4DConv, Attention: LiteralAttention, Linear: nn.Linear}
        )


class LiteralPSTTransformer(_LiteralTubeTransformer, PSTTransformer):
    """`PSTTransformer` computed as in the original implementation."""


class LiteralP4Transformer(_LiteralTubeTransformer, P4Transformer):
    """`P4Transformer` computed as in the original implementation."""


class LiteralPPTr(_LiteralTubeTransformer, PPTr):
    """`PPTr` computed as in the original implementation."""
