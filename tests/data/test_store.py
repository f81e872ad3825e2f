"""Preparation, reuse and validation of stores."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from datamodules import MSRAction3D
from motionfold.data.sources import Contents, Source, Video
from motionfold.data.store import MemmapVideoStore, parallel
from motionfold.data.store.lookup import find_latest_store
from motionfold.data.store.prepare import prepare_store
from motionfold.errors import InputError
from tests.helpers.commands import REPOSITORY
from tests.helpers.msr_files import make_depth_video, write_dataset, write_video

KILLED_PREPARATION_SCRIPT = """
import os, signal, sys
from pathlib import Path

from motionfold.data.sources import Contents, Source, Video
from motionfold.data.store.prepare import prepare_store

def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)

root = Path(sys.argv[1])
source = Source(Video("video", "wave", 1), (root / "video",), kill_process)
prepare_store("test", root, Contents([source]), root / "cache")
"""

IMPORT_READERS_SCRIPT = """
import importlib, pkgutil, sys

import motionfold.data.store.prepare
import motionfold.data.transforms.preprocessing
from motionfold.data import readers

for module in pkgutil.iter_modules(readers.__path__, f"{readers.__name__}."):
    importlib.import_module(module.name)
assert not {"torch", "numba"} & set(sys.modules)
"""


def open_store(root, cache_directory):
    return MSRAction3D(root=str(root), cache_dir=str(cache_directory)).store


def create_single_video_contents(root, read):
    (root / "video").touch()
    return Contents([Source(Video("video", "wave", 1), (root / "video",), read)])


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in [directory, *directory.rglob("*")]}


def test_existing_store_is_reused_without_writes(tmp_path):
    root = write_dataset(tmp_path / "data")
    cache_directory = tmp_path / "cache"
    root_times = get_modification_times(root)
    store = open_store(root, cache_directory)
    cache_times = get_modification_times(cache_directory)
    assert open_store(root, cache_directory).directory == store.directory
    assert get_modification_times(root) == root_times
    assert get_modification_times(cache_directory) == cache_times


def test_changed_source_file_creates_new_store(tmp_path):
    write_video(tmp_path / "data", "a01_s01_e01", make_depth_video(4))
    old_store = open_store(tmp_path / "data", tmp_path / "cache")
    write_video(tmp_path / "data", "a01_s01_e01", make_depth_video(5))
    new_store = open_store(tmp_path / "data", tmp_path / "cache")
    assert MemmapVideoStore(old_store.directory).lengths.tolist() == [4]
    assert new_store.lengths.tolist() == [5]


def test_store_opens_without_source_files(tmp_path):
    root = write_dataset(tmp_path / "data")
    cache_directory = tmp_path / "cache"
    store = open_store(root, cache_directory)
    shutil.rmtree(root)
    assert open_store(root, cache_directory).directory == store.directory
    moved_directory = shutil.move(store.directory, tmp_path / "moved")
    assert open_store(moved_directory, cache_directory).videos == store.videos


def test_parallel_preparation_matches_serial_preparation(tmp_path, monkeypatch):
    root = write_dataset(tmp_path / "data")
    serial_store = open_store(root, tmp_path / "serial")
    monkeypatch.setattr(parallel, "MIN_PARALLEL_BYTES", 0)
    monkeypatch.setattr(parallel, "VIDEOS_PER_WORKER", 2)
    parallel_store = open_store(root, tmp_path / "parallel")
    for path in serial_store.directory.iterdir():
        assert (parallel_store.directory / path.name).read_bytes() == path.read_bytes()


def test_killed_preparation_leaves_no_store_and_retry_succeeds(tmp_path):
    cache_directory = tmp_path / "cache"
    contents = create_single_video_contents(tmp_path, lambda: np.ones((2, 3, 3)))
    command = [sys.executable, "-c", KILLED_PREPARATION_SCRIPT, tmp_path]
    assert subprocess.run(command, cwd=REPOSITORY).returncode == -signal.SIGKILL
    assert find_latest_store("test", tmp_path, cache_directory) is None
    assert list(cache_directory.glob("*.partial"))
    assert prepare_store("test", tmp_path, contents, cache_directory).lengths.tolist() == [2]
    assert not list(cache_directory.glob("*.partial"))


def test_concurrent_preparations_build_store_once(tmp_path):
    reader_pids = []

    def read_frames_slowly():
        reader_pids.append(os.getpid())
        time.sleep(0.3)
        return np.ones((2, 3, 3))

    contents = create_single_video_contents(tmp_path, read_frames_slowly)
    with ThreadPoolExecutor(3) as pool:
        futures = [
            pool.submit(prepare_store, "test", tmp_path, contents, tmp_path / "cache")
            for _ in range(3)
        ]
    assert len(reader_pids) == 1
    assert [future.result().lengths.tolist() for future in futures] == [[2]] * 3


def test_store_rejects_corrupt_files_and_newer_format(tmp_path):
    directory = open_store(write_dataset(tmp_path / "data"), tmp_path / "cache").directory
    os.truncate(directory / "points.bin", 100)
    with pytest.raises(InputError, match="is corrupt"):
        MemmapVideoStore(directory)
    (directory / "manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="newer motionfold"):
        MemmapVideoStore(directory)


def test_store_pickles_by_path(tmp_path):
    store = open_store(write_dataset(tmp_path / "data"), tmp_path / "cache")
    payload = pickle.dumps(store)
    assert len(payload) < 1000
    assert (pickle.loads(payload).get_frame_points(3, 1) == store.get_frame_points(3, 1)).all()


def test_readers_and_store_import_neither_torch_nor_numba():
    subprocess.run([sys.executable, "-c", IMPORT_READERS_SCRIPT], cwd=REPOSITORY, check=True)
