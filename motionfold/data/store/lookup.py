"""Name the store of a dataset's current files, and find stores in the cache directory."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from motionfold.data.files import get_file_signature
from motionfold.data.sources import Contents
from motionfold.data.store.cache import PARTIAL_SUFFIX
from motionfold.data.store.cached_values import get_entry_directory, load_cached_value
from motionfold.data.store.manifest import MANIFEST_FILENAME, STORE_FORMAT
from motionfold.data.store.memmap import MemmapVideoStore
from motionfold.utils.hashing import DIGEST_LENGTH, compute_digest

_DIGIT = re.compile(r"\d")


def make_store_prefix(dataset_name: str, root: Path) -> str:
    """Return the start of the names of all stores of `dataset_name` that are built from `root`."""
    return f"{dataset_name}-{compute_digest(str(root))}"


def get_store_version(store_directory: Path) -> str:
    """Return the version of a cached or staged store, which ends the name of `store_directory`."""
    return store_directory.name[-DIGEST_LENGTH:]


def select_store_directory(
    prefix: str, contents: Contents, cache_directory: Path, check_all_files: bool
) -> Path:
    """Return the directory, which may not exist, of the store for the current source files.

    The size and modification time of every path in `Source.files` are checked.

    Args:
        prefix: result of `make_store_prefix`.
        contents: videos to store.
        cache_directory: parent directory of the store.
        check_all_files: for a source that is a directory of frames, whether to check all of its
            files, or only the first and the last frame.
    """
    listing_version = _compute_listing_version(contents)
    listing_store = cache_directory / f"{prefix}-{listing_version}"
    directories = [source.files[0] for source in contents.sources if source.files[0].is_dir()]
    if not directories:
        return listing_store

    # Adding, removing or renaming a frame changes `listing_version`, so the names can be cached.
    boundary_paths = load_cached_value(
        get_entry_directory(cache_directory, "frame-listing", listing_version),
        lambda: [path for directory in directories for path in _list_boundary_files(directory)],
    )
    boundary_version, newest_time = _hash_signatures(listing_version, boundary_paths)
    name_prefix = f"{prefix}-{boundary_version}"
    newest_store = _find_newest_directory(cache_directory, f"{name_prefix}-*")
    if not check_all_files:
        if newest_store:
            return newest_store
        if _is_built_after(listing_store, newest_time):
            return listing_store

    version, newest_time = _hash_signatures(listing_version, _list_all_files(directories))
    if not newest_store and _is_built_after(listing_store, newest_time):
        return listing_store
    store_directory = cache_directory / f"{name_prefix}-{version}"
    if newest_store != store_directory:
        with suppress(OSError):  # If it exists, the next boundary check must select this store.
            os.utime(store_directory / MANIFEST_FILENAME)
    return store_directory


def find_latest_store(
    dataset_name: str, root: Path, cache_directory: Path
) -> MemmapVideoStore | None:
    """Open the newest store of `dataset_name` in `cache_directory` that was built from `root`."""
    pattern = f"{make_store_prefix(dataset_name, root)}-*"
    directory = _find_newest_directory(cache_directory, pattern)
    return MemmapVideoStore(directory) if directory else None


def find_store_by_version(version: str, cache_directory: Path) -> MemmapVideoStore | None:
    """Open the store with `version` in `cache_directory`, or return None if there is none."""
    directory = _find_newest_directory(cache_directory, f"*-{version}")
    return MemmapVideoStore(directory) if directory else None


def _find_newest_directory(cache_directory: Path, pattern: str) -> Path | None:
    manifest_paths = [
        path
        for path in cache_directory.glob(f"{pattern}/{MANIFEST_FILENAME}")
        if path.parent.suffix != PARTIAL_SUFFIX
    ]
    return max(manifest_paths, key=os.path.getmtime).parent if manifest_paths else None


def _is_built_after(store_directory: Path, time_ns: int) -> bool:
    """Return whether `store_directory` exists and was completed after `time_ns`.

    This is the only available check for a store whose name does not cover the frame files.
    """
    manifest_path = store_directory / MANIFEST_FILENAME
    return manifest_path.exists() and manifest_path.stat().st_mtime_ns >= time_ns


def _compute_listing_version(contents: Contents) -> str:
    """Hash the options, the video metadata and the signatures of the paths of `contents`."""
    intrinsics = list(contents.camera.to_dict().values()) if contents.camera else None
    options = [STORE_FORMAT, contents.revision, intrinsics, contents.skeletons, contents.max_points]
    hasher = hashlib.sha256(json.dumps(options).encode())
    get_cached_signature = functools.cache(get_file_signature)  # Videos may share one archive.
    for source in contents.sources:
        signatures = [(str(path), get_cached_signature(path)) for path in source.files]
        hasher.update(json.dumps([source.video.to_dict(), signatures]).encode())
    return hasher.hexdigest()[:DIGEST_LENGTH]


def _hash_signatures(listing_version: str, paths: Iterable[str]) -> tuple[str, int]:
    """Return a hash of `listing_version` and the signatures of `paths`, and their newest time."""
    hasher = hashlib.sha256(listing_version.encode())
    newest_time = 0
    for path in paths:
        size, modification_time = get_file_signature(path)
        hasher.update(f"{size} {modification_time},".encode())
        newest_time = max(newest_time, modification_time)
    return hasher.hexdigest()[:DIGEST_LENGTH], newest_time


def _list_all_files(directories: Sequence[Path]) -> Iterator[str]:
    for directory in directories:
        yield from (f"{directory}{os.sep}{name}" for name in _list_file_names(directory))


def _list_boundary_files(directory: Path) -> list[str]:
    frame_names = list(filter(_DIGIT.search, _list_file_names(directory)))
    return [str(directory / name) for name in frame_names[:1] + frame_names[-1:]]


def _list_file_names(directory: Path) -> list[str]:
    """Return the visible names in `directory`, in an order in which 2.png precedes 10.png."""
    try:
        names = os.listdir(directory)  # noqa: PTH208 (a Path for each frame is slow)
    except OSError:  # The reader reports the error.
        return []
    visible_names = [name for name in names if not name.startswith(".")]
    return sorted(visible_names, key=lambda name: (len(name), name))
