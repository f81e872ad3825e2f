"""UTD-MHAD depth videos and skeletons (Chen, Jafari and Kehtarnavaz, 2015)."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import override

import numpy as np
from numpy import ndarray

from motionfold.data.files import find_files_by_name, get_class_name
from motionfold.data.readers.depth import read_mat_video
from motionfold.data.readers.matlab import list_variable_names, read_variable
from motionfold.data.sources import Contents, Frames, Source, Video
from motionfold.datasets.base import VideoDataset, make_limb_pairs
from motionfold.datasets.formats import DecodedVideo
from motionfold.datasets.kinect import KINECT_320_240, KINECT_V1_IMAGE_SHAPE, KINECT_V1_JOINT_COUNT
from motionfold.errors import InputError

CLASS_NAMES = (
    "swipe left", "swipe right", "wave", "clap", "throw", "cross arms", "basketball shoot",
    "draw x", "draw circle clockwise", "draw circle counter-clockwise", "draw triangle",
    "bowling", "boxing", "baseball swing", "tennis swing", "arm curl", "tennis serve", "push",
    "knock", "catch", "pick up and throw", "jog", "walk", "sit to stand", "stand to sit",
    "lunge", "squat",
)  # fmt: skip
DEPTH_VARIABLE = "d_depth"
SKELETON_VARIABLE = "d_skel"
_VIDEO_COUNT = 861


class UTDDepthDataset(VideoDataset):
    """Describe the depth videos. Odd subjects are for training, and even subjects for testing."""

    name = "utd"
    title = "UTD-MHAD"
    class_names = CLASS_NAMES
    expected_video_count = _VIDEO_COUNT

    @override
    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        reader = partial(read_mat_video, variable=DEPTH_VARIABLE, image_shape=KINECT_V1_IMAGE_SHAPE)
        return Contents(_find_sources(root, "depth", reader), KINECT_320_240)

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        return _select_even_subjects(videos)


class UTDSkeletonDataset(VideoDataset):
    """Describe the skeletons, which have the same split as the depth videos."""

    name = "utd-skeletons"
    title = "UTD-MHAD skeletons"
    class_names = CLASS_NAMES
    expected_video_count = _VIDEO_COUNT
    joint_count = KINECT_V1_JOINT_COUNT
    left_right_pairs = make_limb_pairs((4, 8, 4), (12, 16, 4))

    @override
    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        return Contents(_find_sources(root, "skeleton", read_joints), skeletons=True)

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        return _select_even_subjects(videos)


def read_joints(path: Path) -> ndarray:
    """Read the joints (frames, 20, 3), in meters, from the MATLAB file `path`."""
    joints = np.atleast_3d(read_variable(path, SKELETON_VARIABLE))
    if joints.shape[:-1] != (KINECT_V1_JOINT_COUNT, 3) or joints.dtype.kind != "f":
        raise InputError(
            f"{path}: expected {SKELETON_VARIABLE} to be floats of shape (20, 3, frames), got "
            f"{joints.dtype} of shape {joints.shape}. Use the dataset's original file."
        )
    return joints.transpose(2, 0, 1)


def read_single_skeleton_video(path: Path) -> DecodedVideo:
    """Read the MATLAB file `path`, which may be of another dataset, as a UTD-MHAD skeleton."""
    if SKELETON_VARIABLE not in list_variable_names(path):
        raise InputError(
            f"{path} does not contain a skeleton: it has no variable {SKELETON_VARIABLE!r}. Pass "
            "a skeleton file in the format of the training data."
        )
    return DecodedVideo(str(path), read_joints(path))


def _select_even_subjects(videos: Sequence[Video]) -> list[bool]:
    return [int(video.subject) % 2 == 0 for video in videos]


def _find_sources(root: Path, modality: str, reader: Callable[[Path], Frames]) -> list[Source]:
    paths = find_files_by_name(
        root, rf"(a\d+_s\d+_t\d+)_{modality}\.mat", f"a1_s1_t1_{modality}.mat"
    )
    sources = []
    for name, path in paths.items():
        action_number, subject, _ = map(int, re.findall(r"\d+", name))
        video = Video(name, get_class_name(CLASS_NAMES, action_number, path), subject)
        sources.append(Source(video, (path,), partial(reader, path)))
    return sources
