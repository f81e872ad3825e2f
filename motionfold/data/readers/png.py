"""Read depth videos that consist of one 16-bit PNG per frame, in a directory or a zip file."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy import ndarray

from motionfold.data.readers.depth import extract_foreground_pixels
from motionfold.data.readers.errors import check_file_size, check_readable_file, wrap_parse_errors
from motionfold.errors import InputError

MAX_IMAGE_PIXELS = 2**24
_FRAME_NAME_PATTERN = re.compile(r"(?:m?depth[-_])?(\d+)(?:_depth)?\.png", re.IGNORECASE)
_INCOMPLETE_VIDEO_HINT = "Download, extract or save the video again."


def sort_frame_names(names: Iterable[str], first_index: int, location: object) -> list[str]:
    """Return those of the file `names` that are frames, sorted by frame index.

    Args:
        names: file names or zip member names.
        first_index: expected index of the first frame. The indices must be consecutive.
        location: path of the video, for error messages.
    """
    indexed_names = sorted(
        (int(match[1]), name)
        for name in names
        if (match := _FRAME_NAME_PATTERN.fullmatch(name.rpartition("/")[2]))
    )
    if not indexed_names:
        raise InputError(f"{location} contains no depth frames. {_INCOMPLETE_VIDEO_HINT}")
    for expected_index, (frame_index, _) in enumerate(indexed_names, start=first_index):
        if frame_index > expected_index:
            raise InputError(f"{location} lacks frame {expected_index}. {_INCOMPLETE_VIDEO_HINT}")
        if frame_index < expected_index:
            raise InputError(
                f"{location} has an unexpected frame {frame_index}. {_INCOMPLETE_VIDEO_HINT}"
            )
    return [name for _, name in indexed_names]


def list_frame_files(directory: Path, first_index: int) -> list[Path]:
    """Return the frames in `directory` in order. They must be numbered from `first_index`."""
    with wrap_parse_errors(directory):
        names = [path.name for path in directory.iterdir()]
    return [directory / name for name in sort_frame_names(names, first_index, directory)]


def read_depth_image(path: Path, shape: tuple[int, ...] | None) -> ndarray:
    """Return the uint16 image in `path`. `shape` is its expected (height, width), or None."""
    with check_readable_file(path):
        return _decode_depth_image(path.read_bytes(), shape, path)


def read_frame_directory(
    directory: Path, shape: tuple[int, int], first_index: int
) -> list[ndarray]:
    """Return the foreground pixels (n, 3) of each frame in `directory`.

    The frames must have `shape` (height, width), and be numbered from `first_index`.
    """
    return [
        extract_foreground_pixels(read_depth_image(path, shape), path)
        for path in list_frame_files(directory, first_index)
    ]


def list_zipped_directories(path: Path) -> list[str]:
    """Return the directories in the zip file `path` that contain frames."""
    _, names_by_directory = _open_zip(path)
    return sorted(names_by_directory)


def read_zipped_directory(
    path: Path, directory: str, shape: tuple[int, int], first_index: int
) -> list[ndarray]:
    """Return the foreground pixels (n, 3) of each frame in `directory` of the zip file `path`.

    The frames must have `shape` (height, width), and be numbered from `first_index`.
    """
    archive, names_by_directory = _open_zip(path)
    names = sort_frame_names(names_by_directory.get(directory, ()), first_index, path / directory)
    frames = []
    for name in names:
        member_path = path / name
        with wrap_parse_errors(member_path):
            check_file_size(member_path, archive.getinfo(name).file_size)
            image = _decode_depth_image(archive.read(name), shape, member_path)
            frames.append(extract_foreground_pixels(image, member_path))
    return frames


def _open_zip(path: Path) -> tuple[zipfile.ZipFile, dict[str, list[str]]]:
    with wrap_parse_errors(path):
        return _index_zip(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _index_zip(path: Path, mtime_ns: int) -> tuple[zipfile.ZipFile, dict[str, list[str]]]:
    """Open the zip file `path`, and group its frame names by directory.

    The result is cached by `path` and `mtime_ns`, because the index of a large archive takes
    seconds to read, and its videos are read consecutively.
    """
    archive = zipfile.ZipFile(path)
    names_by_directory = defaultdict(list)
    for name in archive.namelist():
        directory, _, file_name = name.rpartition("/")
        if _FRAME_NAME_PATTERN.fullmatch(file_name) and "__MACOSX" not in directory:
            names_by_directory[directory].append(name)
    return archive, names_by_directory


def _decode_depth_image(content: bytes, shape: tuple[int, ...] | None, path: Path) -> ndarray:
    from PIL import Image

    with Image.open(BytesIO(content), formats=["PNG"]) as image:
        if (
            (shape and (image.height, image.width) != shape)
            or image.mode != "I;16"
            or image.height * image.width > MAX_IMAGE_PIXELS
        ):
            size = f"{shape[1]} x {shape[0]}" if shape else f"up to {MAX_IMAGE_PIXELS:,} pixels"
            raise InputError(
                f"{path} is a {image.width} x {image.height} image of mode {image.mode}, not a "
                f"16-bit depth image of {size}. Use the sensor's depth frames."
            )
        image.verify()  # Decoding does not verify the checksums.
    with Image.open(BytesIO(content)) as image:
        return np.asarray(image)
