"""SHREC 2017 hand gestures (De Smedt, Wannous, Vandeborre, Guerry, Le Saux and Filliat, 2017).

A video is read as the (column, row, depth) pixels of 32 evenly spaced frames.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, override

import numpy as np
from numpy import ndarray

from motionfold.data.camera import Camera
from motionfold.data.files import (
    deduplicate_files,
    get_class_name,
    make_dataset_not_found_error,
    walk_files,
)
from motionfold.data.frames import LazyFrames
from motionfold.data.readers import png
from motionfold.data.readers.depth import extract_foreground_pixels
from motionfold.data.readers.errors import CORRUPT_FILE_HINT, check_readable_file
from motionfold.data.readers.text import parse_numbers, read_lines, skip_header_lines
from motionfold.data.sources import Contents, Frames, Source, Video
from motionfold.data.video_hashes import HashedFrames, TransformedFrames
from motionfold.datasets.base import VideoDataset
from motionfold.datasets.formats import DecodedVideo
from motionfold.errors import InputError

GESTURES = (
    "grab", "tap", "expand", "pinch", "rotate clockwise", "rotate counter-clockwise",
    "swipe right", "swipe left", "swipe up", "swipe down", "swipe X", "swipe +", "swipe V",
    "shake",
)  # fmt: skip
HAND_MODES = ("one finger", "whole hand")
TEST_SUBJECTS = (1, 5, 6, 17, 18, 23, 24, 28)  # Exactly the subjects in test_gestures.txt.
IMAGE_SHAPE = (480, 640)
BOXES_FILE_NAME = "general_informations.txt"

_PROCESSED_FILE_NAME = "pts_label.npy"
_FRAME_COUNT = 32
_CAMERA = Camera(fx=463.889, fy=463.889, cx=320, cy=240)
_VIDEO_DIRECTORY_PATTERN = re.compile(r"/gesture_(\d+)/finger_([12])/subject_(\d+)/essai_(\d+)$")

# (gesture, hand mode, subject, trial) → the files of each copy of that video.
_VideoCopies = dict[tuple[int, ...], list[tuple[Path, ...]]]


class SHRECDataset(VideoDataset):
    """Describe the raw depth frames, or the preprocessed pts_label.npy files if they exist.

    Args:
        class_count: 14 for the gestures, or 28 for each gesture in each of `HAND_MODES`.
        hand_box: whether to keep only the hand. If False, the preprocessed files are those under
            BackgroundSHREC2017.
    """

    title = "SHREC 2017"
    expected_video_count = 2800
    max_points = 256

    def __init__(self, class_count: Literal[14, 28], hand_box: bool) -> None:
        self.class_count = class_count
        self.hand_box = hand_box
        self.name = "shrec" if hand_box else "shrec-background"
        if class_count == 28:
            self.class_names = [f"{gesture}, {mode}" for gesture in GESTURES for mode in HAND_MODES]
        else:
            self.class_names = GESTURES

    @override
    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        processed_copies, raw_copies = self._find_copies(root)
        sources = []
        for ids in sorted(processed_copies | raw_copies):
            if ids in processed_copies:
                paths = deduplicate_files(processed_copies[ids])
                reader = partial(read_processed_video, paths[0])
            else:
                paths = deduplicate_files(raw_copies[ids])
                boxes_path = paths[-1] if self.hand_box else None
                reader = partial(read_raw_video, paths[0].parent, boxes_path)
            gesture, mode, subject, trial = ids
            name = f"g{gesture:02}_f{mode}_s{subject:02}_e{trial:02}"
            label = f"{get_class_name(GESTURES, gesture, paths[0])}, {HAND_MODES[mode - 1]}"
            sources.append(Source(Video(name, label, subject), paths, reader))
        if not sources:
            directory_name = "Processed_SHREC2017" if self.hand_box else "BackgroundSHREC2017"
            example = (
                "gesture_1/finger_1/subject_1/essai_1/0_depth.png or "
                f"{directory_name}/.../{_PROCESSED_FILE_NAME}"
            )
            raise make_dataset_not_found_error(root, example)
        return Contents(sources, _CAMERA, max_points=self.max_points)

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        return [video.subject in TEST_SUBJECTS for video in videos]

    @override
    def get_class_name(self, video: Video) -> str:
        return video.label if self.class_count == 28 else video.label.partition(",")[0]

    def _find_copies(self, root: Path) -> tuple[_VideoCopies, _VideoCopies]:
        """Return the preprocessed copies and the raw copies of the videos under `root`."""
        files_by_directory: dict[Path, dict[str, Path]] = defaultdict(dict)
        for path in walk_files(root):
            files_by_directory[path.parent][path.name.lower()] = path
        processed_copies: _VideoCopies = defaultdict(list)
        raw_copies: _VideoCopies = defaultdict(list)
        for directory, files in files_by_directory.items():
            lowercase_path = directory.as_posix().lower()
            if not (match := _VIDEO_DIRECTORY_PATTERN.search(lowercase_path)):
                continue
            ids = tuple(map(int, match.groups()))
            has_background = "/backgroundshrec" in lowercase_path
            if _PROCESSED_FILE_NAME in files and self.hand_box != has_background:
                processed_copies[ids].append((files[_PROCESSED_FILE_NAME],))
            elif paths := [path for name, path in files.items() if name.endswith(".png")]:
                if self.hand_box:
                    paths.append(files.get(BOXES_FILE_NAME, directory / BOXES_FILE_NAME))
                raw_copies[ids].append(tuple(paths))
        return processed_copies, raw_copies


def read_single_video(path: Path, camera: Camera | None, hand_box: bool) -> DecodedVideo | None:
    """Read one video, or return None if `path` is not in the dataset's format.

    Args:
        path: a video's directory, or its pts_label.npy file.
        camera: intrinsics to attach to the result.
        hand_box: whether to keep only the hand in raw frames.
    """
    if not path.is_dir():
        if path.name != _PROCESSED_FILE_NAME:
            return None
        frames = read_processed_video(path)
    elif (path / _PROCESSED_FILE_NAME).exists():
        frames = read_processed_video(path / _PROCESSED_FILE_NAME)
    else:
        frames = read_raw_video(path, path / BOXES_FILE_NAME if hand_box else None)
    return DecodedVideo(str(path), frames, camera)


def read_processed_video(path: Path) -> Frames:
    """Read PointLSTM's pts_label.npy at `path`: frames × points × (row, column, depth, ...)."""
    with check_readable_file(path):
        table = np.load(path, mmap_mode="r")
        if (
            table.ndim != 3
            or table.shape[2] < 3
            or not ((table[..., :3] >= 0) & (table[..., :3] < 2**16)).all()
        ):
            raise InputError(
                f"{path}: expected an array (frames, points, 8) of pixel values from 0 to 65535, "
                f"got shape {table.shape}. {CORRUPT_FILE_HINT}"
            )
    frames = [frame[frame[:, 2] > 0][:, [1, 0, 2]].astype(np.uint16) for frame in table]
    return TransformedFrames(frames, HashedFrames(table[..., :3]))


