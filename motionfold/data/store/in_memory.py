"""A store of one video that is not written to disk."""

from typing import override

import numpy as np
from numpy import ndarray

from motionfold.data.camera import Camera
from motionfold.data.sources import Video
from motionfold.data.store.base import VideoStore


class InMemoryVideoStore(VideoStore):
    """A store that contains one unlabeled video, at index 0.

    Args:
        frames: points (n, 3) of each frame, as `encode_frames` yields them.
        camera: intrinsics, if the points are pixels.
    """

    def __init__(self, frames: list[ndarray], camera: Camera | None) -> None:
        self._frames = frames
        self.camera = camera
        self.dtype = np.dtype(np.uint16 if camera else np.float32)
        self.videos = [Video(name="", label="", subject="")]
        self.lengths = np.array([len(frames)])

    @override
    def get_frame_points(self, video_index: int, frame_index: int) -> ndarray:
        return self._frames[frame_index]

    @override
    def get_video_points(self, video_index: int) -> ndarray:
        return np.concatenate(self._frames).astype(self.dtype)
