"""Create the `DataLoader` of a clip dataset."""

import sys
from multiprocessing.context import BaseContext
from typing import Any

import torch
from torch.utils.data import DataLoader

from motionfold.data.clips.dataset import ClipDataset, ConcatClipDataset
from motionfold.data.clips.samplers import DistributedBatchSampler, ResumableSampler


def create_clip_loader(
    dataset: ClipDataset | ConcatClipDataset,
    batch_size: int,
    *,
    num_workers: int = 0,
    pin_memory: bool = False,
    start_epoch: int = 0,
    completed_batches: int = 0,
    rank: int = 0,
    world_size: int = 1,
    repeat_first_epoch: bool = False,
) -> DataLoader[Any]:
    """Return a loader of raw batches of `dataset`. Pass each batch to `preprocess_batch`.

    Call `loader.batch_sampler.sampler.set_epoch` before each training epoch, as Lightning does.

    Args:
        dataset: clips to load. They are shuffled if `dataset.training` is True.
        batch_size: total number of clips per step, over all ranks.
        num_workers: number of worker processes.
        pin_memory: if True, copy each batch to page-locked memory.
        start_epoch: index of the first epoch.
        completed_batches: number of batches of `start_epoch` to skip.
        rank: rank of this process.
        world_size: number of ranks.
        repeat_first_epoch: if True, every epoch yields the batches of epoch 0, for overfitting.
    """
    clip_count = len(dataset)
    sampler = ResumableSampler(
        clip_count,
        shuffle_seed=dataset.seed if dataset.training else None,
        start_epoch=start_epoch,
        completed_clips=completed_batches * batch_size,
        repeat_first_epoch=repeat_first_epoch,
    )
    # Batch normalization cannot train on one clip, so a last batch of size 1 is dropped.
    drop_last = dataset.training and clip_count > 1 and clip_count % batch_size == 1
    return DataLoader(
        dataset,
        batch_sampler=DistributedBatchSampler(sampler, batch_size, drop_last, rank, world_size),
        collate_fn=_return_batch,
        num_workers=num_workers,
        persistent_workers=num_workers > 0,
        multiprocessing_context=_create_worker_context() if num_workers else None,
        pin_memory=pin_memory,
        # With the global generator, starting a loader would advance the random stream of dropout.
        generator=torch.Generator(),
    )


def _return_batch(batch: Any) -> Any:
    """Return `batch` unchanged, because the dataset has already collated it."""
    return batch


def _create_worker_context() -> BaseContext | None:
    """Return the multiprocessing context of the workers, or None for the platform's default."""
    if sys.platform != "linux":
        return None
    from motionfold.data.clips.workers import WorkerContext

    return WorkerContext()
