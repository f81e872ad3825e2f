"""PST-Transformer (Fan et al., TPAMI 2023)."""

from typing import Any, Self

from torch import Tensor

from motionfold.backbones.base import Encoding
from motionfold.backbones.tube_transformer import TubeTransformer
from motionfold.layers.positional_encoding import FourierPositionalEncoding


class PSTTransformer(TubeTransformer):
    """A P4DConv, then displacement-aware transformer blocks over all tokens.

    The output points are in farthest-point order. Additional keyword arguments are passed to
    `TubeTransformer`, whose defaults give the large model.

    Args:
        place_encoding: add a Fourier encoding of its coordinates and time to each token. The
            original model has none, so it is invariant to the order of a clip's tubes.
    """

    def __init__(self, place_encoding: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.places = FourierPositionalEncoding(self.channels) if place_encoding else None
        self.blocks = self.build_transformer(use_displacements=True)

    @classmethod
    def small(cls) -> Self:
        """Build the 260,120-parameter model that the original implementation uses on MSR."""
        return cls(
            temporal_stride=2,
            temporal_padding=(1, 0),
            channels=80,
            heads=2,
            head_channels=40,
            mlp_channels=160,
        )

    def forward(self, clips: Tensor) -> Encoding:
        """Encode `clips` (B, T, N, 3) as features (B, T′, N′, C) and their coordinates."""
        features, anchors = self.embedding(clips)
        if self.places is not None:
            features = features + self.places(anchors)
        tokens = self.blocks(features.flatten(1, 2), anchors.flatten(1, 2))
        return Encoding(tokens.view(features.shape), anchors)
