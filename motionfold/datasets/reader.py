"""Read a single video in any supported format, in the same way as a dataset's videos."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from motionfold.data.camera import Camera
from motionfold.data.frames import LazyFrames
from motionfold.data.readers.depth import read_mat_video
from motionfold.data.readers.matlab import list_variable_names
from motionfold.data.transforms.preprocessing import PreprocessingConfig
from motionfold.data.video_hashes import HashedFrames, TransformedFrames
from motionfold.datasets import florence, formats, hdm05, msr, shrec, utd
from motionfold.datasets.formats import SKELETON_SUFFIXES, DecodedVideo
from motionfold.datasets.kinect import KINECT_320_240, KINECT_V1_IMAGE_SHAPE
from motionfold.datasets.ntu import depth as ntu_depth
from motionfold.datasets.ntu import skeletons as ntu_skeletons
from motionfold.errors import InputError

_METERS_PER_DEPTH_UNIT = 0.001

# Readers of ambiguous files, keyed by a pattern for the dataset name. A reader returns None for a
# file that is not in its dataset's format.
_POINT_READERS: dict[str, Callable[[Path, Camera | None], DecodedVideo | None]] = {
    "shrec": partial(shrec.read_single_video, hand_box=True),
    "shrec.+": partial(shrec.read_single_video, hand_box=False),
    "ntu.*": ntu_depth.read_single_video,
}
_SKELETON_READERS: dict[str, Callable[[Path], list[DecodedVideo] | None]] = {
    "florence": florence.read_single_file,
    "msr.*": msr.read_single_skeleton_file,
}
# A skeleton format that only one dataset uses is accepted for every dataset.
_SKELETON_READERS_BY_SUFFIX = {
    ".mat": utd.read_single_skeleton_video,
    ".skeleton": ntu_skeletons.read_single_video,
    ".amc": hdm05.read_single_video,
}


@dataclass(frozen=True)
class ReaderConfig:
    """Specify how a dataset's files are converted to frames.

    Attributes:
        dataset_name: such as "msr" or "custom". It selects the reader of an ambiguous file.
        joint_count: number of joints of all bodies together, or None for point clouds.
        camera: intrinsics of the depth images.
        max_points: maximum number of points kept per frame.
        cleanup: preprocessing of custom data.
        joint_names: expected joint order, if the files name their joints.
    """

    dataset_name: str
    joint_count: int | None = None
    camera: Camera | None = None
    max_points: int | None = None
    cleanup: PreprocessingConfig | None = None
    joint_names: tuple[str, ...] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the record that an export stores under "reading"."""
        return {
            "dataset": self.dataset_name,
            "joints": self.joint_count,
            "camera": self.camera.to_dict() if self.camera else None,
            "max_points": self.max_points,
            "cleanup": self.cleanup.to_dict() if self.cleanup else None,
            "joint_names": self.joint_names,
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Parse a `record` from `to_dict`. Raise KeyError or TypeError if it is malformed."""
        camera = record["camera"]
        cleanup = record["cleanup"]
        joint_names = record.get("joint_names")
        return cls(
            dataset_name=record["dataset"],
            joint_count=record.get("joints"),
            camera=Camera.from_dict(camera) if camera else None,
            max_points=record.get("max_points"),
            cleanup=PreprocessingConfig.from_dict(cleanup) if cleanup else None,
            joint_names=tuple(joint_names) if joint_names else None,
        )

    def read_videos(self, path: Path) -> list[DecodedVideo]:
        """Read and preprocess the videos in the file or directory of frames at `path`.

        Only the file of Florence 3D contains more than one video.
        """
        return [self._preprocess_video(video) for video in self._decode_videos(path)]

    def read_hashed_frames(self, path: Path) -> TransformedFrames:
        """Read and preprocess the only video at `path`, for a store that hashes it."""
        (video,) = self._decode_videos(path)
        decoded_frames = HashedFrames(video.frames)
        preprocessed_video = self._preprocess_video(video._replace(frames=decoded_frames))
        return TransformedFrames(preprocessed_video.frames, decoded_frames)

    def _decode_videos(self, path: Path) -> list[DecodedVideo]:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if not self.joint_count:
            return [read_point_video(path, self.dataset_name, self.camera)]
        videos = read_skeleton_videos(path, self.dataset_name)
        for video in videos:
            if video.frames.shape[1] != self.joint_count:
                raise InputError(
                    f"{path} has {video.frames.shape[1]} joints, expected {self.joint_count}. Use "
                    "videos with the same skeleton layout."
                )
        return [self._reorder_joints(video) for video in videos]

    def _reorder_joints(self, video: DecodedVideo) -> DecodedVideo:
        actual_names = video.joint_names
        expected_names = self.joint_names
        if not actual_names or not expected_names or actual_names == expected_names:
            return video
        if sorted(actual_names) != sorted(set(expected_names)):
            raise InputError(
                f"{video.name} has the joints {', '.join(actual_names)}, expected "
                f"{', '.join(expected_names)}. Use the same joint names in every file."
            )
        joint_indices = [actual_names.index(name) for name in expected_names]
        return video._replace(frames=video.frames[:, joint_indices])

    def _preprocess_video(self, video: DecodedVideo) -> DecodedVideo:
        if self.cleanup is None:
            return video
        frames = video.frames
        camera = video.camera
        if camera is None:
            preprocessed = self.cleanup.preprocess_frames(frames)
        else:
            points = LazyFrames(len(frames), lambda index: camera.back_project(frames[index]))
            preprocessed = self.cleanup.preprocess_frames(points, _METERS_PER_DEPTH_UNIT)
        return DecodedVideo(video.name, preprocessed, source_frame_count=len(frames))


def read_point_video(path: Path, dataset_name: str, camera: Camera | None) -> DecodedVideo:
    """Read the point cloud or depth video at `path`.

    Args:
        path: a file, or a directory of frames.
        dataset_name: selects the reader if the format of `path` is ambiguous.
        camera: intrinsics for depth images whose format does not imply any.
    """
    reader = _find_reader(_POINT_READERS, dataset_name)
    if reader and (video := reader(path, camera)):
        return video
    return _read_kinect_file(path) or formats.read_point_video(path, camera)


def read_skeleton_videos(path: Path, dataset_name: str) -> list[DecodedVideo]:
    """Read the skeleton videos in the file at `path`, each as (frames, joints, 3).

    `dataset_name` selects the reader if the format of the file is ambiguous.
    """
    suffix = path.suffix.lower()
    if path.is_dir() or suffix not in SKELETON_SUFFIXES:
        raise InputError(
            f"{path} is not a skeleton file. Pass a file with one of the suffixes "
            f"{', '.join(SKELETON_SUFFIXES)}."
        )
    reader = _find_reader(_SKELETON_READERS, dataset_name)
    if reader and (videos := reader(path)):
        return videos
    return [_SKELETON_READERS_BY_SUFFIX.get(suffix, formats.read_skeleton_video)(path)]


def _find_reader[Reader](readers: Mapping[str, Reader], dataset_name: str) -> Reader | None:
    for pattern, reader in readers.items():
        if re.fullmatch(pattern, dataset_name):
            return reader
    return None


def _read_kinect_file(path: Path) -> DecodedVideo | None:
    """Read `path` if it is an MSR-Action3D or UTD-MHAD depth file, which every dataset accepts."""
    if path.is_dir():
        return None
    suffix = path.suffix.lower()
    if suffix == ".bin":
        return DecodedVideo(str(path), msr.read_depth_bin(path), KINECT_320_240)
    if suffix == ".mat":
        variable_names = list_variable_names(path)
        for variable in (utd.DEPTH_VARIABLE, msr.DEPTH_VARIABLE):
            if variable in variable_names:
                frames = read_mat_video(path, variable, KINECT_V1_IMAGE_SHAPE)
                return DecodedVideo(str(path), frames, KINECT_320_240)
    return None
