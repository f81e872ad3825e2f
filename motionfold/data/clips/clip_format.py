"""The interface that defines how videos are divided into clips."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy import ndarray

from motionfold.data.camera import Camera

if TYPE_CHECKING:
    from torch import Tensor


class ClipFormat(Protocol):
    """How one type of video is divided into clips. Batches carry it, so it must be picklable."""

    @property
    def span(self) -> int:
        """The minimum length of a video that fills a clip without repeating frames."""

    @property
    def shape(self) -> tuple[int, int]:
        """The frame count T and the point count N of a preprocessed clip."""

    @property
    def sampled_point_count(self) -> int:
        """The number of points read per frame, of which `normalize_clips` keeps N."""

    def get_start_indices(self, length: int, training: bool) -> Sequence[int]:
        """Return a start index for each clip of a video of `length` frames.

        `training` selects the clips of training instead of those of evaluation.
        """

    def read_clip(
        self,
        store: Any,
        video_index: int,
        start_index: int,
        rng: np.random.Generator | None,
        out: ndarray,
    ) -> ndarray | None:
        """Read one clip into `out`.

        Args:
            store: store that contains the video.
            video_index: index of the video in `store`.
            start_index: one of the values that `get_start_indices` returns.
            rng: random generator of a training clip, or None in evaluation.
            out: output array (3, T, sampled_point_count).

        Returns:
            The fixed point (3,) of the augmentation's linear part, or None for the origin.
        """

    def normalize_clips(self, coordinates: "Tensor", camera: Camera | None) -> "Tensor":
        """Return the normalized coordinates (B, 3, T, N) of a batch of clips.

        Args:
            coordinates: stored points as floats (B, 3, T, sampled_point_count). They may be
                overwritten.
            camera: intrinsics, if the stored points are pixels.
        """
