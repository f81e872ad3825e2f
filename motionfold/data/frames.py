"""A sequence of frames that are read on access."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy import ndarray


class LazyFrames(Sequence[ndarray]):
    """A sequence that reads each frame on access, so that a long video needs constant memory.

    Args:
        length: number of frames.
        read_frame: function that returns the frame at a non-negative index.
    """

    def __init__(self, length: int, read_frame: Callable[[int], ndarray]) -> None:
        self._frame_indices = range(length)
        self._read_frame = read_frame

    def __len__(self) -> int:
        return len(self._frame_indices)

    def __getitem__(self, index: Any) -> Any:
        return self._read_frame(self._frame_indices[index])
