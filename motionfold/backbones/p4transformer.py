"""P4Transformer (Fan et al., CVPR 2021)."""

from typing import Any, Literal

from torch import Tensor

from motionfold.backbones.base import Encoding
from motionfold.backbones.tube_transformer import TubeTransformer
from motionfold.layers.positional_encoding import LinearPositionalEmbedding


class P4Transformer(TubeTransformer):
    """A P4DConv, a positional embedding and standard transformer blocks.

    Additional keyword arguments are passed to `TubeTransformer`.

    Args:
        variant: "paper", used by MotionPDE and HOI4D, first reduces each frame to one token, so
            N′ = 1. "original" attends over all tokens, in farthest-point order.
    """

    def __init__(self, variant: Literal["paper", "original"] = "paper", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.variant = variant
        self.position = LinearPositionalEmbedding(self.channels)
        self.blocks = self.build_transformer(
            use_displacements=False, use_attention_dropout=variant == "paper"
        )

    def forward(self, clips: Tensor) -> Encoding:
        """Encode `clips` (B, T, N, 3) as features (B, T′, N′, C) and their coordinates."""
        features, anchors = self.embedding(clips)
        features = features + self.position(anchors)
        if self.variant == "paper":
            features = features.max(dim=2, keepdim=True).values.relu()
            anchors = anchors.mean(dim=2, keepdim=True)
        tokens = self.blocks(features.flatten(1, 2), anchors.flatten(1, 2))
        return Encoding(tokens.view(features.shape), anchors)
