"""Clips of point cloud videos: a subset of the frames, with a random sample of their points."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from motionfold.data.camera import Camera
from motionfold.data.store import VideoStore
from motionfold.data.transforms.motion_focus import select_dynamic_points
from motionfold.errors import InputError

Normalization = Literal["unit_ball", "fixed", "height", "image"]
MAX_CLIP_POINTS = 2**24  # About seven times 150 frames of 16,384 points.
MAX_VIEWS = 1000
_IMAGE_ROW_SCALE = 120
_IMAGE_COLUMN_SCALE = 160


@dataclass(frozen=True)
class PointClipFormat:
    """The `ClipFormat` of point cloud videos.

    A video that is shorter than a clip repeats its last frame. A frame with too few points repeats
    its points. `PointDataModule` documents all fields except the last.

    Attributes:
        include_final_clip: if True, add a clip that ends at the last frame when `clip_step` would
            leave the last frames uncovered.
    """

    frames: int
    frame_stride: int
    points: int
    clip_step: int
    whole_video: bool = False
    normalization: Normalization = "unit_ball"
    unit: float = 1.0
    point_dropout: float = 0.0
    crop: float = 0.0
    time_warp: float = 0.0
    views: int | None = None
    motion_focus: float = 0.0
    include_final_clip: bool = False

    def __post_init__(self) -> None:
        for name in ("frames", "frame_stride", "points", "clip_step", "unit"):
            if not (value := getattr(self, name)) > 0:
                raise InputError(f"`data.{name}` must be positive, got {value}.")
        upper_bounds = {"point_dropout": 1, "crop": 0.5, "time_warp": 1, "motion_focus": 1}
        for name, upper_bound in upper_bounds.items():
            if not 0 <= (value := getattr(self, name)) < upper_bound:
                raise InputError(f"`data.{name}` must be in [0, {upper_bound}), got {value}.")
        if self.views is not None and not 1 <= self.views <= MAX_VIEWS:
            raise InputError(f"`data.views` must be from 1 to {MAX_VIEWS}, got {self.views}.")
        if not self.whole_video and (self.crop or self.views):
            raise InputError(
                f"`data.crop` ({self.crop}) and `data.views` ({self.views}) apply only to "
                "whole-video clips. Set `data.whole_video` to true."
            )
        if self.frames * self.sampled_point_count > MAX_CLIP_POINTS:
            raise InputError(
                f"A clip of {self.frames} x {self.sampled_point_count} points exceeds the limit of "
                f"{MAX_CLIP_POINTS:,}. Lower `data.frames` or `data.points`."
            )

    def to_dict(self) -> dict[str, Any]:
        """Return the record that an export stores."""
        record = asdict(self)
        record["reaches_the_end"] = record.pop("include_final_clip")
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create a format from a `record` that `to_dict` returned."""
        fields = dict(record)
        include_final_clip = fields.pop("reaches_the_end", False)
        return cls(**fields, include_final_clip=include_final_clip)

    @property
    def span(self) -> int:
        """The minimum length of a video that fills a clip without repeating frames."""
        return self.frames if self.whole_video else self.frame_stride * (self.frames - 1) + 1

    @property
    def shape(self) -> tuple[int, int]:
        """The frame count T and the point count N of a preprocessed clip."""
        return self.frames, self.points

    @property
    def sampled_point_count(self) -> int:
        """The number of points read per frame, before `motion_focus` drops the static ones."""
        return round(self.points / (1 - self.motion_focus))

    def get_start_indices(self, length: int, training: bool) -> Sequence[int]:
        """Return the first frame index of each clip of a video of `length` frames.

        With `whole_video`, return view indices instead. There is one view if `training` is True.
        """
        if self.whole_video:
            return range(1 if training else self.views or 1)
        last_start = max(length - self.span, 0)
        start_indices = range(0, last_start + 1, self.clip_step)
        if self.include_final_clip and start_indices[-1] < last_start:
            return [*start_indices, last_start]
        return start_indices

    def select_frame_indices(
        self, length: int, start_index: int, rng: np.random.Generator | None
    ) -> ndarray:
        """Return the frame indices (T,) of the clip at `start_index` in a video of `length` frames.

        `rng` samples the time warp and the crop of a training clip, and is None in evaluation.
        """
        steps = np.arange(self.frames, dtype=float)
        if rng and self.time_warp:
            steps += rng.uniform(-1, 1) * self.time_warp * steps * (1 - steps / self.frames)
        if not self.whole_video:
            return (start_index + steps * self.frame_stride).astype(int).clip(max=length - 1)
        if rng and self.crop:
            start_crop, end_crop, phase = rng.uniform(0, [self.crop, self.crop, 1])
        else:
            start_crop = 0
            end_crop = 0
            phase = start_index / (self.views or 1)
        steps = (steps + phase) * (1 - start_crop - end_crop) + start_crop * self.frames
        return (steps * length / self.frames).astype(int).clip(max=length - 1)

    def read_clip(
        self,
        store: VideoStore,
        video_index: int,
        start_index: int,
        rng: np.random.Generator | None,
        out: ndarray,
    ) -> None:
        """Read the clip at `start_index` of video `video_index` of `store` into `out` (3, T, N).

        Stored frames are shuffled, so a contiguous slice at a random offset is a random sample.
        The offsets come from `rng`, or from `start_index` if `rng` is None.
        """
        # Imported here, so that commands that read no clip do not load Numba.
        from motionfold.data.clips.kernels import fill_frame

        offset_rng = rng or np.random.default_rng(start_index)
        relative_offsets = offset_rng.random(self.frames).tolist()
        length = int(store.lengths[video_index])
        frame_indices = self.select_frame_indices(length, start_index, rng).tolist()
        for output_index, frame_index in enumerate(frame_indices):
            points = store.get_frame_points(video_index, frame_index)
            fill_frame(out, output_index, points, int(relative_offsets[output_index] * len(points)))
        if rng and self.point_dropout:
            probability = rng.uniform(0, self.point_dropout)
            dropped_frames, dropped_points = np.nonzero(rng.random(out.shape[1:]) < probability)
            out[:, dropped_frames, dropped_points] = out[:, dropped_frames, dropped_points - 1]

    def normalize_clips(self, coordinates: Tensor, camera: Camera | None) -> Tensor:
        """Normalize `coordinates` (B, 3, T, N), which may be overwritten, and apply `motion_focus`.

        Pixels are first back-projected with `camera`, except by the "image" normalization.
        """
        if self.normalization == "image":
            coordinates = _normalize_pixels(coordinates)
        else:
            if camera:
                camera.back_project_(coordinates.transpose(0, 1))
            if self.normalization == "fixed":
                coordinates.div_(self.unit)
            elif self.normalization == "height":
                _scale_to_unit_height_(coordinates)
            else:
                _scale_to_unit_ball_(coordinates)
        if self.motion_focus:
            return select_dynamic_points(coordinates, self.points)
        return coordinates