def read_raw_video(directory: Path, boxes_path: Path | None) -> Frames:
    """Read the PNG frames in `directory`. With `boxes_path`, keep only the hand in each box."""
    paths = png.list_frame_files(directory, first_index=0)
    if boxes_path:
        boxes = parse_numbers(boxes_path, skip_header_lines(read_lines(boxes_path)), 5)
        if len(boxes) != len(paths):
            raise InputError(
                f"{boxes_path} has {len(boxes)} boxes for {len(paths)} frames. {CORRUPT_FILE_HINT}"
            )
    frame_indices = (np.arange(_FRAME_COUNT) * len(paths) // _FRAME_COUNT).tolist()
    read_image = lru_cache(maxsize=1)(partial(png.read_depth_image, shape=IMAGE_SHAPE))

    def decode_frame(index: int) -> ndarray:
        return extract_foreground_pixels(read_image(paths[index]), paths[index])

    decoded_frames = HashedFrames(LazyFrames(len(paths), decode_frame))
    frames = {}
    for index in set(frame_indices):
        frames[index] = decoded_frames[index]
        if boxes_path:
            x, y, width, height = boxes[index, 1:].astype(int).tolist()
            image = _segment_hand(read_image(paths[index]), x, y, width, height)
            frames[index] = extract_foreground_pixels(image, paths[index])
    return TransformedFrames([frames[index] for index in frame_indices], decoded_frames)


def _segment_hand(image: ndarray, x: int, y: int, width: int, height: int) -> ndarray:
    """Zero all of `image` except the largest connected region in the median-filtered box."""
    from scipy import ndimage

    box = np.s_[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
    hand_image = np.zeros_like(image)
    if image[box].any():
        crop = ndimage.median_filter(image[box], size=3, mode="nearest")
        regions, _ = ndimage.label(ndimage.grey_closing(crop > 0, size=7, mode="nearest"))
        largest_region = 1 + np.bincount(regions.ravel(), minlength=2)[1:].argmax()
        hand_image[box] = crop * (regions == largest_region)
    return hand_image
