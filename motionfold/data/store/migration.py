"""Compute the video hashes of a store that an earlier release built. The store is not modified."""

import logging
from collections.abc import Sequence
from pathlib import Path

from motionfold.data.sources import Contents
from motionfold.data.store.base import VideoStore
from motionfold.data.store.cached_values import get_entry_directory, load_cached_value
from motionfold.data.store.encoding import EncodedVideo
from motionfold.data.store.parallel import encode_in_chunks
from motionfold.data.video_hashes import HashedFrames, VideoHashes, hash_stored_points

logger = logging.getLogger(__name__)


def load_missing_hashes(
    store: VideoStore, cache_directory: Path, contents: Contents | None = None
) -> None:
    """Set `store.hashes` if it is empty. The hashes are computed once, and then cached.

    Args:
        store: a store of any release.
        cache_directory: directory that caches the hashes.
        contents: the sources of `store`, to decode again. If None, the decoded hashes are computed
            from the stored points, which gives the same result unless a point limit or
            preprocessing changed the points.
    """
    if store.hashes:
        return
    source_entry = get_entry_directory(cache_directory, "video-hashes", [store.version, "sources"])
    if contents or source_entry.is_dir():
        records = load_cached_value(source_entry, lambda: _compute_hashes(store, contents))
    else:
        points_entry = get_entry_directory(cache_directory, "video-hashes", [store.version])
        records = load_cached_value(points_entry, lambda: _compute_hashes(store, None))
    store.hashes = [VideoHashes(*record) for record in records]


def _compute_hashes(store: VideoStore, contents: Contents | None) -> Sequence[VideoHashes]:
    logger.info("Hashing the %d videos of %s, once.", len(store.videos), store.directory)
    decoded_hashes = _hash_sources(contents) if contents else {}
    hashes = []
    for video_index, video in enumerate(store.videos):
        frame_indices = range(store.lengths[video_index])
        frames = [store.get_frame_points(video_index, index) for index in frame_indices]
        points = store.get_video_points(video_index)
        hashes.append(
            VideoHashes(
                decoded=decoded_hashes.get(video.name) or HashedFrames(frames).compute_hash(),
                stored=hash_stored_points(points, [len(frame) for frame in frames]),
            )
        )
    return hashes


def _hash_sources(contents: Contents) -> dict[str, str]:
    """Return the decoded hash of each readable video of `contents`, by name."""
    results = (result for chunk in encode_in_chunks(contents, start_index=0) for result in chunk)
    return {
        source.video.name: result.hashes.decoded
        for source, result in zip(contents.sources, results, strict=True)
        if isinstance(result, EncodedVideo)
    }
