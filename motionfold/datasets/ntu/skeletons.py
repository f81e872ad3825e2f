"""NTU RGB+D's skeletons, reduced to the one or two people who act in each video."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import override

import numpy as np
from numpy import ndarray

from motionfold.data.files import find_files_by_name, make_dataset_not_found_error
from motionfold.data.readers.errors import CORRUPT_FILE_HINT
from motionfold.data.readers.text import (
    Line,
    make_parse_error,
    parse_numbers,
    read_lines,
    skip_header_lines,
)
from motionfold.data.sources import Contents, Source, Video
from motionfold.datasets.base import VideoDataset, make_limb_pairs
from motionfold.datasets.formats import DecodedVideo
from motionfold.datasets.ntu.protocol import VIDEO_NAME_PATTERN, NTUProtocol
from motionfold.errors import InputError

log = logging.getLogger(__name__)

JOINT_COUNT = 25
BODY_COUNT = 2
_JOINT_FIELD_COUNT = 12
_EXCLUSION_LIST_PATTERN = r"ntu_rgbd(?:120)?_samples_with_missing_skeletons"
_EXAMPLE_FILE_NAME = "S001C001P001R001A001.skeleton"
_MAX_SPURIOUS_TRACK_FRAMES = 11
# The tracker sometimes detects furniture, whose width-to-height ratio exceeds a person's in most
# frames.
_MAX_PERSON_ASPECT_RATIO = 0.8
_MIN_FALSE_DETECTION_FRACTION = 0.7

_Track = dict[int, ndarray]  # Frame index → one body's joints (25, 3).


class NTUSkeletonDataset(VideoDataset):
    """Describe the skeletons. Videos in the official missing-skeleton lists are excluded.

    Args:
        protocol: version of the dataset and its test split.
    """

    joint_count = JOINT_COUNT
    body_count = BODY_COUNT
    left_right_pairs = make_limb_pairs((4, 8, 4), (12, 16, 4), (21, 23, 2))

    def __init__(self, protocol: NTUProtocol) -> None:
        self.protocol = protocol
        self.name = f"ntu{protocol.class_count}-skeletons"
        self.title = f"NTU {protocol.class_count} skeletons"
        self.class_names = protocol.class_names
        self.expected_video_count = 56_578 if protocol.class_count == 60 else 113_945

    @override
    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        pattern = rf"({VIDEO_NAME_PATTERN}(?=\.skeleton)|{_EXCLUSION_LIST_PATTERN}(?=\.txt))\.\w+"
        paths = find_files_by_name(root, pattern, _EXAMPLE_FILE_NAME)
        exclusion_list_paths = [
            paths.pop(name) for name in list(paths) if not re.fullmatch(VIDEO_NAME_PATTERN, name)
        ]
        if not exclusion_list_paths:
            log.warning(
                "%s contains neither NTU_RGBD_samples_with_missing_skeletons.txt nor its NTU 120 "
                "counterpart, so the videos that papers exclude are included.",
                root,
            )
        excluded_names = {
            field
            for path in exclusion_list_paths
            for line in read_lines(path)
            for field in line.fields
        }
        sources = [
            Source(self.protocol.parse_video_name(name, path), (path,), partial(read_bodies, path))
            for name, path in paths.items()
            if self.protocol.includes_video(name) and name not in excluded_names
        ]
        if not sources:
            raise make_dataset_not_found_error(root, _EXAMPLE_FILE_NAME)
        return Contents(sources, skeletons=True)

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        return [self.protocol.is_test_video(video) for video in videos]


def read_single_video(path: Path) -> DecodedVideo:
    """Read the .skeleton file at `path` as one video."""
    return DecodedVideo(str(path), read_bodies(path))


def read_bodies(path: Path) -> ndarray:
    """Read (frames, 2 · 25, 3) in meters from `path`: the main actor, then another or zeros.

    The main actor is the body whose coordinates have the largest variance; the label is not used.
    A frame without any body is zeros, and a person whose tracking is lost keeps their last pose.
    """
    frame_count, tracks = _read_tracks(path)
    tracks = [track for track in tracks if len(track) > _MAX_SPURIOUS_TRACK_FRAMES] or tracks
    tracks.sort(key=lambda track: -np.concatenate(list(track.values())).var(axis=0).sum())
    people: list[_Track] = [{} for _ in range(BODY_COUNT)]
    for track in tracks[:1] + [track for track in tracks[1:] if not _is_false_detection(track)]:
        # A person who is detected again gets a new ID, so tracks that do not overlap are merged.
        for person in people:
            if person.keys().isdisjoint(track):
                person.update(track)
                break

    bodies = np.zeros((frame_count, BODY_COUNT, JOINT_COUNT, 3))
    occupied_frame_indices = sorted(frame_index for person in people for frame_index in person)
    for body_index, person in enumerate(filter(None, people)):
        pose = person[min(person)]
        for frame_index in occupied_frame_indices:
            pose = person.get(frame_index, pose)
            bodies[frame_index, body_index] = pose
    return bodies.reshape(frame_count, BODY_COUNT * JOINT_COUNT, 3)


def _is_false_detection(track: _Track) -> bool:
    widths, heights, _ = np.ptp(list(track.values()), axis=1).T
    is_too_wide = widths > _MAX_PERSON_ASPECT_RATIO * heights
    return bool(is_too_wide.mean() >= _MIN_FALSE_DETECTION_FRACTION)


def _read_tracks(path: Path) -> tuple[int, list[_Track]]:
    """Return the frame count of the file at `path`, and one track per body ID."""
    lines: Iterator[Line] = iter(skip_header_lines(read_lines(path)))

    def read_line() -> Line:
        if (line := next(lines, None)) is None:
            raise InputError(f"{path} ends before its last frame. {CORRUPT_FILE_HINT}")
        return line

    def read_count(expected: int | None = None) -> int:
        line = read_line()
        value = parse_numbers(path, [line], 1).item()
        if value < 0 or value % 1 or expected not in (None, value):
            cause = f"expected {expected or 'a non-negative integer'}, got {value:g}"
            raise make_parse_error(path, line.line_number, cause)
        return int(value)

    frame_count = read_count()
    detections = []
    joint_lines = []
    for frame_index in range(frame_count):
        for _ in range(read_count()):
            body_id = read_line().fields[0]  # Kept as a string: it exceeds a float's precision.
            detections.append((body_id, frame_index))
            joint_lines += [read_line() for _ in range(read_count(JOINT_COUNT))]
    if extra_line := next(lines, None):
        cause = f"expected the end of the file after {frame_count} frames"
        raise make_parse_error(path, extra_line.line_number, cause)

    tracks: dict[str, _Track] = defaultdict(dict)
    poses = _parse_poses(path, joint_lines)
    for (body_id, frame_index), pose in zip(detections, poses, strict=True):
        if pose.any():
            tracks[body_id][frame_index] = pose
    return frame_count, list(tracks.values())


def _parse_poses(path: Path, joint_lines: Sequence[Line]) -> ndarray:
    """Parse `joint_lines` into positions (detections, 25, 3), with zeros for untracked joints."""
    for line_number, fields in joint_lines:
        if len(fields) != _JOINT_FIELD_COUNT:
            cause = f"expected {_JOINT_FIELD_COUNT} values, got {len(fields)}"
            raise make_parse_error(path, line_number, cause)
    position_lines = [Line(line_number, fields[:3]) for line_number, fields in joint_lines]
    poses = parse_numbers(path, position_lines, 3, require_finite=False).reshape(-1, JOINT_COUNT, 3)
    poses[~np.isfinite(poses).all(axis=2)] = 0  # The tracker writes either zeros or NaN.
    return poses
