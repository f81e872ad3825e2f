"""The DataModule for HOI4D action segmentation."""

from functools import cached_property
from typing import Any, override

from datamodules.base import VideoDataModule
from motionfold.data.video_hashes import hash_arrays
from motionfold.datasets.hoi4d import HOI4DDataset, HOI4DStore, WholeVideoFormat
from motionfold.errors import InputError
from motionfold.utils.hashing import compute_digest


class HOI4D(VideoDataModule):
    """Load entire videos with a label per frame. The unlabeled test file is only for prediction.

    Args:
        points: number of points per frame.
        held_out: size of the validation split, which is the last labeled videos. An integer is a
            count, a value below 1 is a fraction, and 0 trains on all, as for the leaderboard.
    """

    dataset: HOI4DDataset
    store: HOI4DStore

    def __init__(self, points: int = 2048, held_out: int | float = 500, **kwargs: Any) -> None:
        self.dataset = HOI4DDataset(held_out)
        super().__init__(**kwargs)
        if self.validation_subjects:
            raise InputError(
                "`data.validation_subjects` does not apply to HOI4D, whose files have no subjects. "
                "Use `data.held_out` instead."
            )
        self.points = points

    @cached_property
    def clip_format(self) -> WholeVideoFormat:  # type: ignore[override]
        """The clip format, whose frame count is read from the files."""
        if not 1 <= self.points <= self.store.point_count:
            raise InputError(
                f"`data.points` must be from 1 to {self.store.point_count}, the number of points "
                f"per frame in the files, got {self.points}."
            )
        return WholeVideoFormat(frames=int(self.store.lengths[0]), points=self.points)

    @override
    def compute_dataset_hash(self) -> str:
        return compute_digest([super().compute_dataset_hash(), hash_arrays([self.store.labels])])

    @override
    def _open_store(self) -> HOI4DStore:
        return self.dataset.open_store(self.root, self.cache_directory)
