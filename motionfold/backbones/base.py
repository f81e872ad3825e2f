"""The interface of a backbone: its base class and its output."""

from typing import NamedTuple

from torch import Tensor

from motionfold.utils.init_args import ConfigurableModule


class Encoding(NamedTuple):
    """The output of a backbone for a batch of clips.

    Attributes:
        features: per-point features (B, T′, N′, C).
        points: coordinates (B, T′, N′, 3) of the features, or None if they have no position.
        summary: global features (B, summary_channels), if the backbone does its own pooling.
    """

    features: Tensor
    points: Tensor | None
    summary: Tensor | None = None

    @property
    def for_head(self) -> Tensor:
        """The input of the head: `summary` as (B, 1, 1, C) if it is set, else `features`."""
        return self.features if self.summary is None else self.summary[:, None, None]


class Backbone(ConfigurableModule):
    """A network that maps clips (B, T, N, 3) to an `Encoding` with `channels` channels."""

    channels: int
    summary_channels: int | None = None

    def check_clip(self, frames: int, points: int) -> None:
        """Raise `InputError` if clips of `frames` frames and `points` points are unsupported."""
