"""NTU RGB+D's masked depth videos."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple, override

from motionfold.data.camera import Camera
from motionfold.data.files import get_file_signature, make_dataset_not_found_error, walk_files
from motionfold.data.readers import npz, png
from motionfold.data.readers.depth import create_depth_contents
from motionfold.data.sources import Contents, Frames, Source, Video
from motionfold.data.video_hashes import HashedFrames, TransformedFrames
from motionfold.datasets.base import VideoDataset
from motionfold.datasets.formats import DecodedVideo, read_point_video
from motionfold.datasets.kinect import KINECT_512_424, KINECT_V2_IMAGE_SHAPE
from motionfold.datasets.ntu.protocol import VIDEO_NAME_PATTERN, NTUProtocol
from motionfold.errors import InputError
from motionfold.utils.hashing import compute_digest

_MILLIMETERS_PER_NPZ_UNIT = 65_535
_FIRST_FRAME_INDEX = 1
_VIDEO_NAME = re.compile(VIDEO_NAME_PATTERN, re.IGNORECASE)
_OTHER_MODALITY_ARCHIVE = re.compile(r"skeleton|_rgb_|_ir_|(?<!masked)_depth_s\d", re.IGNORECASE)
_OTHER_MODALITY_DIRECTORY_SUFFIXES = ("d_depth", "d_ir")


class _FileFormat(IntEnum):
    """The formats of a video, in order of precedence."""

    ZIP = 0
    DIRECTORY = 1
    NPZ = 2


class _VideoCopy(NamedTuple):
    file_format: _FileFormat
    path: Path
    reader: Callable[[], Frames]


class NTUDepthDataset(VideoDataset):
    """Describe masked depth PNGs, in directories or zip files, or the community's .npz files.

    Args:
        protocol: version of the dataset and its test split.
        max_points: maximum number of points stored per frame.
    """

    def __init__(self, protocol: NTUProtocol, max_points: int) -> None:
        self.protocol = protocol
        self.max_points = max_points
        self.name = f"ntu{protocol.class_count}-{max_points}"
        self.title = f"NTU {protocol.class_count}"
        self.class_names = protocol.class_names
        self.expected_video_count = 56_880 if protocol.class_count == 60 else 114_480

    @override
    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        copies_by_name = _find_copies(root, cache_directory)
        sources = []
        for name in sorted(copies_by_name):
            if _VIDEO_NAME.fullmatch(name) and self.protocol.includes_video(name):
                file_format, path, reader = _select_copy(name, copies_by_name[name])
                source = Source(self.protocol.parse_video_name(name, path), (path,), reader)
                is_depth = file_format is not _FileFormat.NPZ
                sources.append((source, is_depth))
        if not sources:
            example = "S001C001P001R001A001/MDepth-00000001.png, zip files of them, or its .npz"
            raise make_dataset_not_found_error(root, example)
        return create_depth_contents(sources, KINECT_512_424, self.max_points)

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        return [self.protocol.is_test_video(video) for video in videos]


def read_single_video(path: Path, camera: Camera | None) -> DecodedVideo | None:
    """Read the directory of frames or .npz file at `path`, or return None for any other file.

    `camera` overrides the dataset's intrinsics for depth images.
    """
    if path.is_dir():
        return read_point_video(path, camera or KINECT_512_424)
    if path.suffix.lower() == ".npz":
        return DecodedVideo(str(path), _read_npz_video(path))
    return None


def _read_npz_video(path: Path) -> Frames:
    frames = HashedFrames(npz.read_npz_video(path, "data"))
    return TransformedFrames([frame * _MILLIMETERS_PER_NPZ_UNIT for frame in frames], frames)


def _find_copies(root: Path, cache_directory: Path) -> dict[str, list[_VideoCopy]]:
    """Group the candidate videos under `root` by lowercase name, without entering any of them."""
    copies = defaultdict(list)
    for path in walk_files(root, leaf_pattern=_VIDEO_NAME):
        stem = path.stem.lower()
        suffix = path.suffix.lower()
        if suffix == ".zip" and not _OTHER_MODALITY_ARCHIVE.search(path.name):
            for directory in _list_archive(path, cache_directory):
                name = directory.rpartition("/")[2].lower()
                reader = partial(_read_zipped_video, path, directory)
                copies[name].append(_VideoCopy(_FileFormat.ZIP, path, reader))
        elif suffix == ".npz":
            copies[stem].append(_VideoCopy(_FileFormat.NPZ, path, partial(_read_npz_video, path)))
        elif not (suffix or path.parent.name.lower().endswith(_OTHER_MODALITY_DIRECTORY_SUFFIXES)):
            reader = partial(_read_directory_video, path)
            copies[stem].append(_VideoCopy(_FileFormat.DIRECTORY, path, reader))
    return copies


def _read_zipped_video(archive_path: Path, directory: str) -> Frames:
    return png.read_zipped_directory(
        archive_path, directory, KINECT_V2_IMAGE_SHAPE, _FIRST_FRAME_INDEX
    )


def _read_directory_video(directory: Path) -> Frames:
    return png.read_frame_directory(directory, KINECT_V2_IMAGE_SHAPE, _FIRST_FRAME_INDEX)


def _select_copy(name: str, copies: Sequence[_VideoCopy]) -> _VideoCopy:
    """Return the copy of video `name` in the preferred format, which must be unique."""
    preferred, *others = sorted(copies, key=lambda copy: (copy.file_format, copy.path))
    if others and others[0].file_format == preferred.file_format:
        raise InputError(
            f"{name.upper()} is in both {preferred.path} and {others[0].path}. Remove one copy, "
            "or set `data.root` to a directory that contains only one."
        )
    return preferred


def _list_archive(path: Path, cache_directory: Path) -> list[str]:
    """Return the video directories in the zip file `path`, cached because listing is slow."""
    # Imported here, so that reading a single video does not load the store's dependencies.
    from motionfold.data.store.cache import create_directory_atomically

    archive_digest = compute_digest([str(path), get_file_signature(path)])
    listing_directory = cache_directory / f"zip-listing-{archive_digest}"
    with create_directory_atomically(listing_directory) as staging_directory:
        if staging_directory:
            listing = json.dumps(png.list_zipped_directories(path))
            (staging_directory / "folders.json").write_text(listing)
    return json.loads((listing_directory / "folders.json").read_text())
