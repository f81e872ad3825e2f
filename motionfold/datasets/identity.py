"""Identify videos, splits and datasets by their content, and detect leakage between splits."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from motionfold.data.sources import Split
from motionfold.data.store import VideoStore
from motionfold.datasets.base import Splits
from motionfold.errors import InputError
from motionfold.utils.hashing import compute_digest


class VideoKeys(NamedTuple):
    """The values by which a checkpoint or an export can refer to a video.

    Attributes:
        name: name of the video. The earliest checkpoints have only this.
        content_hash: hash of the decoded frames.
        origin_hash: for custom data, a hash of the files' bytes. For a standard dataset, a hash of
            the name and the length, which also matches a conversion of the video to coordinates.
    """

    name: str
    content_hash: str
    origin_hash: str


def get_video_keys(store: VideoStore, video_index: int) -> VideoKeys:
    """Return the keys of video `video_index` of `store`."""
    name = store.videos[video_index].name
    if store.file_hashes:
        origin_hash = store.file_hashes[video_index]
    else:
        origin_hash = compute_digest(f"{name}:{store.lengths[video_index]}")
    return VideoKeys(name, store.hashes[video_index].decoded, origin_hash)


def collect_hashes(videos: Iterable[VideoKeys]) -> set[str]:
    """Return the content hashes and the origin hashes of `videos`."""
    return {value for video in videos for value in (video.content_hash, video.origin_hash)}


def find_leaked_videos(videos: Iterable[VideoKeys], training_hashes: Collection[str]) -> list[str]:
    """Return the names of the `videos` whose hashes or hashed name are among `training_hashes`."""
    known_hashes = set(training_hashes)
    return [
        video.name
        for video in videos
        if known_hashes & {video.content_hash, video.origin_hash, compute_digest(video.name)}
    ]


def check_no_duplicate_videos(store: VideoStore, splits: Splits) -> None:
    """Raise `InputError` if one video of `store` has copies in two of `splits`."""
    first_copies: dict[str, tuple[Split, int]] = {}
    for split, video_indices in splits.items():
        for video_index in video_indices:
            for video_hash in store.hashes[video_index]:
                first_split, first_index = first_copies.setdefault(video_hash, (split, video_index))
                if first_split != split:
                    raise InputError(
                        f"{store.videos[first_index].name} ({first_split}) and "
                        f"{store.videos[video_index].name} ({split}) are the same video. Remove "
                        "one of them."
                    )


def compute_split_hash(
    store: VideoStore, labels: Mapping[int, int | ndarray], class_names: Sequence[str]
) -> str:
    """Hash the stored points, the label and the subject of each video in a split, in order.

    Args:
        store: the prepared videos.
        labels: class index or per-frame class indices, by index in `store`.
        class_names: class names in label order.
    """
    videos = [
        [store.hashes[index].stored, np.asarray(label).tolist(), store.videos[index].subject]
        for index, label in labels.items()
    ]
    return compute_digest([class_names, videos])


def compute_store_hash(store: VideoStore) -> str:
    """Hash the stored points of each video in `store`, and the metadata that selects its split."""
    pairs = zip(store.videos, store.hashes, strict=True)
    return compute_digest([[video.to_dict(), hashes.stored] for video, hashes in pairs])
