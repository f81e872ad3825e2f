"""Read NumPy's .npy and .npz files, without letting an embedded pickle run code."""

import math
import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, override

import numpy as np
from numpy import ndarray
from numpy.lib import format as npy_format

from motionfold.data.readers.errors import check_file_size, check_readable_file
from motionfold.errors import InputError

_ALLOWED_GLOBALS = {
    "ndarray": np.ndarray,
    "dtype": np.dtype,
    "_reconstruct": np.empty(0).__reduce__()[0],
}


class _ArrayUnpickler(pickle.Unpickler):
    """An unpickler that constructs only NumPy arrays."""

    @override
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in _ALLOWED_GLOBALS:
            return _ALLOWED_GLOBALS[name]
        raise pickle.UnpicklingError(f"its pickle uses {module}.{name}, but only arrays are loaded")


def read_array(path: Path) -> ndarray:
    """Return the memory-mapped array of a .npy file `path`, or the only array of a .npz file."""
    with check_readable_file(path):
        return _load_npy(path) if path.suffix.lower() == ".npy" else _load_only_member(path)


def read_npz_video(path: Path, key: str, unit: float = 1) -> list[ndarray]:
    """Return the points (n, 3) of each frame in the array `key` of `path`, times `unit`."""
    with check_readable_file(path):
        return [_convert_to_points(frame, path) * unit for frame in _load_member(path, key)]


def read_npz_frames(paths: Sequence[Path]) -> list[ndarray]:
    """Return the points (n, 3) in each of `paths`, which must be 0.npz, 1.npz and so on."""
    frames = []
    for frame_index, path in enumerate(paths):
        if int(path.stem) != frame_index:
            raise InputError(
                f"{path.parent} lacks frame {frame_index}.npz. Convert the video again."
            )
        with check_readable_file(path):
            frames.append(_convert_to_points(_load_member(path, "arr_0"), path))
    return frames


def _load_member(path: Path, key: str) -> ndarray:
    with zipfile.ZipFile(path) as archive:
        member_name = f"{key}.npy"
        if member_name not in archive.namelist():
            raise InputError(
                f"{path} has no array {key!r}, only {_list_keys(archive)}. Convert the video again."
            )
        check_file_size(path, archive.getinfo(member_name).file_size)
        with archive.open(member_name) as file:
            if _read_header(file, path).hasobject:
                return _unpickle_array(file)
            file.seek(0)
            return npy_format.read_array(file)


def _load_only_member(path: Path) -> ndarray:
    with zipfile.ZipFile(path) as archive:
        keys = _list_keys(archive)
    if len(keys) != 1:
        raise InputError(
            f"{path} contains the arrays {keys}, expected exactly one. Save only the video in it."
        )
    return _load_member(path, keys[0])


def _list_keys(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist()]


def _load_npy(path: Path) -> ndarray:
    with path.open("rb") as file:
        if _read_header(file, path).hasobject:
            return _unpickle_array(file)
    return np.load(path, mmap_mode="r")


def _read_header(file: IO[bytes], path: Path) -> np.dtype:
    """Read the .npy header of `file`, check the size that it declares, and return its dtype."""
    if npy_format.read_magic(file) == (1, 0):
        shape, _, dtype = npy_format.read_array_header_1_0(file)
    else:
        shape, _, dtype = npy_format.read_array_header_2_0(file)
    check_file_size(path, math.prod(shape) * dtype.itemsize)
    return dtype


def _unpickle_array(file: IO[bytes]) -> ndarray:
    # Python 3 needs Latin-1 to read the array bytes of a Python 2 pickle.
    return _ArrayUnpickler(file, encoding="latin1").load()


def _convert_to_points(frame: Any, path: Path) -> ndarray:
    points = np.asarray(frame, dtype=np.float32)
    if points.size and points.shape[1:] != (3,):
        raise InputError(
            f"{path} contains a frame of shape {points.shape}, expected (n, 3). Convert the video "
            "again."
        )
    return points.reshape(-1, 3)
