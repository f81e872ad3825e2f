"""The order of the clips in an epoch, and the shard of each batch that a rank loads.

Samplers yield keys. The key of a clip is epoch × len(dataset) + clip index, so that a loader worker
can derive the clip's random stream from the key alone.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from torch.utils.data import BatchSampler, Sampler


class BatchShard(list[int]):
    """The keys of one rank's clips of a global batch.

    Args:
        keys: keys of the clips to load.
        per_rank_batch_sizes: number of clips of the global batch on each rank.
    """

    def __init__(self, keys: Iterable[int], per_rank_batch_sizes: tuple[int, ...]) -> None:
        super().__init__(keys)
        self.per_rank_batch_sizes = per_rank_batch_sizes


def get_per_rank_batch_sizes(keys: Sequence[int]) -> tuple[int, ...]:
    """Return the batch size on each rank. Unless `keys` is a `BatchShard`, there is one rank."""
    return keys.per_rank_batch_sizes if isinstance(keys, BatchShard) else (len(keys),)


class ResumableSampler(Sampler[int]):
    """Yields the keys of an epoch, and can start in the middle of one.

    Args:
        clip_count: number of clips in the dataset.
        shuffle_seed: seed that, with the epoch, determines the order. If None, the keys are
            sequential and do not depend on the epoch.
        start_epoch: index of the first epoch.
        completed_clips: number of clips of `start_epoch` to skip.
        repeat_first_epoch: if True, every epoch yields the keys of epoch 0, for overfitting.
    """

    def __init__(
        self,
        clip_count: int,
        shuffle_seed: int | None,
        start_epoch: int = 0,
        completed_clips: int = 0,
        repeat_first_epoch: bool = False,
    ) -> None:
        self.clip_count = clip_count
        self.shuffle_seed = shuffle_seed
        self.start_epoch = start_epoch
        self.completed_clips = completed_clips
        self.repeat_first_epoch = repeat_first_epoch
        self.epoch = start_epoch

    def set_epoch(self, epoch: int) -> None:
        """Set the `epoch` whose keys the next iterator yields."""
        self.epoch = epoch

    def __len__(self) -> int:
        return self.clip_count

    def __iter__(self) -> Iterator[int]:
        if self.shuffle_seed is None:
            return iter(range(self.clip_count))
        epoch = 0 if self.repeat_first_epoch else self.epoch
        skipped_count = self.completed_clips if self.epoch == self.start_epoch else 0
        rng = np.random.default_rng([self.shuffle_seed, epoch, self.clip_count])
        clip_indices = rng.permutation(self.clip_count)[skipped_count:]
        return iter((clip_indices + epoch * self.clip_count).tolist())


class DistributedBatchSampler(BatchSampler):
    """Divides each global batch among the ranks, without padding it.

    Every rank takes every step: a rank with no clips loads one placeholder clip, and its entry in
    `per_rank_batch_sizes` is 0.

    Args:
        sampler: source of the keys, which must be identical on all ranks.
        batch_size: size of the global batch.
        drop_last: if True, drop the last batch if it is smaller than `batch_size`.
        rank: rank of this process.
        world_size: number of ranks.
    """

    def __init__(
        self,
        sampler: ResumableSampler,
        batch_size: int,
        drop_last: bool,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        super().__init__(sampler, batch_size, drop_last)
        self.rank = rank
        self.world_size = world_size

    def __iter__(self) -> Iterator[list[int]]:
        for keys in super().__iter__():
            shards = np.array_split(keys, self.world_size)
            yield BatchShard(shards[self.rank].tolist() or keys[:1], tuple(map(len, shards)))
