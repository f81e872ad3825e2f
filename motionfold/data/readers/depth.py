"""Convert depth videos to the (column, row, depth) of each frame's nonzero pixels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy import ndarray

from motionfold.data.camera import Camera
from motionfold.data.readers.errors import CORRUPT_FILE_HINT
from motionfold.data.readers.matlab import read_variable
from motionfold.data.sources import Contents, Frames, Source
from motionfold.data.video_hashes import HashedFrames, TransformedFrames
from motionfold.errors import InputError


def read_mat_video(path: Path, variable: str, image_shape: tuple[int, int]) -> list[ndarray]:
    """Return the foreground pixels (n, 3) of each frame of a depth video in a MATLAB file.

    Args:
        path: MATLAB file.
        variable: name of an array (height, width, frames).
        image_shape: expected height and width.
    """
    depth_video = np.moveaxis(np.atleast_3d(read_variable(path, variable)), -1, 0)
    return extract_video_pixels(depth_video, path, image_shape)


def extract_video_pixels(
    depth_video: ndarray, path: Path, image_shape: tuple[int, int]
) -> list[ndarray]:
    """Return the foreground pixels (n, 3) of each frame of `depth_video`.

    Args:
        depth_video: (frames, height, width).
        path: file that contains the video, for error messages.
        image_shape: expected height and width.
    """
    if depth_video.shape[1:] != image_shape or depth_video.dtype.kind not in "uif":
        raise InputError(
            f"{path} contains {depth_video.dtype} frames of shape {depth_video.shape[1:]}, "
            f"expected {image_shape[0]} x {image_shape[1]} depth images. Use the dataset's "
            "original file."
        )
    return [
        extract_foreground_pixels(image, f"{path}, frame {frame_index}")
        for frame_index, image in enumerate(depth_video)
    ]


def extract_foreground_pixels(image: ndarray, location: object) -> ndarray:
    """Return the nonzero pixels of `image` as uint16 (column, row, depth), in row-major order.

    `location` identifies the image in error messages.
    """
    rows, columns = np.divmod(np.flatnonzero(image != 0), image.shape[1])
    depths = image[rows, columns]
    if depths.dtype != np.uint16:
        is_valid = (depths > 0) & (depths < 2**16) & (depths == np.floor(depths))
        if not is_valid.all():
            raise InputError(
                f"{location}: a depth must be a finite integer from 0 to 65535, got "
                f"{depths[is_valid.argmin()]}. {CORRUPT_FILE_HINT}"
            )
    return np.stack([columns, rows, depths], axis=1, dtype=np.uint16, casting="unsafe")


def create_depth_contents(
    sources: list[tuple[Source, bool]], camera: Camera, max_points: int | None = None
) -> Contents:
    """Return the contents of a dataset whose videos may be depth images or point clouds.

    Pixels need half the storage of coordinates, so they are back-projected only if another source
    returns coordinates.

    Args:
        sources: pairs of a source and whether it returns pixels instead of coordinates.
        camera: intrinsics of the depth images.
        max_points: maximum number of points stored per frame.
    """
    if all(is_depth for _, is_depth in sources):
        return Contents([source for source, _ in sources], camera, max_points=max_points)
    point_sources = [
        replace(source, read=partial(_read_as_points, source.read, camera)) if is_depth else source
        for source, is_depth in sources
    ]
    return Contents(point_sources, max_points=max_points)


def _read_as_points(read_pixels: Callable[[], Frames], camera: Camera) -> Frames:
    pixels = HashedFrames(read_pixels())
    return TransformedFrames([camera.back_project(frame) for frame in pixels], pixels)
