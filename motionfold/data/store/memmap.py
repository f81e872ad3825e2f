"""Read a prepared store through memory maps."""

from pathlib import Path
from typing import Any, override

import numpy as np
from numpy import ndarray

from motionfold.data.store.base import VideoStore
from motionfold.data.store.manifest import (
    FRAMES_FILENAME,
    POINTS_FILENAME,
    read_manifest,
    wrap_store_errors,
)


class MemmapVideoStore(VideoStore):
    """A read-only, memory-mapped store.

    Args:
        directory: directory that `prepare_store` built.
    """

    def __init__(self, directory: Path) -> None:
        manifest = read_manifest(directory)
        with wrap_store_errors(directory):
            frame_offsets = np.load(directory / FRAMES_FILENAME, mmap_mode="r")
            shape = (int(frame_offsets[-1]), 3)
            points = np.memmap(directory / POINTS_FILENAME, manifest.dtype, mode="r", shape=shape)
        # Slicing an ndarray is several times faster than slicing a memmap.
        self._frame_offsets = frame_offsets.view(ndarray)
        self._points = points.view(ndarray)
        self.directory = directory
        self.dtype = points.dtype
        self.dataset_name = manifest.dataset_name
        self.version = manifest.version
        self.camera = manifest.camera
        self.videos = manifest.videos
        self.lengths = np.array(manifest.lengths)
        self.repaired_frame_count = sum(manifest.repaired_frame_counts.values())
        self.skipped_videos = manifest.skipped_videos
        self.hashes = manifest.hashes
        self.file_hashes = manifest.file_hashes
        self.joint_names = manifest.joint_names
        self._video_offsets = [0, *np.cumsum(self.lengths).tolist()]

    @override
    def get_frame_points(self, video_index: int, frame_index: int) -> ndarray:
        index = self._video_offsets[video_index] + frame_index
        offsets = self._frame_offsets
        return self._points[offsets.item(index) : offsets.item(index + 1)]

    @override
    def get_video_points(self, video_index: int) -> ndarray:
        start, stop = self._frame_offsets[self._video_offsets[video_index : video_index + 2]]
        return self._points[start:stop]

    def __reduce__(self) -> tuple[Any, ...]:
        # A process that is not forked maps the files again, instead of receiving a copy of them.
        return MemmapVideoStore, (self.directory,)
