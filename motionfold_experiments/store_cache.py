"""List and remove the prepared stores in the cache directory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from motionfold.data.store import MANIFEST_FILENAME, StoreManifest, read_manifest
from motionfold.data.store.cache import (
    PARTIAL_SUFFIX,
    get_cache_directory,
    list_cache_entries,
    remove_cache_entry,
)
from motionfold.errors import InputError
from motionfold.utils.os_errors import convert_os_errors

logger = logging.getLogger("motionfold")


@dataclass(frozen=True)
class CacheEntry:
    """One directory in the cache.

    Attributes:
        name: name of the directory.
        byte_count: total size of its files.
        status: "unfinished" if its preparation is running or was interrupted, "unreadable" if its
            manifest is corrupt or has a newer format, and otherwise "complete".
        manifest: the manifest of a complete store. None for other entries, such as the demo data.
    """

    name: str
    byte_count: int
    status: Literal["complete", "unfinished", "unreadable"]
    manifest: StoreManifest | None = None


@dataclass(frozen=True)
class CacheListing:
    """The cache `directory` and its `entries`."""

    directory: Path
    entries: list[CacheEntry]


@convert_os_errors()
def list_cache(cache_directory: str | None = None) -> CacheListing:
    """List the entries of the cache.

    Args:
        cache_directory: by default $MOTIONFOLD_CACHE, or else the platform's cache directory.
    """
    directory = get_cache_directory(cache_directory)
    return CacheListing(directory, [_read_entry(path) for path in list_cache_entries(directory)])


@convert_os_errors()
def clean_cache(
    cache_directory: str | None = None, entry_names: Sequence[str] = ()
) -> CacheListing:
    """Remove entries from the cache, and list the remaining ones.

    A removed store is prepared again when a run needs it.

    Args:
        cache_directory: by default $MOTIONFOLD_CACHE, or else the platform's cache directory.
        entry_names: names of the entries to remove, as listed.
    """
    directory = get_cache_directory(cache_directory)
    paths = {path.name: path for path in list_cache_entries(directory)}
    for name in entry_names:
        if name not in paths:
            raise InputError(
                f"{directory} has no {name}. Run `motionfold cache` to list the names."
            )
    for name in dict.fromkeys(entry_names):
        if not remove_cache_entry(paths[name]):
            raise InputError(f"Another process is preparing {name}. Stop that process first.")
        logger.info("Removed %s", name)
    return list_cache(cache_directory)


def _read_entry(directory: Path) -> CacheEntry:
    name = directory.name
    byte_count = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    if directory.suffix == PARTIAL_SUFFIX:
        return CacheEntry(name, byte_count, status="unfinished")
    if not (directory / MANIFEST_FILENAME).exists():
        return CacheEntry(name, byte_count, status="complete")
    try:
        return CacheEntry(name, byte_count, status="complete", manifest=read_manifest(directory))
    except InputError:
        return CacheEntry(name, byte_count, status="unreadable")
