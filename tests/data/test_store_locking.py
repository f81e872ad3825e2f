"""Building and staging stores on file systems whose `flock` does not span nodes."""

import errno
import fcntl
import os
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest

from motionfold.data.sources import Contents, Source, Video
from motionfold.data.store import cache
from motionfold.data.store.prepare import prepare_store
from motionfold.errors import InputError
from motionfold.utils import locks

TIMEOUT_SECONDS = 60
ENTRY_NAME = "test-0123456789ab"


@pytest.fixture(autouse=True, params=["node-local flock", "no flock"])
def _mock_flock(request, monkeypatch):
    """Make `flock` succeed for every caller, as it does on different nodes, or fail with ENOSYS."""

    def call_flock(file_descriptor, operation):
        if request.param == "no flock":
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", call_flock)
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.02)


@pytest.fixture
def contention_event(monkeypatch):
    """Return an event that is set when a caller finds a lock held."""
    event = threading.Event()
    monkeypatch.setattr(locks.logger, "info", lambda *_: event.set())
    return event


def create_contents(root, read_frames):
    (root / "video").touch()
    return Contents([Source(Video("video", "wave", 1), (root / "video",), read_frames)])


def call_twice_concurrently(function):
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(function), pool.submit(function)]
    return [future.result() for future in futures]


def test_concurrent_builders_write_one_intact_store(tmp_path, contention_event):
    read_results = []

    def read_during_contention():
        read_results.append(contention_event.wait(TIMEOUT_SECONDS))
        return np.ones((2, 3, 3))

    contents = create_contents(tmp_path, read_during_contention)
    stores = call_twice_concurrently(
        lambda: prepare_store("test", tmp_path, contents, tmp_path / "cache")
    )
    assert read_results == [True]
    assert [store.get_video_points(0).tolist() for store in stores] == [[[1, 1, 1]] * 6] * 2
    assert list((tmp_path / "cache").iterdir()) == [stores[0].directory]


def test_concurrent_stagings_share_one_copy(tmp_path, contention_event, monkeypatch):
    contents = create_contents(tmp_path, lambda: np.ones((2, 3, 3)))
    store = prepare_store("test", tmp_path, contents, tmp_path / "cache")
    copy_file = shutil.copyfile
    copied_paths = []

    def copy_during_contention(source, destination):
        assert contention_event.wait(TIMEOUT_SECONDS)
        copied_paths.append(source)
        copy_file(source, destination)

    monkeypatch.setattr(shutil, "copyfile", copy_during_contention)
    copies = call_twice_concurrently(lambda: cache.copy_to_local_disk(store, tmp_path / "stage"))
    assert sorted(copied_paths) == sorted(store.directory.iterdir())
    assert copies[0].directory == copies[1].directory


def test_builder_takes_over_from_dead_process_on_other_node(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.2)
    lock_path = tmp_path / f".{ENTRY_NAME}.lease"
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "other-node")
        with locks.hold_lock(lock_path, tmp_path):
            stale_lease = lock_path.read_bytes()
    assert b"other-node" in stale_lease
    lock_path.write_bytes(stale_lease)
    # The soft lock and the staging directory of a killed process of version 0.2.
    (tmp_path / f".{ENTRY_NAME}.lock").write_text("12345\nother-node\n")
    (tmp_path / f"{ENTRY_NAME}.partial").mkdir()
    (tmp_path / f"{ENTRY_NAME}.partial/progress").write_text("half")
    with cache.create_directory_atomically(tmp_path / ENTRY_NAME):
        pass
    assert (tmp_path / ENTRY_NAME / "progress").read_text() == "half"


def test_builder_does_not_wait_forever_for_invalid_lock_file(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.1)
    (tmp_path / f".{ENTRY_NAME}.lease").touch()
    with (
        pytest.raises(InputError, match=r"\.lease is not refreshed.*remove that file"),
        cache.create_directory_atomically(tmp_path / ENTRY_NAME),
    ):
        pass


def test_builder_that_lost_its_lock_cannot_change_entry(tmp_path):
    def build_entry():
        with cache.create_directory_atomically(tmp_path / ENTRY_NAME) as staging_directory:
            (staging_directory / "points").write_text("successor")

    def build_entry_after_suspension():
        with cache.create_directory_atomically(tmp_path / ENTRY_NAME) as staging_directory:
            (tmp_path / f".{ENTRY_NAME}.lease").unlink()
            with ThreadPoolExecutor(1) as pool:
                pool.submit(build_entry).result()
            (staging_directory / "points").write_text("suspended")

    with pytest.raises(InputError, match="lost the lock"):
        build_entry_after_suspension()
    assert (tmp_path / ENTRY_NAME / "points").read_text() == "successor"


def test_removal_spares_entry_that_is_being_built(tmp_path):
    with cache.create_directory_atomically(tmp_path / ENTRY_NAME) as staging_directory:
        assert cache.list_cache_entries(tmp_path) == [staging_directory]
        with ThreadPoolExecutor(1) as pool:
            assert not pool.submit(cache.remove_cache_entry, staging_directory).result()
    assert cache.remove_cache_entry(tmp_path / ENTRY_NAME)
    assert not list(tmp_path.iterdir())


def test_killed_preparation_worker_raises_input_error(tmp_path):
    with (
        pytest.raises(InputError, match=r"worker process .* was killed"),
        cache.create_directory_atomically(tmp_path / ENTRY_NAME),
    ):
        raise BrokenProcessPool
