"""Florence 3D Actions (Seidenari, Varano, Berretti, Del Bimbo and Pala, 2013)."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, override

import numpy as np
from numpy import ndarray

from motionfold.data.files import find_files_by_name
from motionfold.data.readers.errors import CORRUPT_FILE_HINT
from motionfold.data.readers.text import (
    make_parse_error,
    parse_numbers,
    read_lines,
    skip_header_lines,
)
from motionfold.data.sources import Contents, Source, Video
from motionfold.datasets.base import VideoDataset, make_limb_pairs
from motionfold.datasets.formats import DecodedVideo
from motionfold.errors import InputError

CLASS_NAMES = (
    "wave", "drink", "answer phone", "clap", "tighten lace",
    "sit down", "stand up", "read watch", "bow",
)  # fmt: skip
FILE_NAME = "Florence_dataset_WorldCoordinates.txt"
JOINT_COUNT = 15
_ACTOR_COUNT = 10
_COLUMN_COUNT = 3 + 3 * JOINT_COUNT


class FlorenceVideo(NamedTuple):
    """One video of the dataset's file. Numbers start at 1, and `joints` is (frames, 15, 3)."""

    video_number: int
    actor_number: int
    action_number: int
    joints: ndarray

    @property
    def name(self) -> str:
        """The name of the video in stores and predictions."""
        return f"video{self.video_number:03}"


class FlorenceDataset(VideoDataset):
    """Describe nine actions by ten actors. The test split of fold N is actor N + 1."""

    name = "florence"
    title = "Florence 3D"
    class_names = CLASS_NAMES
    expected_video_count = 215
    fold_count = _ACTOR_COUNT
    joint_count = JOINT_COUNT
    left_right_pairs = make_limb_pairs((3, 6, 3), (9, 12, 3))

    @override
    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        pattern = r"(florence_dataset_worldcoordinates)\.txt"
        (path,) = find_files_by_name(root, pattern, FILE_NAME).values()
        sources = []
        for record in read_videos(path):
            video = Video(record.name, CLASS_NAMES[record.action_number - 1], record.actor_number)
            sources.append(Source(video, (path,), record.joints.copy))
        return Contents(sources, skeletons=True)

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        return [video.subject == fold + 1 for video in videos]


def read_videos(path: Path) -> list[FlorenceVideo]:
    """Read every video from the text file `path`, with joints in meters.

    Each line is a frame: video, actor (1 to 10), class (1 to 9), then 15 joints in millimeters.
    """
    lines = skip_header_lines(read_lines(path))
    if not lines:
        raise InputError(f"{path} contains no numeric lines. {CORRUPT_FILE_HINT}")
    table = parse_numbers(path, lines, _COLUMN_COUNT)
    ids = table[:, :3]
    max_ids = [2**31, _ACTOR_COUNT, len(CLASS_NAMES)]
    is_invalid = ((ids != ids.round()) | (ids < 1) | (ids > max_ids)).any(axis=1)
    if is_invalid.any():
        line = lines[is_invalid.argmax()]
        cause = (
            "expected a video number, an actor from 1 to 10 and a class from 1 to 9, got "
            f"{' '.join(line.fields[:3])}"
        )
        raise make_parse_error(path, line.line_number, cause)
    videos = []
    for video_number in np.unique(ids[:, 0]).astype(int).tolist():
        row_indices = np.flatnonzero(ids[:, 0] == video_number)
        first_line_number = lines[row_indices[0]].line_number
        is_inconsistent = (ids[row_indices] != ids[row_indices[0]]).any(axis=1)
        if is_inconsistent.any():
            line = lines[row_indices[is_inconsistent.argmax()]]
            cause = f"video {video_number} has another actor or class on line {first_line_number}"
            raise make_parse_error(path, line.line_number, cause)
        joints = table[row_indices, 3:].reshape(-1, JOINT_COUNT, 3) / 1000
        if not joints.any():
            raise make_parse_error(path, first_line_number, f"video {video_number} is all zeros")
        _, actor_number, action_number = map(int, ids[row_indices[0]])
        videos.append(FlorenceVideo(video_number, actor_number, action_number, joints))
    return videos


def read_single_file(path: Path) -> list[DecodedVideo] | None:
    """Read every video from `path`, or return None if it is not in the dataset's text format."""
    if path.suffix.lower() != ".txt":
        return None
    lines = skip_header_lines(read_lines(path))
    if not lines or len(lines[0].fields) != _COLUMN_COUNT:
        return None
    return [DecodedVideo(f"{path}:{video.name}", video.joints) for video in read_videos(path)]
