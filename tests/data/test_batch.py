"""Batches are self-contained, and survive pickling, worker processes and device transfer."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch.utils.data._utils.pin_memory import pin_memory

from motionfold.data.camera import Camera
from motionfold.data.clips import (
    ClipDataset,
    ConcatClipDataset,
    PointClipFormat,
    create_clip_loader,
    preprocess_batch,
    truncate_batch,
)
from motionfold.data.sources import Contents, Source, Video
from motionfold.data.store import InMemoryVideoStore
from motionfold.data.store.prepare import prepare_store

CLIP_FORMAT = PointClipFormat(frames=4, frame_stride=1, points=8, clip_step=2)
SUBJECTS = (2, 10, 2)
LENGTHS = (3, 6, 4)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("videos")
    rng = np.random.default_rng(0)
    sources = []
    for video_index, (subject, length) in enumerate(zip(SUBJECTS, LENGTHS, strict=True)):
        path = root / f"{video_index}.npy"
        np.save(path, rng.random((length, 500, 3)))
        sources.append(Source(Video(path.stem, "wave", subject), (path,), partial(np.load, path)))
    return prepare_store("test", root, Contents(sources), root / "cache")


@pytest.fixture
def dataset(store):
    return ClipDataset(store, {0: 5, 1: 6, 2: 7}, CLIP_FORMAT, split="val", seed=3)


@pytest.fixture
def pixel_dataset():
    frames = list(np.random.default_rng(1).integers(1, 200, (4, 20, 3), dtype=np.uint16))
    store = InMemoryVideoStore(frames, Camera(fx=280, fy=280, cx=160, cy=120))
    return ClipDataset(store, {0: 0}, CLIP_FORMAT, split="val", seed=3)


def load_all_clips(dataset):
    return dataset.load_batch(range(len(dataset)))


def test_batch_contains_clip_metadata(dataset):
    batch = load_all_clips(dataset)
    assert batch.labels.tolist() == [5, 6, 6, 7]
    assert batch.video_indices.tolist() == [0, 1, 1, 2]
    assert batch.start_indices.tolist() == [0, 0, 2, 0]
    assert batch.video_lengths.tolist() == [3, 6, 6, 4]
    assert batch.is_full_length.tolist() == [False, True, True, True]
    assert batch.subject_indices.tolist() == [1, 0, 0, 1]  # As strings, "10" precedes "2".
    assert (batch.per_rank_batch_sizes, batch.split, batch.seed) == ((4,), "val", 3)


def test_preprocess_batch_is_idempotent(dataset):
    batch = preprocess_batch(load_all_clips(dataset))
    assert batch.clips.shape == (4, 4, 8, 3)
    assert preprocess_batch(batch) is batch


def test_truncate_batch_slices_every_tensor(dataset):
    batch = truncate_batch(load_all_clips(dataset), 2)
    assert {len(field) for field in batch if isinstance(field, torch.Tensor)} == {2}
    assert (batch.per_rank_batch_sizes, batch.split) == ((4,), "val")


def test_concat_dataset_preprocesses_each_clip_with_its_dataset(dataset, pixel_dataset):
    loader = create_clip_loader(ConcatClipDataset([dataset, pixel_dataset]), batch_size=5)
    (batch,) = map(preprocess_batch, loader)
    expected = [preprocess_batch(load_all_clips(part)).clips for part in (dataset, pixel_dataset)]
    assert torch.equal(batch.clips, torch.cat(expected))
    assert batch.labels.tolist() == [-1] * 5
    assert (batch.per_rank_batch_sizes, batch.split, batch.seed) == ((5,), "val", 3)


@pytest.mark.parametrize("is_mixed", [False, True])
def test_batch_survives_pin_memory_and_device_transfer(
    dataset, pixel_dataset, monkeypatch, is_mixed
):
    batch = load_all_clips(ConcatClipDataset([dataset, pixel_dataset]) if is_mixed else dataset)
    expected = preprocess_batch(batch)
    # Page-locked memory requires an accelerator.
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *args: tensor.clone())
    pinned_batch = pin_memory(batch)
    assert torch.equal(preprocess_batch(pinned_batch).clips, expected.clips)
    moved_batch = preprocess_batch(move_data_to_device(pinned_batch, torch.device("meta")))
    assert (moved_batch.clips.device.type, moved_batch.clips.shape) == (
        "meta",
        expected.clips.shape,
    )
    assert tuple(moved_batch.per_rank_batch_sizes) == expected.per_rank_batch_sizes
    assert (moved_batch.split, moved_batch.seed) == ("val", 3)


def test_dataset_and_preprocessor_pickle_without_store_contents(dataset):
    batch = load_all_clips(dataset)
    assert b"Store" not in pickle.dumps(batch.preprocessor)
    payload = pickle.dumps(dataset)
    assert len(payload) < dataset.store.get_video_points(0).nbytes
    assert torch.equal(load_all_clips(pickle.loads(payload)).clips, batch.clips)


@pytest.mark.skipif(sys.platform != "linux", reason="Workers filter signals only on Linux.")
def test_loader_worker_exits_only_on_signal_from_training_process(dataset):
    loader = create_clip_loader(dataset, batch_size=2, num_workers=1)
    other_processes = set(multiprocessing.active_children())
    assert len(list(loader)) == 2
    (worker,) = set(multiprocessing.active_children()) - other_processes

    script = f"import os; os.kill({worker.pid}, {signal.SIGTERM.value})"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(list(loader)) == 2

    os.kill(worker.pid, signal.SIGUSR1)
    worker.join(timeout=60)
    assert worker.exitcode == 0
