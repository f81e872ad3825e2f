"""DataModules for a user's videos.

`root` is a CSV manifest, a directory that contains manifest.csv, or a directory with one
subdirectory per class.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, override

from datamodules.points import PointDataModule
from datamodules.skeletons import SkeletonDataModule
from motionfold.data.camera import Camera
from motionfold.data.sources import Subject
from motionfold.data.transforms.preprocessing import PreprocessingConfig
from motionfold.datasets.custom.dataset import CustomPointDataset, CustomSkeletonDataset
from motionfold.datasets.custom.splits import CustomProtocol
from motionfold.datasets.formats import MAX_BODY_SIZE_METERS
from motionfold.datasets.reader import ReaderConfig
from motionfold.errors import InputError


class CustomPoints(PointDataModule):
    """Load directories of PLY, PCD, NPY or 16-bit PNG frames, or one array per video.

    Args:
        camera: fx, fy, cx and cy of the depth images, in pixels.
        stored_points: maximum number of points stored per frame.
        labels_frames: use a label per frame, for segmentation. The manifest's frame_labels column
            then names a text file with one class per line.
        y_points_down: whether y points down, as in camera coordinates. It affects only plots.
        cleanup: conversion of units and frame rate, and background removal.
        protocol: whether subjects or single videos are sampled for the test split, if there is no
            split column. By default subjects, where they are known.
        test_share: fraction of the subjects or videos that is sampled for the test split.
        test_subjects: subjects to test on, instead of a sample.
        repeats: number of independent random splits, of which `fold` selects one.
        subject_pattern: regular expression whose first group matches the subject in a path.
    """

    dataset: CustomPointDataset

    def __init__(
        self,
        camera: tuple[float, float, float, float] | None = None,
        stored_points: int = 8192,
        labels_frames: bool = False,
        y_points_down: bool = True,
        cleanup: PreprocessingConfig = PreprocessingConfig(),  # noqa: B008 (it is frozen)
        protocol: Literal["subject", "sample"] | None = None,
        test_share: float = 0.3,
        test_subjects: list[Subject] | None = None,
        repeats: int = 1,
        subject_pattern: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.dataset = CustomPointDataset(
            CustomProtocol(protocol, test_share, test_subjects or (), repeats),
            cleanup,
            subject_pattern,
            camera=Camera(*camera) if camera else None,
            max_points=stored_points,
            has_frame_labels=labels_frames,
        )
        super().__init__(**kwargs)
        self._check_stored_points(stored_points)
        self.y_points_down = y_points_down
        if labels_frames:
            self._check_clips_cover_all_frames()
            self.clip_format = replace(self.clip_format, include_final_clip=True)

    @property
    @override
    def reader_config(self) -> ReaderConfig:
        return self.dataset.reader_config

    def _check_clips_cover_all_frames(self) -> None:
        clip_format = self.clip_format
        if (
            clip_format.whole_video
            or clip_format.time_warp
            or clip_format.frame_stride > 1
            or clip_format.clip_step > clip_format.frames
        ):
            raise InputError(
                "`data.labels_frames` requires clips of consecutive frames without gaps: "
                "`data.whole_video` false, `data.time_warp` 0, `data.frame_stride` 1, and "
                "`data.clip_step` at most `data.frames`. To reduce the frame rate, set "
                "`data.cleanup.resample_fps`."
            )


class CustomSkeletons(SkeletonDataModule):
    """Load an array (frames, joints, 3) per video, or a CSV file with one line per frame.

    Args:
        bodies: number of consecutive bodies in each frame. An absent body is zeros.
        left_right: zero-based index pairs of the joints of one body that `mirror` swaps.
        cleanup: conversion of units and frame rate.
        protocol: whether subjects or single videos are sampled for the test split, if there is no
            split column. By default subjects, where they are known.
        test_share: fraction of the subjects or videos that is sampled for the test split.
        test_subjects: subjects to test on, instead of a sample.
        repeats: number of independent random splits, of which `fold` selects one.
        subject_pattern: regular expression whose first group matches the subject in a path.
    """

    dataset: CustomSkeletonDataset

    def __init__(
        self,
        bodies: int = 1,
        left_right: list[tuple[int, int]] | None = None,
        cleanup: PreprocessingConfig = PreprocessingConfig(),  # noqa: B008 (it is frozen)
        protocol: Literal["subject", "sample"] | None = None,
        test_share: float = 0.3,
        test_subjects: list[Subject] | None = None,
        repeats: int = 1,
        subject_pattern: str | None = None,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("mirror") and not left_right:
            raise InputError("`data.mirror` requires `data.left_right`. List the joint pairs.")
        self.dataset = CustomSkeletonDataset(
            CustomProtocol(protocol, test_share, test_subjects or (), repeats),
            cleanup,
            subject_pattern,
            body_count=bodies,
            left_right_pairs=tuple(left_right or ()),
        )
        super().__init__(**kwargs)

    @cached_property
    @override
    def reader_config(self) -> ReaderConfig:
        return self.dataset.load_reader_config(self.root, self.cache_directory)

    @cached_property
    @override
    def joints(self) -> int:
        assert self.reader_config.joint_count is not None
        return self.dataset.count_body_joints(self.reader_config.joint_count)

    @override
    def prepare_data(self) -> None:
        super().prepare_data()
        if (size := self.compute_typical_size()) > MAX_BODY_SIZE_METERS:
            raise InputError(
                f"A typical skeleton spans {size:,.0f} m, so the files are not in meters. For "
                "millimeters, set `data.cleanup.unit` to 0.001."
            )
