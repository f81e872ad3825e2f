"""Validate, repair and shuffle the frames of a video for storage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from motionfold.data.readers.errors import CORRUPT_FILE_HINT
from motionfold.data.sources import Frames, Source
from motionfold.data.video_hashes import (
    HashedFrames,
    TransformedFrames,
    VideoHashes,
    hash_stored_points,
)
from motionfold.errors import InputError


class EncodedFrame(NamedTuple):
    """One frame as it is stored.

    Attributes:
        frame_index: index of the frame in the source video.
        points: (n, 3), n ≥ 1.
        is_repeated: True if the source frame is empty, so `points` are those of another frame.
    """

    frame_index: int
    points: ndarray
    is_repeated: bool


@dataclass(frozen=True)
class EncodedVideo:
    """One video as it is stored.

    Attributes:
        points: (n, 3), the concatenated points of all frames.
        point_counts: number of points of each frame.
        repaired_frame_count: number of empty frames that were replaced or dropped.
        hashes: content hashes of the video.
    """

    points: ndarray
    point_counts: list[int]
    repaired_frame_count: int
    hashes: VideoHashes


def encode_video(
    source: Source, dtype: str, skeletons: bool, max_points: int | None
) -> EncodedVideo | InputError:
    """Read and encode the video of `source`, with `dtype`, `skeletons` and `max_points`.

    `Contents` describes those three options. An `InputError` is returned instead of raised, so that
    one pass over a dataset finds all unreadable videos.
    """
    path = source.files[0]
    location = f"{source.video.name} in {path}" if path.suffix.lower() == ".zip" else path
    try:
        frames = source.read()
        if isinstance(frames, TransformedFrames):
            decoded_frames = frames.decoded_frames
        else:
            decoded_frames = HashedFrames(frames)
            frames = decoded_frames
        encoded_frames = list(
            encode_frames(frames, skeletons=skeletons, max_points=max_points, location=location)
        )
        decoded_hash = decoded_frames.compute_hash()
    except InputError as error:
        return error
    points = np.concatenate([frame.points for frame in encoded_frames])
    points = points.astype(dtype, order="C", copy=False)
    point_counts = [len(frame.points) for frame in encoded_frames]
    dropped_count = len(frames) - len(encoded_frames)
    repeated_count = sum(frame.is_repeated for frame in encoded_frames)
    return EncodedVideo(
        points=points,
        point_counts=point_counts,
        repaired_frame_count=dropped_count + repeated_count,
        hashes=VideoHashes(decoded_hash, hash_stored_points(points, point_counts)),
    )


def encode_frames(
    frames: Frames, *, skeletons: bool, max_points: int | None, location: object
) -> Iterator[EncodedFrame]:
    """Yield `frames` as they are stored.

    Args:
        frames: points (n, 3) of each frame.
        skeletons: if True, drop all-zero frames. Otherwise, shuffle each frame's points, and
            replace an empty frame with the previous one, or at the start with the next one.
        max_points: maximum number of points per frame. Ignored for skeletons.
        location: path or name of the video, for error messages.
    """
    rng = np.random.default_rng(0)  # The point order depends only on the video itself.
    last_nonempty_frame = None
    yielded_count = 0
    for frame_index, frame in enumerate(frames):
        is_nonempty = bool(frame.any())
        if is_nonempty:
            if not (np.abs(frame) <= np.finfo(np.float32).max).all():
                raise InputError(
                    f"{location}, frame {frame_index}: a coordinate is NaN or infinite. Fix or "
                    "remove the file."
                )
            last_nonempty_frame = frame
        if skeletons and is_nonempty:
            yield EncodedFrame(frame_index, frame, is_repeated=False)
        elif not skeletons and last_nonempty_frame is not None:
            for output_index in range(yielded_count, frame_index + 1):
                sample_indices = rng.permutation(len(last_nonempty_frame))[:max_points]
                yield EncodedFrame(
                    output_index,
                    last_nonempty_frame.take(sample_indices, axis=0),
                    is_repeated=not (is_nonempty and output_index == frame_index),
                )
            yielded_count = frame_index + 1
    if last_nonempty_frame is None:
        cause = "is all zeros" if skeletons else "has no points in any frame"
        raise InputError(
            f"{location} {cause}. Remove it, or check `data.cleanup` if it is set. "
            f"{CORRUPT_FILE_HINT}"
        )
