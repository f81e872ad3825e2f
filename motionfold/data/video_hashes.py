"""The content hash of a decoded video. It is stored in checkpoints, so it must not change.

The hash ignores what differs between copies of a video: the file format and number type, the order
of a frame's points or joints, points at the origin, empty frames and immediately repeated frames.
"""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from motionfold.data.sources import Frames

HASH_LENGTH = 16
# Odd 64-bit constants with well-distributed bits, from SplitMix64.
_AXIS_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], "u8")


class VideoHashes(NamedTuple):
    """The two hashes of one video.

    Attributes:
        decoded: hash of the frames before preprocessing and the point limit. It is equal for all
            copies of the video, so it detects leakage.
        stored: hash of the exact points that clips are read from, so it detects any change.
    """

    decoded: str
    stored: str


class HashedFrames(Sequence[ndarray]):
    """A view of decoded frames that hashes each on access, so that none is decoded twice.

    Args:
        frames: points (n, 3) of each frame.
    """

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._frame_hashes: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        frame = self._frames[index]
        if index not in self._frame_hashes:
            self._frame_hashes[index] = _hash_frame(frame)
        return frame

    def compute_hash(self) -> str:
        """Decode the frames that were not accessed, and return the hash of the video."""
        for index in range(len(self)):
            if index not in self._frame_hashes:
                self._frame_hashes[index] = _hash_frame(self._frames[index])
        nonempty_hashes = filter(None, (self._frame_hashes[index] for index in range(len(self))))
        distinct_hashes = [frame_hash for frame_hash, _ in groupby(nonempty_hashes)]
        return hash_arrays([np.array(distinct_hashes, "<u8")])


class TransformedFrames(Sequence[ndarray]):
    """Frames that a reader computed from other frames, which identify the video.

    Args:
        frames: the frames to store.
        decoded_frames: the frames as they were decoded from the files.
    """

    def __init__(self, frames: Frames, decoded_frames: HashedFrames) -> None:
        self._frames = frames
        self.decoded_frames = decoded_frames

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: Any) -> Any:
        return self._frames[index]


def hash_arrays(arrays: Iterable[ndarray]) -> str:
    """Return a hash of the bytes of `arrays`."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.ascontiguousarray(array))
    return hasher.hexdigest()[:HASH_LENGTH]


def hash_stored_points(points: ndarray, point_counts: Sequence[int]) -> str:
    """Return the `stored` hash of a video with `points` (n, 3) and `point_counts` per frame."""
    return hash_arrays([np.array(point_counts, "<i8"), points])


def _hash_frame(points: ndarray) -> int:
    """Return the sum modulo 2⁶⁴ of a hash of each of `points` (n, 3). The origin hashes to 0."""
    with np.errstate(over="ignore"):  # The encoder rejects coordinates beyond float32.
        coordinates = np.asarray(points).T.astype(np.float32, order="C")
    coordinates += 0  # Converts −0.0 to 0.0.
    hashes = np.zeros(len(points), np.uint64)
    for bits, multiplier in zip(coordinates.view(np.uint32), _AXIS_MULTIPLIERS, strict=False):
        hashes ^= bits
        hashes *= multiplier
        hashes ^= hashes >> 32
    return int(hashes.sum())
