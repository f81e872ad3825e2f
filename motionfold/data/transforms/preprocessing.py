"""Convert custom videos to meters and to one frame rate, and remove their background."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray

from motionfold.data.frames import LazyFrames
from motionfold.data.transforms.voxels import compute_voxel_keys, find_static_voxels
from motionfold.errors import InputError

MAX_UPSAMPLING_FACTOR = 100


@dataclass(frozen=True)
class PreprocessingConfig:
    """The preprocessing of raw frames, applied in this order before they are stored.

    Args:
        unit: meters per unit of the files. Defaults to 0.001 for depth images, otherwise 1.
        depth_range: keep only the points whose z is in this range, in meters.
        crop_box: keep only the points within (minimum x, y, z, maximum x, y, z), in meters.
        background: drop the points that stay within about this many meters in most frames of a
            video; 0.03 suits a Kinect. Static body parts are dropped too.
        fps: frame rate of the files. The fps column of a manifest overrides it.
        resample_fps: resample to this frame rate, by selecting the nearest frames.
    """

    unit: float | None = None
    depth_range: tuple[float, float] | None = None
    crop_box: tuple[float, float, float, float, float, float] | None = None
    background: float | None = None
    fps: float | None = None
    resample_fps: float | None = None

    def __post_init__(self) -> None:
        for name in ("unit", "background", "fps", "resample_fps"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"`data.cleanup.{name}` must be positive, got {value}.")
        for name in ("depth_range", "crop_box"):
            if bounds := getattr(self, name):
                minima, maxima = np.split(np.array(bounds), 2)
                if not (minima < maxima).all():
                    raise InputError(
                        f"`data.cleanup.{name}` must list its minimum values before its maximum "
                        f"values, got {list(bounds)}."
                    )

    def to_dict(self) -> dict[str, Any]:
        """Return the stored record. Its keys and their order are hashed into store names."""
        return {
            "unit": self.unit,
            "depth_range": self.depth_range,
            "crop_box": self.crop_box,
            "background": self.background,
            "fps": self.fps,
            "resample_fps": self.resample_fps,
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create a config from a `record` that `to_dict` returned. JSON lists become tuples."""
        fields = dict(record)
        for name in ("depth_range", "crop_box"):
            if fields.get(name) is not None:
                fields[name] = tuple(fields[name])
        return cls(**fields)

    @property
    def drops_points(self) -> bool:
        """Whether any option removes points from a frame."""
        return bool(self.depth_range or self.crop_box or self.background)

    def select_frame_indices(self, length: int) -> Sequence[int]:
        """Return the source index of each resampled frame, for a video of `length` frames."""
        if not self.resample_fps:
            return range(length)
        if not self.fps or self.resample_fps > MAX_UPSAMPLING_FACTOR * self.fps:
            raise InputError(
                f"Resampling to {self.resample_fps:g} fps requires a source frame rate of at least "
                f"{self.resample_fps / MAX_UPSAMPLING_FACTOR:g} fps, got {self.fps}. Set "
                "`data.cleanup.fps`, add an fps column to the manifest, or pass `fps` to classify."
            )
        step = self.fps / self.resample_fps
        return np.arange(0, length - 0.5, step).round().astype(int).tolist()

    def preprocess_frames(
        self, frames: Sequence[ndarray], default_unit: float = 1
    ) -> Sequence[ndarray]:
        """Return a lazy sequence of the preprocessed `frames`, in meters.

        Args:
            frames: coordinates (n, 3) of each frame, in the units of the files.
            default_unit: meters per unit of the files, if `unit` is None.
        """
        source_indices = self.select_frame_indices(len(frames))

        def crop_frame(frame_index: int) -> ndarray:
            points = frames[source_indices[frame_index]] * np.float32(self.unit or default_unit)
            if self.depth_range:
                min_depth, max_depth = self.depth_range
                points = points[(points[:, 2] >= min_depth) & (points[:, 2] <= max_depth)]
            if box := self.crop_box:
                points = points[((points >= box[:3]) & (points <= box[3:])).all(axis=1)]
            return points

        cropped_frames = LazyFrames(len(source_indices), crop_frame)
        voxel_size = self.background
        if not voxel_size or not source_indices:
            return cropped_frames
        static_keys = find_static_voxels(cropped_frames, voxel_size)

        def remove_background(frame_index: int) -> ndarray:
            points = cropped_frames[frame_index]
            return points[~np.isin(compute_voxel_keys(points, voxel_size), static_keys)]

        return LazyFrames(len(source_indices), remove_background)
