"""Time preparation and loading against the published method: one compressed file per frame."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import create_datamodule
from benchmarks.measure import Comparison, compare_timings
from motionfold.data.clips import preprocess_batch
from motionfold.data.sources import Contents
from motionfold.data.store.prepare import prepare_store
from motionfold.data.transforms.augmentation import Augmentation


def benchmark_loading(config: BenchmarkConfig) -> Iterator[Comparison]:
    """Yield the comparisons of preparing and loading the videos of `config` on one core."""
    config = replace(config, device="cpu")
    datamodule = create_datamodule(config, augmentation=Augmentation(stretch=0.1))
    contents = datamodule.find(config.msr_directory)
    sample_count = 1 if config.smoke_test else 8
    sources = contents.sources[:: max(1, len(contents.sources) // sample_count)]
    frame_paths: dict[str, list[Path]] = {}

    def prepare_stores() -> None:
        # A store of one video is built in this process, so both sides use one core.
        with tempfile.TemporaryDirectory(dir=config.temporary_directory) as cache_directory:
            for source in sources:
                single_video = Contents([source], contents.camera)
                prepare_store("one", config.msr_directory, single_video, Path(cache_directory))

    def prepare_frame_files() -> None:
        for source in sources:
            paths = []
            for frame_index, points in enumerate(source.read()):
                if contents.camera:
                    points = contents.camera.back_project_(points.T.astype(np.float64)).T
                paths.append(config.temporary_directory / f"{source.video.name}-{frame_index}.npz")
                np.savez_compressed(paths[-1], np.ascontiguousarray(points))
            frame_paths[source.video.name] = paths

    loader = datamodule.train_dataloader()
    batch_count = min(len(loader), sample_count)
    clip_count = sum(len(batch.labels) for batch in islice(loader, batch_count))

    def load_from_store() -> None:
        for batch in islice(loader, batch_count):
            preprocess_batch(batch)

    def load_from_frame_files() -> None:
        rng = np.random.default_rng(0)
        videos = list(frame_paths.values())
        for clip_index in range(clip_count):
            _load_clip_from_frame_files(videos[clip_index % len(videos)], rng)

    compare = partial(
        compare_timings, baseline_name="one file per frame", config=config, measure_memory=False
    )
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield compare(
            name="preparing, one core",
            optimized=prepare_stores,
            baseline=prepare_frame_files,
            item_count=len(sources),
            item_name="video",
        )
        yield compare(
            name="loading and normalizing 24 x 2048, one core",
            optimized=load_from_store,
            baseline=load_from_frame_files,
            item_count=clip_count,
            item_name="clip",
        )
    finally:
        torch.set_num_threads(thread_count)


def _load_clip_from_frame_files(paths: list[Path], rng: np.random.Generator) -> np.ndarray:
    frames = [np.load(paths[min(index, len(paths) - 1)])["arr_0"] for index in range(24)]
    clip = np.stack([frame[rng.choice(len(frame), 2048, len(frame) < 2048)] for frame in frames])
    clip -= clip.mean(axis=(0, 1))
    clip *= rng.uniform(0.9, 1.1, 3) / np.linalg.norm(clip, axis=-1).max()
    return clip.astype(np.float32)
