"""Reading and validation of the input files of an exported model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from motionfold.data.camera import Camera
from motionfold.data.clips import PointClipFormat
from motionfold.data.store.encoding import encode_frames
from motionfold.data.transforms.preprocessing import PreprocessingConfig
from motionfold.datasets.formats import MAX_BODY_SIZE_METERS, MIN_BODY_SIZE_METERS, DecodedVideo
from motionfold.datasets.reader import ReaderConfig
from motionfold.errors import InputError
from motionfold.inference.export_format import ExportDescription

_VALIDATED_FRAME_COUNT = 3
_MAX_SKELETON_JOINTS = 64
_MIN_POINT_CLOUD_POINTS = 256


def override_reader_config(
    reader_config: ReaderConfig,
    *,
    camera: Sequence[float] | None,
    fps: float | None,
    unit: float | None,
) -> ReaderConfig:
    """Return `reader_config` adapted to files that differ from the training files.

    Args:
        reader_config: the reader config of the training files.
        camera: fx, fy, cx and cy of the depth images, or None to keep the value.
        fps: frame rate of the files, or None to keep the value.
        unit: meters per unit of the files, or None to keep the value.
    """
    if camera:
        reader_config = replace(reader_config, camera=Camera(*camera))
    preprocessing = reader_config.cleanup
    if fps is not None:
        if not (preprocessing and preprocessing.resample_fps):
            raise InputError(
                f"Got `fps` {fps:g}, but this model was trained without resampling. Omit `fps`."
            )
        preprocessing = replace(preprocessing, fps=fps)
    if unit is not None:
        if not (preprocessing or reader_config.joint_count):
            raise InputError(
                f"Got `unit` {unit:g}, but this model requires the unit of its dataset's files. "
                "Omit `unit`."
            )
        preprocessing = replace(preprocessing or PreprocessingConfig(), unit=unit)
    return replace(reader_config, cleanup=preprocessing)


def read_input_videos(
    path: Path, reader_config: ReaderConfig, description: ExportDescription
) -> list[DecodedVideo]:
    """Read the videos at `path` with `reader_config`, for the model that `description` defines."""
    videos = reader_config.read_videos(path.expanduser())
    clip_format = description.clip_format
    requires_depth = (
        isinstance(clip_format, PointClipFormat) and clip_format.normalization == "image"
    )
    if requires_depth and not videos[0].camera:
        raise InputError(f"{path} contains coordinates, but this model requires depth images.")
    return videos


def encode_input_frames(
    video: DecodedVideo, description: ExportDescription
) -> Iterator[tuple[int, np.ndarray]]:
    """Validate the first frames of `video`, and encode its frames lazily as a store does.

    Args:
        video: the input video.
        description: description of the model that the frames are for.

    Returns:
        An iterator over the index and the points (N, 3) of each frame.
    """
    reader_config = description.reader_config
    is_skeleton_model = bool(reader_config.joint_count)
    encoded_frames = encode_frames(
        video.frames,
        skeletons=is_skeleton_model,
        max_points=reader_config.max_points,
        location=video.name,
    )
    frames = ((frame_index, points) for frame_index, points, _ in encoded_frames)
    first_frames = list(islice(frames, _VALIDATED_FRAME_COUNT))
    first_points = [points for _, points in first_frames]
    if is_skeleton_model:
        _check_skeleton_size(first_points, video.name)
    elif description.clip_format.shape[1] >= _MIN_POINT_CLOUD_POINTS and not video.camera:
        _check_not_skeleton(first_points, video.name)
    return chain(first_frames, frames)


def _check_skeleton_size(frames: Sequence[np.ndarray], video_name: str) -> None:
    # Missing joints are all zero.
    size = max(np.ptp(joints[joints.any(axis=1)], axis=0).max() for joints in frames)
    if size and not MIN_BODY_SIZE_METERS < size <= MAX_BODY_SIZE_METERS:
        raise InputError(
            f"The skeleton in {video_name} spans {size:.3g} m, expected {MIN_BODY_SIZE_METERS} to "
            f"{MAX_BODY_SIZE_METERS} m. Set the unit of the file: `unit` 0.001 for millimeters, or "
            "`unit` 1 for meters."
        )


def _check_not_skeleton(frames: Sequence[np.ndarray], video_name: str) -> None:
    point_counts = {len(points) for points in frames}
    if len(point_counts) == 1 and max(point_counts) <= _MAX_SKELETON_JOINTS:
        raise InputError(
            f"{video_name} has {max(point_counts)} points per frame, which indicates a skeleton, "
            "but this model requires point clouds."
        )
