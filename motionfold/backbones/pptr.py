"""PPTr, the point primitive transformer (Wen et al., ECCV 2022), as its code implements it."""

from typing import Any, Literal, override

from torch import Tensor

from motionfold.backbones.base import Encoding
from motionfold.backbones.tube_transformer import TubeTransformer
from motionfold.errors import InputError
from motionfold.layers.positional_encoding import LinearPositionalEmbedding

GROUP_COUNT = 8


class PPTr(TubeTransformer):
    """A P4DConv, transformer blocks within each frame, max pooling, and blocks over the clip.

    No upstream variant fits geometric primitives: the 8 groups of a frame are equal contiguous
    ranges of its anchors in farthest-point order. Additional keyword arguments are passed to
    `TubeTransformer`.

    Args:
        variant: "paper", used by MotionPDE, applies PST-Transformer blocks to each frame and then
            to the pooled groups (N′ = 8). The other variants apply standard blocks, first within
            each group: "original" has no positional embedding (N′ = 8), and "hoi4d" reduces each
            frame to one token (N′ = 1).
    """

    def __init__(
        self, variant: Literal["paper", "original", "hoi4d"] = "paper", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.variant = variant
        self.position = None if variant == "original" else LinearPositionalEmbedding(self.channels)
        self.local_blocks = self.build_transformer(use_displacements=variant == "paper")
        self.blocks = self.build_transformer(use_displacements=variant == "paper")

    @override
    def check_clip(self, frames: int, points: int) -> None:
        super().check_clip(frames, points)
        spatial_stride = self.embedding.tube_config.spatial_stride
        anchor_count = points // spatial_stride
        if anchor_count % GROUP_COUNT:
            raise InputError(
                f"PPTr cannot split {anchor_count} anchors into {GROUP_COUNT} equal groups. Set "
                f"`data.points` to a multiple of {GROUP_COUNT * spatial_stride}, got {points}."
            )

    def forward(self, clips: Tensor) -> Encoding:
        """Encode `clips` (B, T, N, 3) as features (B, T′, N′, C) and their coordinates.

        The coordinates of a feature are the per-axis maximum of its group's anchors.
        """
        self.check_clip(*clips.shape[1:3])
        features, anchors = self.embedding(clips)
        if self.position is not None:
            features = features + self.position(anchors)
        attention_shape = (1 if self.variant == "paper" else GROUP_COUNT, -1)
        features = self.local_blocks(
            features.relu().unflatten(2, attention_shape), anchors.unflatten(2, attention_shape)
        )
        pooling_shape = (1 if self.variant == "hoi4d" else GROUP_COUNT, -1)
        features = features.flatten(2, 3).unflatten(2, pooling_shape).max(dim=3).values.relu()
        anchors = anchors.unflatten(2, pooling_shape).amax(dim=3)
        tokens = self.blocks(features.flatten(1, 2), anchors.flatten(1, 2))
        return Encoding(tokens.view(features.shape), anchors)
