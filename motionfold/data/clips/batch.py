"""A self-contained batch of clips."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from motionfold.data.clips.preprocessor import ClipPreprocessor
from motionfold.data.sources import Split


class Batch(NamedTuple):
    """B clips, with everything that is needed to preprocess and to score them.

    Attributes:
        clips: raw points (B, 3, T, N) from a loader; coordinates (B, T, N, 3) after
            `preprocess_batch`.
        labels: class indices (B,), or (B, T) for per-frame labels.
        video_indices: (B,), the index of each clip's video in the store.
        start_indices: (B,), the start index of each clip within its video. With per-frame labels,
            it is the index of the clip's first frame.
        is_full_length: (B,), False where the video is shorter than a clip and was padded.
        subject_indices: (B,), the entry of `VideoStore.subject_indices` for each clip's video.
        video_lengths: (B,), the frame count of each clip's video.
        per_rank_batch_sizes: number of clips of the global batch on each rank. See `ranks.sharing`.
        split: split that the clips come from, if any.
        seed: seed of the run.
        transforms: (B, 3, 4), the affine augmentation of each clip; None in evaluation.
        preprocessor: converts raw clips to coordinates; None once `clips` are preprocessed.
    """

    clips: Tensor
    labels: Tensor
    video_indices: Tensor
    start_indices: Tensor
    is_full_length: Tensor
    subject_indices: Tensor
    video_lengths: Tensor
    per_rank_batch_sizes: Sequence[int]
    split: Split | None = None
    seed: int = 0
    transforms: Tensor | None = None
    preprocessor: ClipPreprocessor | None = None


class MixedBatch(NamedTuple):
    """Raw clips of several datasets, which differ in dtype and preprocessing.

    Attributes:
        batches: one batch per dataset that has a clip in this step. Each has the
            `per_rank_batch_sizes` of the combined batch.
    """

    batches: Sequence[Batch]


def preprocess_batch(batch: Batch | MixedBatch) -> Batch:
    """Normalize and augment the clips of `batch` on their device.

    A batch that is already preprocessed is returned unchanged. A `MixedBatch` becomes one `Batch`
    whose labels, indices and lengths are -1, because its datasets share no classes or videos.
    """
    if isinstance(batch, MixedBatch):
        return _merge_batches([preprocess_batch(part) for part in batch.batches])
    if batch.preprocessor is None:
        return batch
    clips = batch.preprocessor(batch.clips, batch.transforms)
    return batch._replace(clips=clips, preprocessor=None)


def truncate_batch(batch: Batch, count: int) -> Batch:
    """Return `batch` with each tensor reduced to its first `count` clips."""
    return Batch._make(field[:count] if isinstance(field, Tensor) else field for field in batch)


def _merge_batches(batches: Sequence[Batch]) -> Batch:
    clips = torch.cat([batch.clips for batch in batches])
    undefined = clips.new_full((len(clips),), -1, dtype=torch.int64)
    return Batch(
        clips=clips,
        labels=undefined,
        video_indices=undefined,
        start_indices=undefined,
        is_full_length=torch.ones_like(undefined, dtype=torch.bool),
        subject_indices=undefined,
        video_lengths=undefined,
        per_rank_batch_sizes=batches[0].per_rank_batch_sizes,
        split=batches[0].split,
        seed=batches[0].seed,
    )
