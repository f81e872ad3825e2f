"""Datasets of clips. A clip does not depend on the batch size or on the number of workers."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy import ndarray
from torch.utils.data import Dataset

from motionfold.data.clips.batch import Batch, MixedBatch
from motionfold.data.clips.clip_format import ClipFormat
from motionfold.data.clips.preprocessor import ClipPreprocessor
from motionfold.data.clips.samplers import get_per_rank_batch_sizes
from motionfold.data.sources import Split
from motionfold.data.store import VideoStore
from motionfold.data.transforms.augmentation import Augmentation


class ClipDataset(Dataset[Batch]):
    """The clips of some videos of a store. A clip's key is epoch × len(dataset) + clip index.

    Args:
        store: store that contains the videos.
        labels: by index of each video to use, its class index or an array of one per frame.
        clip_format: how the videos are divided into clips.
        split: name of the split that the videos belong to, which each batch carries.
        seed: seed of the run.
        training: if True, each clip is sampled and augmented with a random stream that depends on
            `seed`, the epoch and the clip index. If False, a clip depends only on its video.
        augmentation: augmentation of training clips.
        clips_per_video: in training, sample this many clips of each video in each epoch. In
            evaluation, use at most this many evenly spaced clips. If None, use all clips.
    """

    def __init__(
        self,
        store: VideoStore,
        labels: Mapping[int, int | ndarray],
        clip_format: ClipFormat,
        *,
        split: Split | None = None,
        seed: int = 0,
        training: bool = False,
        augmentation: Augmentation | None = None,
        clips_per_video: int | None = None,
    ) -> None:
        self.store = store
        self.labels = labels
        self.clip_format = clip_format
        self.split = split
        self.seed = seed
        self.training = training
        self.augmentation = augmentation or Augmentation()
        self._has_random_starts = training and clips_per_video is not None
        if training and clips_per_video:
            # Placeholders, which load_batch replaces with random start indices.
            starts_by_video = [np.zeros(clips_per_video, int) for _ in labels]
        else:
            starts_by_video = [
                sample_evenly(self._get_start_indices(video_index), clips_per_video)
                for video_index in labels
            ]
        self.start_indices = np.concatenate(starts_by_video)
        self.video_indices = np.repeat(list(labels), [len(starts) for starts in starts_by_video])
        self._subject_indices = store.subject_indices  # Computed once, before workers start.
        self._preprocessor = ClipPreprocessor(clip_format, store.camera)

    def __len__(self) -> int:
        return len(self.start_indices)

    def __getitem__(self, key: int) -> Batch:
        return self.load_batch([key])

    def __getitems__(self, keys: Sequence[int]) -> Batch:
        return self.load_batch(keys)

    def load_batch(self, keys: Sequence[int]) -> Batch:
        """Return the raw batch of the clips with these `keys`. Pass it to `preprocess_batch`."""
        epochs, clip_indices = np.divmod(keys, len(self))
        video_indices = self.video_indices[clip_indices]
        start_indices = self.start_indices[clip_indices]
        raw_clips = np.empty(
            (len(keys), 3, self.clip_format.shape[0], self.clip_format.sampled_point_count),
            self.store.dtype,
        )
        transforms = np.empty((len(keys), 3, 4), np.float32)
        # Python integers are faster than NumPy scalars in the per-frame arithmetic.
        for index, (epoch, clip_index, video_index) in enumerate(
            zip(epochs.tolist(), clip_indices.tolist(), video_indices.tolist(), strict=True)
        ):
            rng = None
            if self.training:
                rng = np.random.default_rng([self.seed, epoch, clip_index])
                if self._has_random_starts:
                    start_indices[index] = rng.choice(self._get_start_indices(video_index))
            pivot = self.clip_format.read_clip(
                self.store, video_index, start_indices.item(index), rng, raw_clips[index]
            )
            if rng is not None:
                self._sample_transform(rng, pivot, out=transforms[index])
        labels = np.array(list(map(self._get_label, video_indices, start_indices)))
        video_lengths = self.store.lengths[video_indices]
        # These share one storage, because a worker sends each storage as a shared memory file.
        metadata = torch.from_numpy(
            np.array(
                [video_indices, start_indices, self._subject_indices[video_indices], video_lengths]
            )
        )
        return Batch(
            clips=torch.from_numpy(raw_clips),
            labels=torch.from_numpy(labels),
            video_indices=metadata[0],
            start_indices=metadata[1],
            is_full_length=torch.from_numpy(video_lengths >= self.clip_format.span),
            subject_indices=metadata[2],
            video_lengths=metadata[3],
            per_rank_batch_sizes=get_per_rank_batch_sizes(keys),
            split=self.split,
            seed=self.seed,
            transforms=torch.from_numpy(transforms) if self.training else None,
            preprocessor=self._preprocessor,
        )

    def _get_start_indices(self, video_index: int) -> Sequence[int]:
        length = int(self.store.lengths[video_index])
        return self.clip_format.get_start_indices(length, training=self.training)

    def _sample_transform(
        self, rng: np.random.Generator, pivot: ndarray | None, out: ndarray
    ) -> None:
        """Write a random affine transform about `pivot`, or the origin, into `out` (3, 4)."""
        matrix = self.augmentation.sample_affine_matrix(rng)
        out[:, :3] = matrix
        out[:, 3] = 0 if pivot is None else pivot - matrix @ pivot
        out[:, 3] += self.augmentation.shift * rng.uniform(-1, 1, 3)

    def _get_label(self, video_index: int, start_index: int) -> int | ndarray:
        label = self.labels[video_index]
        if isinstance(label, ndarray):
            return label.take(start_index + np.arange(self.clip_format.shape[0]), mode="clip")
        return label


class ConcatClipDataset(Dataset[MixedBatch]):
    """The concatenation of several clip datasets, which yields a `MixedBatch` for each step.

    Args:
        datasets: datasets with the same clip shape. The first determines `seed` and `training`.
    """

    def __init__(self, datasets: Sequence[ClipDataset]) -> None:
        self.datasets = datasets
        self.seed = datasets[0].seed
        self.training = datasets[0].training
        self._offsets = np.cumsum([0, *map(len, datasets)])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __getitem__(self, key: int) -> MixedBatch:
        return self.load_batch([key])

    def __getitems__(self, keys: Sequence[int]) -> MixedBatch:
        return self.load_batch(keys)

    def load_batch(self, keys: Sequence[int]) -> MixedBatch:
        """Return the raw clips with these `keys`, grouped by dataset."""
        epochs, clip_indices = np.divmod(keys, len(self))
        dataset_indices = np.searchsorted(self._offsets, clip_indices, "right") - 1
        per_rank_batch_sizes = get_per_rank_batch_sizes(keys)
        batches = []
        for dataset_index in np.unique(dataset_indices).tolist():
            dataset = self.datasets[dataset_index]
            dataset_keys = epochs * len(dataset) + clip_indices - self._offsets[dataset_index]
            batch = dataset.load_batch(dataset_keys[dataset_indices == dataset_index].tolist())
            batches.append(batch._replace(per_rank_batch_sizes=per_rank_batch_sizes))
        return MixedBatch(batches)


def sample_evenly(values: Sequence[int], max_count: int | None) -> ndarray:
    """Return at most `max_count` evenly spaced elements of `values`, or all if it is None."""
    candidates = np.asarray(values)
    if max_count is None or max_count >= len(candidates):
        return candidates
    bin_centers = (2 * np.arange(max_count) + 1) * len(candidates) // (2 * max_count)
    return candidates[bin_centers]
