"""The base class of PST-Transformer, P4Transformer and PPTr."""

from typing import override

from motionfold.backbones.base import Backbone
from motionfold.errors import InputError
from motionfold.layers.attention import Attention, Transformer, TransformerBlock
from motionfold.layers.p4d_conv import P4DConv
from motionfold.layers.tubes import PointTubeConfig, check_clip_shape


class TubeTransformer(Backbone):
    """A P4DConv token embedding, and the hyperparameters of the transformers that follow it.

    The defaults are the sizes that the MotionPDE paper uses on MSR.

    Args:
        radius: ball radius of the point tubes.
        neighbours: number of neighbors in each ball.
        spatial_stride: number of input points per anchor.
        temporal_kernel: number of frames per tube.
        temporal_stride: number of input frames per output frame.
        temporal_padding: number of added copies of the first and of the last frame.
        channels: token width.
        depth: number of blocks per transformer.
        heads: number of attention heads.
        head_channels: width of each head.
        mlp_channels: hidden width of each block's MLP.
        dropout: dropout probability within the blocks.
    """

    def __init__(
        self,
        radius: float = 0.3,
        neighbours: int = 32,
        spatial_stride: int = 32,
        temporal_kernel: int = 3,
        temporal_stride: int = 1,
        temporal_padding: tuple[int, int] = (1, 1),
        channels: int = 1024,
        depth: int = 5,
        heads: int = 8,
        head_channels: int = 128,
        mlp_channels: int = 2048,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        for argument_name, value in (
            ("channels", channels),
            ("depth", depth),
            ("heads", heads),
            ("head_channels", head_channels),
            ("mlp_channels", mlp_channels),
        ):
            if value < 1:
                raise InputError(f"`model.backbone.{argument_name}` must be positive, got {value}.")
        tube_config = PointTubeConfig(
            radius=radius,
            num_neighbors=neighbours,
            spatial_stride=spatial_stride,
            temporal_kernel=temporal_kernel,
            temporal_stride=temporal_stride,
            padding=temporal_padding,
            padding_mode="replicate",
        )
        self.embedding = P4DConv(channels, tube_config)
        self.channels = channels
        self.depth = depth
        self.heads = heads
        self.head_channels = head_channels
        self.mlp_channels = mlp_channels
        self.dropout = dropout

    def build_transformer(
        self, use_displacements: bool, use_attention_dropout: bool = True
    ) -> Transformer:
        """Build a new sequence of `depth` transformer blocks.

        Args:
            use_displacements: use PST-Transformer's displacement-aware attention.
            use_attention_dropout: apply `dropout` to the attention output as well as in the MLP.
        """
        transformer = Transformer()
        for _ in range(self.depth):
            attention = Attention(
                channels=self.channels,
                heads=self.heads,
                head_channels=self.head_channels,
                use_displacements=use_displacements,
                dropout=self.dropout if use_attention_dropout else 0.0,
            )
            transformer.append(
                TransformerBlock(attention, self.channels, self.mlp_channels, self.dropout)
            )
        return transformer

    @override
    def check_clip(self, frames: int, points: int) -> None:
        check_clip_shape([self.embedding.tube_config], frames, points)
