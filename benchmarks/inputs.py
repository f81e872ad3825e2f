"""Input clips. They show people, because the cost of neighbor search depends on the geometry."""

from typing import Any

import torch
from torch import Tensor

from benchmarks.config import BenchmarkConfig
from datamodules import MSRAction3D
from motionfold.data.clips import preprocess_batch


def create_datamodule(config: BenchmarkConfig, **kwargs: Any) -> MSRAction3D:
    """Return the DataModule of the videos of `config`, constructed with `kwargs`."""
    return MSRAction3D(
        root=str(config.msr_directory),
        cache_dir=str(config.temporary_directory / "stores"),
        batch_size=32,
        **kwargs,
    )


def load_point_clips(config: BenchmarkConfig, frames: int, points: int, **kwargs: Any) -> Tensor:
    """Return normalized clips (B, `frames`, `points`, 3), evenly spaced over the training split.

    `config` gives B and the device. `kwargs` go to the DataModule.
    """
    datamodule = create_datamodule(config, frames=frames, points=points, **kwargs)
    dataset = datamodule.create_clip_dataset("train")
    clip_indices = torch.linspace(0, len(dataset) - 1, config.batch_size).long().tolist()
    return preprocess_batch(dataset.load_batch(clip_indices)).clips.to(config.device)


def load_paper_size_clips(
    config: BenchmarkConfig, frames: int = 24, points: int = 2048, **kwargs: Any
) -> Tensor:
    """Call `load_point_clips`, with fewer `frames` and `points` if `config` is a smoke test."""
    if config.smoke_test:
        frames = 4
        points = min(points, 256)
    return load_point_clips(config, frames, points, **kwargs)


def generate_skeleton_clips(config: BenchmarkConfig, joint_count: int) -> Tensor:
    """Return random clips (B, 12, `joint_count`, 3) at a real scale, on the device of `config`."""
    batch_size = 2 if config.smoke_test else 32
    return 0.28 * torch.randn(batch_size, 12, joint_count, 3, device=config.device)
