"""Conversion of whatever a DataLoader yields to the `Batch` that the tasks use."""

from collections.abc import Sequence, Sized
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils.data import DistributedSampler

from motionfold.data.clips import Batch, preprocess_batch
from motionfold.errors import InputError

# A `Batch`, or a plain batch: clips, (clips,) or (clips, labels), as from a TensorDataset.
type LoaderBatch = Batch | Tensor | Sequence[Tensor]


def unpack_plain_batch(batch: Tensor | Sequence[Tensor]) -> tuple[Tensor, Tensor | None]:
    """Return the clips of a plain `batch`, and its labels if it has any."""
    items: list[Any] = list(batch) if isinstance(batch, tuple | list) else [batch]
    if not (1 <= len(items) <= 2 and all(isinstance(item, Tensor) for item in items)):
        type_names = ", ".join(type(item).__name__ for item in items)
        raise InputError(
            "The DataLoader must yield a Batch, a tensor of clips or (clips, labels) tensors, "
            f"got ({type_names})."
        )
    clips = items[0]
    if clips.ndim != 4 or clips.shape[3] != 3:
        raise InputError(
            f"Clips must have shape (batch, frames, points, 3), got {tuple(clips.shape)}."
        )
    return clips, items[1] if len(items) == 2 else None


def count_unpadded_samples(loaders: Any) -> int | None:
    """Return this rank's sample count, without the repeats that a DistributedSampler appends.

    Args:
        loaders: the DataLoader of an evaluation loop, or a list that contains it.

    Returns:
        None if the loader has another sampler.
    """
    loader = loaders[0] if isinstance(loaders, list | tuple) and loaders else loaders
    sampler = getattr(loader, "sampler", None)
    if not isinstance(sampler, DistributedSampler):
        return None
    return len(range(sampler.rank, len(cast(Sized, sampler.dataset)), sampler.num_replicas))


def convert_to_batch(
    batch: LoaderBatch, *, require_labels: bool, clip_offset: int, rank: int, world_size: int
) -> Batch:
    """Return `batch` as a preprocessed `Batch` that has a batch size for each rank.

    Each clip of a plain batch is a separate video, and its label is −1 if the batch has none.
    Unless `batch` has per-rank sizes, all ranks must have equally many clips, as they do with a
    DistributedSampler.

    Args:
        batch: the batch of this rank.
        require_labels: whether to raise `InputError` for a plain batch without labels.
        clip_offset: number of clips that this rank has evaluated earlier in the epoch.
        rank: global rank of this process.
        world_size: number of ranks.
    """
    if isinstance(batch, Batch):
        # Lightning skips the task's on_after_batch_transfer if a DataModule overrides that hook.
        batch = preprocess_batch(batch)
        if len(batch.per_rank_batch_sizes) == world_size:
            return batch
        return batch._replace(per_rank_batch_sizes=(len(batch.clips),) * world_size)

    clips, labels = unpack_plain_batch(batch)
    if labels is None and require_labels:
        raise InputError("This task needs labels, so the DataLoader must yield (clips, labels).")
    clip_indices = torch.arange(clip_offset, clip_offset + len(clips), device=clips.device)
    zeros = torch.zeros_like(clip_indices)
    return Batch(
        clips=clips,
        labels=zeros - 1 if labels is None else labels.long(),
        video_indices=clip_indices * world_size + rank,  # The order of a DistributedSampler.
        start_indices=zeros,
        is_full_length=zeros == 0,
        subject_indices=zeros,
        video_lengths=zeros + clips.shape[1],
        per_rank_batch_sizes=(len(clips),) * world_size,
    )
