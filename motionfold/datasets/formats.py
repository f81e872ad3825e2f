"""Read one video from a file format that belongs to no particular dataset."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from natsort import natsorted, ns
from numpy import ndarray

from motionfold.data.camera import Camera
from motionfold.data.frames import LazyFrames
from motionfold.data.readers import joint_tables, png, point_clouds
from motionfold.data.readers.depth import extract_foreground_pixels
from motionfold.data.readers.errors import wrap_parse_errors
from motionfold.errors import InputError

ARRAY_SUFFIXES = (".npy", ".npz")
FRAME_SUFFIXES = (".ply", ".pcd", ".png", *ARRAY_SUFFIXES)  # In order of precedence.
POINT_VIDEO_SUFFIXES = (*ARRAY_SUFFIXES, ".mat", ".bin")
SKELETON_SUFFIXES = (*ARRAY_SUFFIXES, ".mat", ".csv", ".tsv", ".txt", ".skeleton", ".amc")

# The plausible range of the longest side of a skeleton's bounding box.
MIN_BODY_SIZE_METERS = 0.01
MAX_BODY_SIZE_METERS = 10

# The plausible range of the principal point, as a fraction of the image size.
_MIN_PRINCIPAL_POINT_FRACTION = 0.35
_MAX_PRINCIPAL_POINT_FRACTION = 0.65


class DecodedVideo(NamedTuple):
    """The frames of one video, as read from its files.

    Attributes:
        name: path of the video, with a suffix if its file contains several videos.
        frames: one array (n, 3) per frame: pixels if `camera` is set, otherwise coordinates.
        camera: intrinsics of the depth images.
        joint_names: names of the joints, if the file gives them.
        source_frame_count: number of frames in the file, if `frames` may have been resampled.
    """

    name: str
    frames: Any
    camera: Camera | None = None
    joint_names: tuple[str, ...] | None = None
    source_frame_count: int | None = None


def read_point_video(path: Path, camera: Camera | None) -> DecodedVideo:
    """Read the array file or directory of frames at `path`. Depth images require `camera`."""
    if path.is_dir():
        return _read_frame_directory(path, camera)
    suffix = path.suffix.lower()
    if suffix in ARRAY_SUFFIXES:
        return DecodedVideo(str(path), point_clouds.read_point_cloud_video(path))
    if suffix in FRAME_SUFFIXES:
        hint = "It is a single frame, so pass its directory."
    else:
        hint = "See docs/your-data.md for the supported formats."
    raise InputError(f"{path} is not a point cloud or depth video. {hint}")


def read_skeleton_video(path: Path) -> DecodedVideo:
    """Read the joint array or joint table at `path`, as (frames, joints, 3)."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return DecodedVideo(str(path), joint_tables.read_joint_array(path))
    frames, joint_names = joint_tables.read_joint_table(path)
    return DecodedVideo(str(path), frames, joint_names=joint_names)


def list_frame_files(directory: Path) -> list[Path]:
    """Return the frame files of `directory` in natural order, in which 2 precedes 10."""
    with wrap_parse_errors(directory):
        paths = [path for path in directory.iterdir() if not path.name.startswith(".")]
    for suffix in FRAME_SUFFIXES:
        if frame_paths := [path for path in paths if path.suffix.lower() == suffix]:
            return _sort_frame_files(directory, frame_paths)
    raise InputError(
        f"{directory} contains no frame files ({', '.join(FRAME_SUFFIXES)}). Pass the file or "
        "directory of one video."
    )


def get_name_pattern(path: Path) -> str:
    """Return the lowercase stem of `path`, with each decimal or hexadecimal number as "#"."""
    return re.sub(r"[0-9a-f]{8,}(-[0-9a-f]+)*(\.\d+)?|\d+(\.\d+)?", "#", path.stem.lower())


def _sort_frame_files(directory: Path, paths: Sequence[Path]) -> list[Path]:
    name_patterns = sorted({get_name_pattern(path) for path in paths})
    if len(name_patterns) > 1:
        raise InputError(
            f"{directory} mixes frames with the name patterns {name_patterns[0]} and "
            f"{name_patterns[1]}. Keep only one numbered sequence in the directory."
        )
    # Stems with exactly one decimal point, such as 1.5 and 1.25, are timestamps.
    are_timestamps = all(re.fullmatch(r"[^.]*\d\.\d+[^.]*", path.stem) for path in paths)
    number_format = ns.FLOAT | ns.NOEXP if are_timestamps else ns.INT
    return natsorted(paths, key=lambda path: path.stem, alg=ns.IGNORECASE | number_format)


def _read_frame_directory(directory: Path, camera: Camera | None) -> DecodedVideo:
    paths = list_frame_files(directory)
    if paths[0].suffix.lower() != ".png":
        frames = LazyFrames(len(paths), lambda index: point_clouds.read_point_cloud(paths[index]))
        return DecodedVideo(str(directory), frames)
    if camera is None:
        raise InputError(
            f"{directory} contains depth images, which require the camera intrinsics fx, fy, cx "
            "and cy. Set `data.camera` for training, or `camera` for classification."
        )
    image_shape = png.read_depth_image(paths[0], None).shape
    _check_principal_point(camera, image_shape, paths[0])

    def read_frame(index: int) -> ndarray:
        image = png.read_depth_image(paths[index], image_shape)
        return extract_foreground_pixels(image, paths[index])

    return DecodedVideo(str(directory), LazyFrames(len(paths), read_frame), camera)


def _check_principal_point(camera: Camera, image_shape: tuple[int, ...], path: Path) -> None:
    height, width = image_shape
    if not all(
        _MIN_PRINCIPAL_POINT_FRACTION < fraction < _MAX_PRINCIPAL_POINT_FRACTION
        for fraction in (camera.cx / width, camera.cy / height)
    ):
        raise InputError(
            f"{path} is {width} x {height} pixels, but the camera's principal point ({camera.cx}, "
            f"{camera.cy}) is not near its center. Use the intrinsics for this image size."
        )
