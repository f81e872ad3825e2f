"""Find the store of a dataset's files in the cache, or build it."""

import logging
import shutil
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from rich.filesize import decimal

from motionfold.data.sources import Contents
from motionfold.data.store.cache import (
    PARTIAL_SUFFIX,
    create_directory_atomically,
    remove_cache_entry,
)
from motionfold.data.store.encoding import EncodedVideo, encode_video
from motionfold.data.store.lookup import (
    get_store_version,
    make_store_prefix,
    select_store_directory,
)
from motionfold.data.store.memmap import MemmapVideoStore
from motionfold.data.store.migration import load_missing_hashes
from motionfold.data.store.parallel import encode_in_chunks
from motionfold.data.store.writer import StoreWriter
from motionfold.errors import InputError

logger = logging.getLogger(__name__)

MIN_VIDEOS_FOR_SIZE_ESTIMATE = 64
SIZE_SAMPLE_COUNT = 8
MAX_ERRORS_IN_MESSAGE = 20


def prepare_store(
    dataset_name: str,
    root: Path,
    contents: Contents,
    cache_directory: Path,
    skip_bad_files: bool = False,
    check_all_files: bool = False,
) -> MemmapVideoStore:
    """Open the store of exactly these `contents`, and build it first if it does not exist.

    An interrupted build resumes from its last commit.

    Args:
        dataset_name: name of the dataset, which starts the name of the store.
        root: dataset directory.
        contents: videos to store.
        cache_directory: parent directory of the store.
        skip_bad_files: if True, omit unreadable videos instead of raising `InputError`.
        check_all_files: if True, check every file of a source that is a directory for changes,
            instead of its first and last file.
    """
    prefix = make_store_prefix(dataset_name, root)
    store_directory = select_store_directory(prefix, contents, cache_directory, check_all_files)
    with create_directory_atomically(store_directory) as staging_directory:
        if staging_directory:
            partial_directories = set(cache_directory.glob(f"{prefix}-*{PARTIAL_SUFFIX}"))
            for stale_directory in partial_directories - {staging_directory}:
                remove_cache_entry(stale_directory)  # Its source files changed; it cannot resume.
            writer = StoreWriter(staging_directory, contents, retry_errors=not skip_bad_files)
            estimated_bytes = _estimate_remaining_bytes(writer)
            if estimated_bytes is not None:
                _check_disk_space(cache_directory, estimated_bytes)
            _log_preparation(dataset_name, store_directory, writer, estimated_bytes)
            with closing(encode_in_chunks(contents, writer.committed_count)) as chunks:
                for results in chunks:
                    writer.commit_videos(results)
            _check_read_errors(writer.read_errors, len(contents.sources), skip_bad_files)
            writer.finalize_store(dataset_name, root, get_store_version(store_directory))
    store = MemmapVideoStore(store_directory)
    _check_read_errors(store.skipped_videos, len(contents.sources), skip_bad_files)
    # Decoding NTU again takes hours, and the names of a standard dataset also identify its videos.
    needs_decoding = contents.has_custom_names or bool(check_all_files and contents.max_points)
    load_missing_hashes(store, cache_directory, contents if needs_decoding else None)
    return store


def _estimate_remaining_bytes(writer: StoreWriter) -> int | None:
    """Extrapolate the size of the uncommitted videos from a sample, unless there are too few."""
    contents = writer.contents
    sources = contents.sources[writer.committed_count :]
    if len(sources) <= MIN_VIDEOS_FOR_SIZE_ESTIMATE:
        return None
    step = len(sources) // SIZE_SAMPLE_COUNT
    sampled_sources = sources[step // 2 :: step]
    results = (
        encode_video(source, contents.dtype, contents.skeletons, contents.max_points)
        for source in sampled_sources
    )
    sampled_bytes = sum(
        result.points.nbytes for result in results if isinstance(result, EncodedVideo)
    )
    return round(sampled_bytes * len(sources) / len(sampled_sources))


def _check_disk_space(cache_directory: Path, required_bytes: int) -> None:
    free_bytes = shutil.disk_usage(cache_directory).free
    if required_bytes > free_bytes:
        raise InputError(
            f"The store requires about {decimal(required_bytes)}, but {cache_directory} has "
            f"{decimal(free_bytes)} free. Change `data.cache_dir`, lower `data.stored_points`, or "
            "remove stores with `motionfold cache`."
        )


def _log_preparation(
    dataset_name: str, store_directory: Path, writer: StoreWriter, estimated_bytes: int | None
) -> None:
    committed_count = writer.committed_count
    logger.info(
        "Preparing %d videos of %s%s in %s%s",
        len(writer.contents.sources) - committed_count,
        dataset_name,
        f", after {committed_count} prepared earlier," if committed_count else "",
        store_directory,
        "" if estimated_bytes is None else f" (about {decimal(estimated_bytes)})",
    )


def _check_read_errors(
    read_errors: Mapping[str, str], video_count: int, skip_bad_files: bool
) -> None:
    """Raise `InputError` for `read_errors`, unless `skip_bad_files` is set and a video remains."""
    has_readable_videos = len(read_errors) < video_count
    if not read_errors or (skip_bad_files and has_readable_videos):
        return
    # One corrupt skeleton definition causes the same error for many videos.
    messages = list(dict.fromkeys(read_errors.values()))
    sentences = messages[:MAX_ERRORS_IN_MESSAGE]
    if overflow_messages := messages[MAX_ERRORS_IN_MESSAGE:]:
        logger.error("\n".join(overflow_messages))
        sentences.append(f"{len(overflow_messages)} more errors are logged above.")
    if has_readable_videos:
        sentences.append(
            f"Alternatively, set `data.skip_bad_files` to true to continue without "
            f"{len(read_errors)} of {video_count} videos."
        )
    raise InputError(" ".join(sentences))
