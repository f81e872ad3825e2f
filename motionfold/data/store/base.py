"""The interface of a video store."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy import ndarray

from motionfold.data.camera import Camera
from motionfold.data.sources import Video
from motionfold.data.video_hashes import VideoHashes


class VideoStore:
    """The videos of a dataset, in a form from which clips can be read.

    Attributes:
        directory: directory that contains the stored files.
        dataset_name: name of the dataset.
        version: hash that changes whenever the source files change.
        dtype: type of the stored points.
        videos: metadata of each video. A video index is an index into this list.
        lengths: (videos,), the frame count of each video.
        camera: intrinsics, if the points are (column, row, depth) pixels instead of coordinates.
        repaired_frame_count: number of empty frames that were replaced (point clouds) or dropped
            (skeletons).
        skipped_videos: error message of each unreadable video that was omitted, by video name.
        hashes: content hashes of each video. For a store of an earlier release, it is empty until
            `load_missing_hashes` is called.
        file_hashes: for custom data, a hash of the bytes of each video's files.
        joint_names: names of the joints, if the source files specify them.
    """

    directory: Path
    dataset_name: str
    version: str
    dtype: np.dtype
    videos: list[Video]
    lengths: ndarray
    camera: Camera | None = None
    repaired_frame_count: int = 0
    skipped_videos: Mapping[str, str] = {}
    hashes: Sequence[VideoHashes] = ()
    file_hashes: Sequence[str] = ()
    joint_names: tuple[str, ...] | None = None

    @cached_property
    def subject_indices(self) -> ndarray:
        """The index of each video's subject among the distinct subjects, sorted as strings."""
        subjects = [str(video.subject) for video in self.videos]
        return np.unique(subjects, return_inverse=True)[1]

    def get_frame_points(self, video_index: int, frame_index: int) -> ndarray:
        """Return the points (n, 3), n ≥ 1, of frame `frame_index` of video `video_index`."""
        raise NotImplementedError

    def get_video_points(self, video_index: int) -> ndarray:
        """Return the concatenated points (n, 3) of all frames of video `video_index`."""
        raise NotImplementedError
