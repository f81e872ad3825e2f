"""The DataModule that combines several datasets for pre-training."""

from functools import cached_property
from typing import Any, override

from numpy import ndarray
from torch.utils.data import DataLoader

from datamodules.base import VideoDataModule
from datamodules.points import PointDataModule
from motionfold.data.clips import Batch, ConcatClipDataset
from motionfold.data.sources import Split
from motionfold.data.store import VideoStore
from motionfold.data.transforms.augmentation import Augmentation
from motionfold.datasets.base import Splits
from motionfold.datasets.identity import VideoKeys, collect_hashes, find_leaked_videos
from motionfold.errors import InputError
from motionfold.utils.hashing import compute_digest


class Mixture(VideoDataModule):
    """Load training batches that mix the clips of several datasets. Probes use the first dataset.

    Args:
        datasets: DataModules, each with its own clip options and augmentation. One without a root
            uses the mixture's root.
    """

    def __init__(self, datasets: list[PointDataModule], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        clip_shapes = [datamodule.clip_format.shape for datamodule in datasets]
        if len(set(clip_shapes)) != 1:
            raise InputError(
                "`data.datasets` must contain at least one dataset, all with the same (frames, "
                f"points), got {clip_shapes}."
            )
        if self.validation_subjects or self.augmentation != Augmentation():
            raise InputError(
                "`data.validation_subjects` and `data.augmentation` do not apply to a mixture. Set "
                "them on each entry of `data.datasets`."
            )
        for datamodule in datasets:
            datamodule.root = datamodule.root or self.root
            datamodule.cache_directory = self.cache_directory
            datamodule.stage_directory = self.stage_directory
            datamodule.seed = self.seed
            datamodule.skip_bad_files |= self.skip_bad_files
            datamodule.drop_short_videos |= self.drop_short_videos
        self.datamodules = datasets
        self.name = "mixture"
        self.title = " and ".join(datamodule.title for datamodule in datasets)
        self.clip_format = self.primary_datamodule.clip_format

    @property
    @override
    def primary_datamodule(self) -> VideoDataModule:
        return self.datamodules[0]

    @cached_property
    @override
    def class_names(self) -> list[str]:
        return self.primary_datamodule.class_names

    @cached_property
    @override
    def store(self) -> VideoStore:
        return self.primary_datamodule.store

    @cached_property
    @override
    def splits(self) -> Splits:
        return self.primary_datamodule.splits

    @override
    def prepare_data(self) -> None:
        for datamodule in self.datamodules:
            datamodule.prepare_data()
            datamodule.require_split("train")
        held_out_videos = self.get_video_keys("test") + self.get_video_keys("val")
        training_hashes = collect_hashes(self.get_video_keys("train"))
        if leaked_names := find_leaked_videos(held_out_videos, training_hashes):
            raise InputError(
                f"{len(leaked_names)} training videos of one entry of `data.datasets` are "
                f"held-out videos of another, such as {leaked_names[0]}. Use the same "
                "splits in both."
            )

    @override
    def require_labels(self) -> None:
        raise InputError("A mixture has no common classes, so it supports pre-training only.")

    @override
    def describe_splits(self) -> str:
        return "\n".join(
            f"{datamodule.title}: {datamodule.describe_splits()}" for datamodule in self.datamodules
        )

    @override
    def get_video_names(self, split: Split) -> list[str]:
        return [
            name for datamodule in self.datamodules for name in datamodule.get_video_names(split)
        ]

    @override
    def get_video_keys(self, split: Split) -> list[VideoKeys]:
        return [
            keys for datamodule in self.datamodules for keys in datamodule.get_video_keys(split)
        ]

    @override
    def compute_split_hash(self, split: Split) -> str:
        return compute_digest([module.compute_split_hash(split) for module in self.datamodules])

    @override
    def compute_dataset_hash(self) -> str:
        return compute_digest([module.compute_dataset_hash() for module in self.datamodules])

    @override
    def enable_full_file_check(self) -> None:
        for datamodule in self.datamodules:
            datamodule.enable_full_file_check()

    @override
    def to_display_coordinates(self, clips: ndarray) -> ndarray:
        return self.primary_datamodule.to_display_coordinates(clips)

    @override
    def train_dataloader(self) -> DataLoader[Batch]:
        clip_datasets = []
        for datamodule in self.datamodules:
            clips_per_video = datamodule.clips_per_video or self.clips_per_video
            clip_datasets.append(datamodule.create_clip_dataset("train", clips_per_video))
        return self._create_loader(ConcatClipDataset(clip_datasets))
