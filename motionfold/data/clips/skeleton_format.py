"""Clips of skeleton videos: one frame from each of a fixed number of equal segments."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
from torch import Tensor

from motionfold.data.camera import Camera
from motionfold.data.store import VideoStore
from motionfold.errors import InputError

MAX_FRAMES = 10_000
MAX_VIEWS = 10_000


@dataclass(frozen=True)
class SkeletonClipFormat:
    """The `ClipFormat` of skeleton videos.

    Training samples a random frame of each segment, and evaluation uses evenly spaced frames. A
    video that is shorter than `frames` repeats frames. A joint at exactly (0, 0, 0) is missing.

    Attributes:
        frames: number of segments, which is the frame count of a clip.
        mirror_indices: for each joint, the index of the joint that replaces it in a mirrored clip.
        views: number of clips per video in evaluation. A single view uses the middle frames.
        mirror: if True, half of the training clips are mirrored, and evaluation also scores the
            mirror image of each view.
        crop: training first removes up to this fraction of the video from each end.
    """

    frames: int
    mirror_indices: tuple[int, ...]
    views: int = 1
    mirror: bool = False
    crop: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.crop < 0.5:
            raise InputError(f"`data.crop` must be in [0, 0.5), got {self.crop}.")
        for name, maximum in (("frames", MAX_FRAMES), ("views", MAX_VIEWS)):
            if not 1 <= (value := getattr(self, name)) <= maximum:
                raise InputError(f"`data.{name}` must be from 1 to {maximum}, got {value}.")

    def to_dict(self) -> dict[str, Any]:
        """Return the record that an export stores."""
        return {
            "frames": self.frames,
            "partners": self.mirror_indices,
            "views": self.views,
            "mirror": self.mirror,
            "crop": self.crop,
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create a format from a `record` that `to_dict` returned."""
        fields = dict(record)
        mirror_indices = tuple(fields.pop("partners"))
        return cls(**fields, mirror_indices=mirror_indices)

    @property
    def span(self) -> int:
        """The minimum length of a video that fills a clip without repeating frames."""
        return self.frames

    @property
    def shape(self) -> tuple[int, int]:
        """The frame count T and the joint count N of a clip."""
        return self.frames, len(self.mirror_indices)

    @property
    def sampled_point_count(self) -> int:
        """The number of joints per frame."""
        return len(self.mirror_indices)

    def get_start_indices(self, length: int, training: bool) -> range:
        """Return the view indices of a video, for any `length`: one if `training` is True.

        In evaluation, the indices from `views` on are the mirrored views.
        """
        if training:
            return range(1)
        return range(2 * self.views if self.mirror else self.views)

    def read_clip(
        self,
        store: VideoStore,
        video_index: int,
        start_index: int,
        rng: np.random.Generator | None,
        out: ndarray,
    ) -> None:
        """Read a clip of video `video_index` of `store` into `out` (3, T, N).

        The clip is sampled from `rng`, or is the view `start_index` if `rng` is None.
        """
        if rng:
            start_crop, end_crop = rng.uniform(0, self.crop, 2)
            segment_offsets = rng.random(self.frames)
            is_mirrored = self.mirror and rng.random() < 0.5
        else:
            start_crop = 0
            end_crop = 0
            segment_offsets = np.full(self.frames, (start_index % self.views + 0.5) / self.views)
            is_mirrored = start_index >= self.views
        poses = store.get_video_points(video_index).reshape(-1, len(self.mirror_indices), 3)
        steps = np.arange(self.frames) + segment_offsets
        steps = steps * (1 - start_crop - end_crop) + start_crop * self.frames
        frame_indices = (steps * len(poses) / self.frames).astype(int)
        poses = poses.take(frame_indices, axis=0, mode="clip")
        if is_mirrored:
            poses = poses[:, self.mirror_indices] * [-1, 1, 1]
        out[:] = poses.transpose(2, 0, 1)

    def normalize_clips(self, coordinates: Tensor, camera: Camera | None) -> Tensor:
        """Center each clip of `coordinates` (B, 3, T, N) in place on the mean of its joints.

        Missing joints are excluded from the mean and stay at the origin. `camera` is unused.
        """
        is_present = coordinates.ne(0).any(dim=1, keepdim=True)
        joint_counts = is_present.sum(dim=(2, 3), keepdim=True)
        centers = coordinates.sum(dim=(2, 3), keepdim=True) / joint_counts
        return coordinates.sub_(centers).mul_(is_present)