def _normalize_pixels(pixels: Tensor) -> Tensor:
    """Return centered and scaled rows and columns, and standardized depths, as in PointLSTM."""
    columns, rows, depths = _subtract_mean_(pixels).unbind(dim=1)
    depth_std = _compute_clip_mean(depths.square()[:, None]).sqrt()[:, 0]
    axes = [
        rows / _IMAGE_ROW_SCALE,
        columns / _IMAGE_COLUMN_SCALE,
        depths / _replace_zeros(depth_std),
    ]
    return torch.stack(axes, dim=1)


def _scale_to_unit_height_(coordinates: Tensor) -> None:
    minima = coordinates.amin(dim=(2, 3), keepdim=True)
    maxima = coordinates.amax(dim=(2, 3), keepdim=True)
    coordinates.sub_((minima + maxima) / 2).div_(_replace_zeros(maxima - minima)[:, 1:2])


def _scale_to_unit_ball_(coordinates: Tensor) -> None:
    x, y, z = _subtract_mean_(coordinates).unbind(dim=1)
    radii = (x * x).addcmul_(y, y).addcmul_(z, z).amax(dim=(1, 2)).sqrt()
    coordinates.div_(_replace_zeros(radii).view(-1, 1, 1, 1))


def _compute_clip_mean(coordinates: Tensor) -> Tensor:
    # Reducing each frame first makes the rounding independent of the batch size.
    return coordinates.mean(dim=3, keepdim=True).mean(dim=2, keepdim=True)


def _subtract_mean_(coordinates: Tensor) -> Tensor:
    return coordinates.sub_(_compute_clip_mean(coordinates))


def _replace_zeros(divisors: Tensor) -> Tensor:
    return torch.where(divisors > 0, divisors, 1)
