"""Read point clouds: one PLY, PCD or NumPy file per frame, or one NumPy array per video."""

import operator
import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy import ndarray

from motionfold.data.frames import LazyFrames
from motionfold.data.readers.errors import CORRUPT_FILE_HINT, check_readable_file
from motionfold.data.readers.npz import read_array
from motionfold.errors import InputError

MAX_FRAME_POINTS = 2**24  # Twice the pixel count of a 4K depth image.
MAX_PCD_POINT_VALUES = 4096  # PCL's largest descriptor has about 2,000.
_MAX_HEADER_BYTES = 2**16
_MAX_COMPRESSION_RATIO = 100  # Above that of LZF, which PCD files use.
_PCD_HEADER_LINE_COUNT = 10
_MAX_COLUMNS = 16
_DEPTH_IMAGE_HINT = "Save depth images as 16-bit PNG frames."
_DECLARED_COUNT_PATTERN = re.compile(
    rb"^\s*(?:element\s+\w+|points|width|height)\s+(\d+)", re.IGNORECASE | re.MULTILINE
)


def read_point_cloud(path: Path) -> ndarray:
    """Return the valid points of the PLY, PCD, .npy or .npz file `path`, as float32 (n, 3)."""
    suffix = path.suffix.lower()
    with check_readable_file(path):
        if suffix in (".npy", ".npz"):
            points = read_array(path)
            if points.size and not (points.ndim == 2 and 3 <= points.shape[1] <= _MAX_COLUMNS):
                raise InputError(
                    f"{path} has shape {points.shape}, expected (points, 3). {_DEPTH_IMAGE_HINT}"
                )
        else:
            header = _read_header(path)
            points = _read_ply(path, header) if suffix == ".ply" else _read_pcd(path)
        return _select_valid_points(points)


def read_point_cloud_video(path: Path) -> Sequence[ndarray]:
    """Return a lazy sequence of the valid points (n, 3) of each frame in a NumPy file.

    `path` contains an array (frames, points, 3 or more), or an object array of frames.
    """
    video = read_array(path)
    is_ragged = video.dtype == object
    message = f"{path} has shape {video.shape}, expected (frames, points, 3)."
    checked_frames = video if is_ragged else video[:1]
    if not video.ndim or not all(
        np.size(frame) == 0 or np.shape(frame)[1:] >= (3,) for frame in checked_frames
    ):
        raise InputError(message)
    if not is_ragged and (video.ndim != 3 or video.shape[2] > _MAX_COLUMNS):
        raise InputError(f"{message} {_DEPTH_IMAGE_HINT}")

    def read_frame(frame_index: int) -> ndarray:
        with check_readable_file(path):
            return _select_valid_points(video[frame_index])

    return LazyFrames(len(video), read_frame)


def _read_header(path: Path) -> bytes:
    """Return the header of a PLY or PCD file `path`, and reject an implausible point count."""
    with path.open("rb") as file:
        header = re.split(rb"(?m)^(?:end_header|DATA )", file.read(_MAX_HEADER_BYTES))[0]
    declared_count = max(map(int, _DECLARED_COUNT_PATTERN.findall(header)), default=0)
    if declared_count > min(MAX_FRAME_POINTS, _MAX_COMPRESSION_RATIO * path.stat().st_size):
        raise InputError(
            f"{path} declares {declared_count:,} points, which exceeds its file size or the limit "
            f"of {MAX_FRAME_POINTS:,} per frame. {CORRUPT_FILE_HINT}"
        )
    return header


def _read_ply(path: Path, header: bytes) -> ndarray:
    from trimesh.exchange.ply import load_ply

    match = re.search(rb"element\s+vertex\s+(\d+)", header)
    if not match:
        raise ValueError("the header has no vertex element")
    vertex_count = int(match[1])
    if not vertex_count:
        return np.empty((0, 3))
    # trimesh fails on comments that are not UTF-8, and on PCL's face element without properties.
    clean_header = re.sub(rb"(?m)^(comment.*|element face 0\s*?(?=\n(?!property)))\n", b"", header)
    file = BytesIO(clean_header + path.read_bytes()[len(header) :])
    points = load_ply(file, fix_texture=False, skip_materials=True)["vertices"]
    if len(points) != vertex_count:
        raise ValueError(f"expected {vertex_count} points, got {len(points)}")
    return points


def _read_pcd(path: Path) -> ndarray:
    from pypcd4 import PointCloud

    content = path.read_bytes()
    if re.search(rb"(?m)^DATA ascii", content[:_MAX_HEADER_BYTES]):
        # pypcd4 accepts only single spaces as separators.
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    _check_pcd_size(path, content)
    cloud = PointCloud.from_fileobj(BytesIO(content))
    points = cloud.numpy(("x", "y", "z"))
    if len(points) != cloud.metadata.points:
        raise ValueError(f"expected {cloud.metadata.points} points, got {len(points)}")
    return points


def _check_pcd_size(path: Path, content: bytes) -> None:
    """Reject a header that declares too much data, for which pypcd4 would allocate memory."""
    from pypcd4 import MetaData

    lines = [line.strip() for line in content[:_MAX_HEADER_BYTES].decode("latin1").split("\n")]
    lines = [line for line in lines if line and not line.startswith("#")][:_PCD_HEADER_LINE_COUNT]
    data_indices = [index for index, line in enumerate(lines) if line.startswith("DATA")]
    if not data_indices:
        raise ValueError(f"no DATA line ends the header within {_MAX_HEADER_BYTES:,} bytes")
    metadata = MetaData.parse_header(lines[: data_indices[0] + 1])
    if (value_count := sum(metadata.count)) > MAX_PCD_POINT_VALUES:
        raise InputError(
            f"{path} declares {value_count:,} values per point in COUNT, which exceeds the limit "
            f"of {MAX_PCD_POINT_VALUES:,}. Save it with only the fields x, y and z."
        )
    point_bytes = sum(map(operator.mul, metadata.size, metadata.count))
    if metadata.points * point_bytes > _MAX_COMPRESSION_RATIO * len(content):
        raise InputError(
            f"{path} declares {metadata.points:,} points of {point_bytes:,} bytes, which exceeds "
            f"its file size. {CORRUPT_FILE_HINT}"
        )


def _select_valid_points(points: ndarray) -> ndarray:
    """Return the first three columns of `points`, without the missing points.

    Sensors and padding mark a missing point with NaN or with (0, 0, 0).
    """
    points = np.asarray(points, np.float32)
    points = points[:, :3] if points.size else np.empty((0, 3), np.float32)
    return points[np.isfinite(points).all(axis=1) & points.any(axis=1)]
