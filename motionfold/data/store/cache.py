"""The user's cache directory, whose entries are created and removed atomically."""

import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, contextmanager
from glob import escape
from pathlib import Path

from platformdirs import user_cache_path

from motionfold.data.store.manifest import (
    FRAMES_FILENAME,
    MANIFEST_FILENAME,
    POINTS_FILENAME,
)
from motionfold.data.store.memmap import MemmapVideoStore
from motionfold.errors import InputError
from motionfold.utils.locks import LockHeldError, hold_lock
from motionfold.utils.os_errors import convert_os_errors

logger = logging.getLogger(__name__)

PARTIAL_SUFFIX = ".partial"
_PARTIAL_SUFFIX_PATTERN = r"(\.[0-9a-f]{8})?\.partial"  # Version 0.2 wrote no token.
_ENTRY_NAME_PATTERN = re.compile(rf"[\w-]+-[0-9a-f]{{12}}({_PARTIAL_SUFFIX_PATTERN})?")


def get_cache_directory(requested_directory: str | Path | None = None) -> Path:
    """Return `requested_directory`, else $MOTIONFOLD_CACHE, else the platform's cache directory."""
    directory = (
        requested_directory or os.environ.get("MOTIONFOLD_CACHE") or user_cache_path("motionfold")
    )
    return Path(directory).expanduser().resolve()


@contextmanager
def create_directory_atomically(
    directory: Path, parameter: str = "data.cache_dir"
) -> Iterator[Path | None]:
    """Yield a staging directory, and rename it to `directory` when the block succeeds.

    The staging directory keeps the files of an interrupted attempt. Of several concurrent
    processes, on any nodes, one builds and the others wait.

    Args:
        directory: directory to create. If it exists, None is yielded and nothing is written.
        parameter: config key that selects the parent directory, for error messages.
    """
    if directory.is_dir():
        yield None
        return
    with convert_os_errors(directory.parent, parameter):
        directory.parent.mkdir(parents=True, exist_ok=True)
        with _lock_entry(directory, wait=True):
            if directory.is_dir():
                yield None
                return
            staging_directory = _claim_staging_directory(directory)
            try:
                yield staging_directory
            except BrokenExecutor as error:
                raise InputError(
                    f"A worker process that prepares {directory} was killed, probably for lack of "
                    "memory. Provide more memory, then run the same command to resume."
                ) from error
            for path in filter(Path.is_file, staging_directory.rglob("*")):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            staging_directory.rename(directory)


def copy_to_local_disk(store: MemmapVideoStore, stage_directory: Path) -> MemmapVideoStore:
    """Open a copy of `store` under `stage_directory`. Concurrent processes share one copy."""
    copy_directory = stage_directory.resolve() / f"staged-{store.version}"
    with create_directory_atomically(copy_directory, "data.stage_dir") as staging_directory:
        if staging_directory:
            logger.info("Copying the store to %s", copy_directory)
            for name in (MANIFEST_FILENAME, POINTS_FILENAME, FRAMES_FILENAME):
                shutil.copyfile(store.directory / name, staging_directory / name)
    return MemmapVideoStore(copy_directory)


def list_cache_entries(cache_directory: Path) -> list[Path]:
    """Return the complete and partial entries of `cache_directory`, whose names end in a hash."""
    return [
        path
        for path in sorted(cache_directory.glob("*"))
        if _ENTRY_NAME_PATTERN.fullmatch(path.name) and path.is_dir()
    ]


def remove_cache_entry(entry: Path) -> bool:
    """Delete the directory `entry` and return True, or return False if a process is building it."""
    try:
        with _lock_entry(entry, wait=False):
            # Rename first, so that an interrupted removal leaves no entry that appears complete.
            trash_path = entry.with_name(f".{_get_complete_name(entry)}.removed")
            shutil.rmtree(trash_path, ignore_errors=True)
            if entry.exists():
                shutil.rmtree(entry.rename(trash_path))
    except LockHeldError:
        return False
    return True


def _claim_staging_directory(directory: Path) -> Path:
    """Return a staging directory with a new name, which has the files of an interrupted attempt.

    A suspended process that has lost the lock knows only the previous name, so it can neither open
    these files nor publish them.
    """
    name = directory.name
    staging_directory = directory.with_name(f"{name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    for path in directory.parent.glob(f"{escape(name)}*{PARTIAL_SUFFIX}"):
        if _get_complete_name(path) == name:
            return path.rename(staging_directory)
    staging_directory.mkdir()
    return staging_directory


def _get_complete_name(entry: Path) -> str:
    return re.sub(f"{_PARTIAL_SUFFIX_PATTERN}$", "", entry.name)


def _lock_entry(entry: Path, wait: bool) -> AbstractContextManager[object]:
    return hold_lock(entry.with_name(f".{_get_complete_name(entry)}.lease"), entry, wait)
