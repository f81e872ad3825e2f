"""Locks that exclude the processes of all nodes of a shared file system.

`flock` is node-local or unavailable on many cluster file systems, so a lock is a lease: a file that
is created exclusively, and whose modification time the holder refreshes. The lease of a dead
process is taken over immediately on its node, and after `LEASE_SECONDS` from any other node.

A suspended process can lose its lease. A holder must therefore write to a private directory, or
call `check_lock_held` before it replaces a file.
"""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import SoftFileLease, Timeout

from motionfold.errors import InputError

logger = logging.getLogger(__name__)

LOCK_FILENAME = ".lease"
LEASE_SECONDS = 30.0  # Part of the lock protocol: filelock rejects a peer with another value.
HEARTBEAT_SECONDS = 2.0


class LockHeldError(InputError):
    """A running process holds the lock."""


@contextmanager
def hold_lock(lock_path: Path, target: Path, wait: bool = False) -> Iterator[SoftFileLease]:
    """Hold a lock within the context.

    Args:
        lock_path: the lock file, in an existing directory. It is removed on release.
        target: the path that the lock protects, for messages.
        wait: if True, wait as long as the holder is running.

    Raises:
        LockHeldError: if `wait` is False, as soon as another holder refreshes the lock.
    """
    lock = SoftFileLease(
        lock_path, lease_duration=LEASE_SECONDS, heartbeat_interval=HEARTBEAT_SECONDS
    )
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another process that has locked %s", target)
        _acquire_contended_lock(lock, target, wait)
    try:
        yield lock
    except FileNotFoundError:
        check_lock_held(lock)  # A process that takes over also moves the private directory.
        raise
    finally:
        lock.release()


@contextmanager
def lock_directory(directory: Path, wait: bool = False) -> Iterator[SoftFileLease]:
    """Create and lock `directory`. On exit, remove the created directories that are still empty.

    Args:
        directory: the directory to lock.
        wait: if True, wait as long as the holder is running, instead of raising `LockHeldError`.
    """
    with ExitStack() as stack:
        new_paths = takewhile(lambda path: not path.exists(), [directory, *directory.parents])
        for path in reversed(list(new_paths)):
            stack.callback(remove_empty_directory, path)
        directory.mkdir(parents=True, exist_ok=True)
        yield stack.enter_context(hold_lock(directory / LOCK_FILENAME, directory, wait))


def check_lock_held(lock: SoftFileLease) -> None:
    """Raise `InputError` if another process has taken over or removed the acquired `lock`."""
    lock_path = Path(lock.lock_file)
    owner = lock.owner  # None also after a transient read error, which is no loss of the lock.
    is_held = lock_path.exists() if owner is None else owner.token == lock.token
    if not is_held:
        raise InputError(
            f"This process has lost the lock {lock_path}, so it stops without writing. Either the "
            f"file was removed, or this process was suspended for over {LEASE_SECONDS:g} seconds "
            "and another took over. Run the same command again."
        )


def remove_empty_directory(directory: Path) -> None:
    """Remove `directory` if it exists and is empty."""
    with suppress(OSError):
        directory.rmdir()


def _acquire_contended_lock(lock: SoftFileLease, target: Path, wait: bool) -> None:
    last_heartbeat = _read_heartbeat(lock)
    deadline = time.monotonic() + 2 * LEASE_SECONDS
    while True:
        with suppress(Timeout):
            lock.acquire(timeout=HEARTBEAT_SECONDS / 4)
            return
        heartbeat = _read_heartbeat(lock)
        if heartbeat not in (None, last_heartbeat):
            if not wait:
                raise LockHeldError(
                    f"Another process has locked {target}. Wait for it to exit, or stop it."
                )
            last_heartbeat = heartbeat
            deadline = time.monotonic() + 2 * LEASE_SECONDS
        elif time.monotonic() > deadline:
            raise InputError(
                f"{lock.lock_file} is not refreshed, but cannot be taken over. If no process is "
                f"writing to {target}, remove that file."
            )


def _read_heartbeat(lock: SoftFileLease) -> int | None:
    """Return the modification time of the file of `lock`, or None if it does not exist."""
    try:
        # NFS revalidates its cached attributes on open, but not on stat.
        with Path(lock.lock_file).open("rb") as file:
            return os.fstat(file.fileno()).st_mtime_ns
    except FileNotFoundError:
        return None
