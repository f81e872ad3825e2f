"""The base class of the DataModules for point cloud videos."""

from typing import Any, override

from numpy import ndarray

from datamodules.base import VideoDataModule
from motionfold.data.clips import Normalization, PointClipFormat
from motionfold.datasets.reader import ReaderConfig
from motionfold.errors import InputError


class PointDataModule(VideoDataModule):
    """Load overlapping clips from point cloud videos.

    Args:
        frames: number of frames per clip.
        frame_stride: number of video frames per clip frame.
        points: number of points per frame.
        clip_step: number of video frames between the starts of clips. By default frame_stride.
        whole_video: use one clip per video, with evenly spaced frames.
        normalization: the backbone's radius is in the resulting units. "unit_ball" centers a clip
            on its mean and scales it to radius 1. "fixed" only divides by `unit`. "height" centers
            it on its bounding box and scales it to height 1. "image" is PointLSTM's: centered pixel
            rows / 120, centered columns / 160, and standardized depth.
        unit: divisor of the "fixed" normalization, in the dataset's depth units.
        point_dropout: maximum fraction of a training clip's points that are replaced by a copy of
            the preceding point.
        crop: maximum fraction that training removes from each end of a video. Requires whole_video.
        time_warp: maximum relative change of speed at the start of a training clip. The change at
            its end has the opposite sign.
        views: number of clips of each video that vote in evaluation. Requires whole_video.
        motion_focus: sample extra points, then drop this fraction of them, the most static first.
    """

    clip_format: PointClipFormat
    empty_frame_repair = "replaced by the previous frame (or the next, at the start of a video)"
    y_points_down = True

    def __init__(
        self,
        frames: int = 24,
        frame_stride: int = 1,
        points: int = 2048,
        clip_step: int | None = None,
        whole_video: bool = False,
        normalization: Normalization = "unit_ball",
        unit: float = 1.0,
        point_dropout: float = 0.0,
        crop: float = 0.0,
        time_warp: float = 0.0,
        views: int | None = None,
        motion_focus: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.frames = frames
        self.clip_format = PointClipFormat(
            frames=frames,
            frame_stride=frame_stride,
            points=points,
            clip_step=frame_stride if clip_step is None else clip_step,
            whole_video=whole_video,
            normalization=normalization,
            unit=unit,
            point_dropout=point_dropout,
            crop=crop,
            time_warp=time_warp,
            views=views,
            motion_focus=motion_focus,
        )

    @property
    @override
    def reader_config(self) -> ReaderConfig:
        return ReaderConfig(self.name, camera=self.store.camera, max_points=self.dataset.max_points)

    @override
    def prepare_data(self) -> None:
        super().prepare_data()
        if self.clip_format.normalization == "image" and self.store.camera is None:
            raise InputError(
                "`data.normalization` image requires depth images, but this dataset contains "
                "coordinates. Use unit_ball, fixed or height."
            )

    @override
    def to_display_coordinates(self, clips: ndarray) -> ndarray:
        # The "image" normalization orders the axes as (row, column, depth).
        axes = [1, 0, 2] if self.clip_format.normalization == "image" else [0, 1, 2]
        return clips[..., axes] * [1, -1 if self.y_points_down else 1, 1]

    def _check_stored_points(self, stored_points: int) -> None:
        sampled_count = self.clip_format.sampled_point_count
        if stored_points < sampled_count:
            raise InputError(
                f"`data.stored_points` must be at least {sampled_count}, the number of points "
                f"sampled per frame, got {stored_points}. Increase it, or decrease `data.points`."
            )
