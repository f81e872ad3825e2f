"""MSR-Action3D depth videos and skeletons (Li, Zhang and Liu, 2010)."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import override

import numpy as np
from numpy import ndarray

from motionfold.data.files import (
    deduplicate_files,
    find_files_by_name,
    get_class_name,
    make_dataset_not_found_error,
    walk_files,
)
from motionfold.data.readers import depth, npz
from motionfold.data.readers.errors import CORRUPT_FILE_HINT, check_readable_file
from motionfold.data.readers.text import (
    make_parse_error,
    parse_numbers,
    read_lines,
    skip_header_lines,
)
from motionfold.data.sources import Contents, Source, Video
from motionfold.datasets.base import VideoDataset
from motionfold.datasets.formats import DecodedVideo
from motionfold.datasets.kinect import KINECT_320_240, KINECT_V1_IMAGE_SHAPE, KINECT_V1_JOINT_COUNT
from motionfold.errors import InputError

log = logging.getLogger(__name__)

CLASS_NAMES = (
    "high arm wave", "horizontal arm wave", "hammer", "hand catch", "forward punch",
    "high throw", "draw x", "draw tick", "draw circle", "hand clap",
    "two hand wave", "side boxing", "bend", "forward kick", "side kick",
    "jogging", "tennis swing", "tennis serve", "golf swing", "pick up and throw",
)  # fmt: skip
TEST_SUBJECTS = range(6, 11)
DEPTH_VARIABLE = "depth"

_VIDEO_NAME_PATTERN = r"a\d\d_s\d\d_e\d\d"  # Action, subject, repetition.
_DEPTH_PATH_PATTERN = re.compile(
    rf"(?:^|/)({_VIDEO_NAME_PATTERN})(?:_sdepth)?(?:\.(bin|mat|npz)|/\d+\.npz)$"
)
_DEPTH_FILE_FORMATS = ("bin", "mat", "npz", "frames")  # In order of precedence.
_BIN_HEADER_BYTES = 12
_ALL_ZERO_SKELETON_VIDEO = "a13_s09_e02"


class MSRDepthDataset(VideoDataset):
    """Describe the depth videos. Subjects 1 to 5 are for training, and 6 to 10 for testing."""

    name = "msr"
    title = "MSR-Action3D"
    class_names: Sequence[str] = CLASS_NAMES
    expected_video_count: int | None = 567

    @override
    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        files_by_video = _find_depth_files(root)
        if not files_by_video:
            raise make_dataset_not_found_error(root, "a01_s01_e01_sdepth.bin, .mat or .npz")
        sources = []
        for name, (file_format, paths) in files_by_video.items():
            video = _parse_video_name(name, paths[0], self.class_names)
            is_depth = file_format in ("bin", "mat")
            sources.append((Source(video, paths, _create_reader(file_format, paths)), is_depth))
        return depth.create_depth_contents(sources, KINECT_320_240)

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        return _select_test_subjects(videos)


class MSRSkeletonDataset(VideoDataset):
    """Describe the Real3D skeletons, which have the same split as the depth videos."""

    name = "msr-skeletons"
    title = "MSR-Action3D skeletons"
    class_names = CLASS_NAMES
    expected_video_count = 566
    joint_count = KINECT_V1_JOINT_COUNT
    left_right_pairs = tuple((joint, joint + 1) for joint in (0, 4, 7, 9, 11, 13, 15, 17))

    @override
    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        example = "a01_s01_e01_skeleton3D.txt (from MSRAction3DSkeletonReal3D)"
        paths = find_files_by_name(root, rf"({_VIDEO_NAME_PATTERN})_skeleton3d\.txt", example)
        if skipped_path := paths.pop(_ALL_ZERO_SKELETON_VIDEO, None):
            log.info("Skipping %s, which is all zeros in the published dataset.", skipped_path)
        sources = [
            Source(_parse_video_name(name, path, CLASS_NAMES), (path,), partial(read_joints, path))
            for name, path in paths.items()
        ]
        return Contents(sources, skeletons=True)

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        return _select_test_subjects(videos)


def read_depth_bin(path: Path) -> list[ndarray]:
    """Read the (column, row, depth) foreground pixels of each frame from the .bin file `path`.

    The file contains the frame count, width and height, then the pixels, as little-endian uint32.
    """
    with check_readable_file(path):
        frame_count, width, height = map(int, np.fromfile(path, "<u4", count=3))
        expected_size = _BIN_HEADER_BYTES + 4 * frame_count * height * width
        actual_size = path.stat().st_size
        if actual_size != expected_size:
            raise InputError(
                f"{path} has {actual_size} bytes, but its header ({frame_count} frames of {width} "
                f"x {height}) requires {expected_size}. {CORRUPT_FILE_HINT}"
            )
        pixels = np.fromfile(path, "<u4", offset=_BIN_HEADER_BYTES)
        depth_video = pixels.reshape(frame_count, height, width)
    return depth.extract_video_pixels(depth_video, path, KINECT_V1_IMAGE_SHAPE)


def read_joints(path: Path) -> ndarray:
    """Read the joints (frames, 20, 3), in meters, from the text file `path`.

    Each frame has 20 lines, each with x, y, z and a confidence.
    """
    lines = skip_header_lines(read_lines(path))
    table = parse_numbers(path, lines, 4)
    if remainder := len(lines) % KINECT_V1_JOINT_COUNT:
        cause = f"expected {KINECT_V1_JOINT_COUNT} joints in the last frame, got {remainder}"
        raise make_parse_error(path, lines[-1].line_number, cause)
    return table[:, :3].reshape(-1, KINECT_V1_JOINT_COUNT, 3)


def read_single_skeleton_file(path: Path) -> list[DecodedVideo] | None:
    """Read `path` as an MSR skeleton file, or return None if it is not a .txt file."""
    suffix = path.suffix.lower()
    if suffix == ".mat":  # UTD-MHAD's files also have 20 joints, but in a different order.
        raise InputError(
            f"{path} does not contain an MSR-Action3D skeleton. Pass a file such as "
            "a01_s01_e01_skeleton3D.txt."
        )
    return [DecodedVideo(str(path), read_joints(path))] if suffix == ".txt" else None


def _select_test_subjects(videos: Sequence[Video]) -> list[bool]:
    return [video.subject in TEST_SUBJECTS for video in videos]


def _parse_video_name(name: str, path: Path, class_names: Sequence[str]) -> Video:
    """Return the video described by a `name` such as a01_s02_e03."""
    return Video(name, get_class_name(class_names, int(name[1:3]), path), subject=int(name[5:7]))


def _find_depth_files(root: Path) -> dict[str, tuple[str, tuple[Path, ...]]]:
    """Map each video name under `root` to its preferred file format and its files."""
    # (video name, file format) → path of one copy of the video → files of that copy.
    copies: dict[tuple[str, str], dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in walk_files(root):
        if match := _DEPTH_PATH_PATTERN.search(path.as_posix().lower()):
            name, extension = match.groups()
            copy_path = path if extension else path.parent
            copies[name, extension or "frames"][copy_path].append(path)
    files_by_video = {}
    for name in sorted({name for name, _ in copies}):
        file_format = next(option for option in _DEPTH_FILE_FORMATS if (name, option) in copies)
        file_lists = list(copies[name, file_format].values())
        if file_format == "frames":
            file_lists = [sorted(paths, key=lambda path: int(path.stem)) for paths in file_lists]
        files_by_video[name] = file_format, deduplicate_files(list(map(tuple, file_lists)))
    return files_by_video


def _create_reader(file_format: str, paths: tuple[Path, ...]) -> Callable[[], list[ndarray]]:
    return {
        "bin": partial(read_depth_bin, paths[0]),
        "mat": partial(depth.read_mat_video, paths[0], DEPTH_VARIABLE, KINECT_V1_IMAGE_SHAPE),
        "npz": partial(npz.read_npz_video, paths[0], "point_clouds"),
        "frames": partial(npz.read_npz_frames, paths),
    }[file_format]
