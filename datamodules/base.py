"""The base class of all DataModules: common arguments, splits and data loaders."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, override

import numpy as np
import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities import suggested_max_num_workers
from numpy import ndarray
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader

from motionfold.data.clips import (
    Batch,
    ClipDataset,
    ClipFormat,
    ConcatClipDataset,
    create_clip_loader,
    preprocess_batch,
    sample_evenly,
)
from motionfold.data.sources import Contents, Split, Subject, Video
from motionfold.data.store import MANIFEST_FILENAME, MemmapVideoStore, VideoStore
from motionfold.data.store.cache import copy_to_local_disk, get_cache_directory
from motionfold.data.store.lookup import find_store_by_version
from motionfold.data.store.migration import load_missing_hashes
from motionfold.data.store.prepare import prepare_store
from motionfold.data.transforms.augmentation import Augmentation
from motionfold.datasets import identity
from motionfold.datasets.base import Splits, VideoDataset
from motionfold.datasets.reader import ReaderConfig
from motionfold.datasets.store_lookup import find_standalone_store
from motionfold.errors import InputError
from motionfold.utils.hashing import compute_digest
from motionfold.utils.source_hash import compute_source_hash, is_custom_class

# Named after the library, so that the library's handlers and log level apply.
log = logging.getLogger("motionfold.data")

_MAX_DEFAULT_GPU_WORKERS = 4
_MAX_PROBE_VIDEOS = 2000
_SIZE_SAMPLE_VIDEOS = 32


class VideoDataModule(LightningDataModule):
    """Load clips from a dataset of labeled videos.

    A subclass either sets `dataset`, or defines `name`, `title`, `class_names`, `find` and
    `test_videos`, which by default delegate to `dataset`.

    Args:
        root: directory that contains the downloaded dataset at any depth, or a prepared store.
        cache_dir: directory for stores. By default $MOTIONFOLD_CACHE, or else the user's cache
            directory.
        fold: zero-based index of the cross-validation fold.
        batch_size: number of clips per step, summed over all devices.
        workers: number of loader processes. By default 0 on the CPU, and up to 4 per GPU.
        augmentation: random affine transform of training clips.
        clips_per_video: number of random clips of each video per training epoch. By default all.
        validation_subjects: training subjects to hold out, for tuning and early stopping.
        monitor_clips: number of fixed clips of each test video that are scored after each epoch if
            there is no validation split. 0 scores none; null scores all, as the papers do.
        drop_short_videos: exclude videos shorter than a clip from training, as the papers do.
        skip_bad_files: exclude unreadable videos instead of failing. The metrics record how many.
        seed: seed of the clip order and of the random sampling. An experiment sets it to
            seed_everything.
        stage_dir: directory on a cluster node's local disk. The store is copied to it and read
            from there.
    """

    dataset = VideoDataset()
    clip_format: ClipFormat
    empty_frame_repair: str  # Completes the log message "N empty frames were ...".

    def __init__(
        self,
        root: str | None = None,
        cache_dir: str | None = None,
        fold: int = 0,
        batch_size: int = 32,
        workers: int | None = None,
        augmentation: Augmentation = Augmentation(),  # noqa: B008 (it is frozen)
        clips_per_video: int | None = None,
        validation_subjects: list[Subject] | None = None,
        monitor_clips: int | None = 2,
        drop_short_videos: bool = False,
        skip_bad_files: bool = False,
        seed: int = 0,
        stage_dir: str | None = None,
    ) -> None:
        super().__init__()
        for parameter, value, minimum in [
            ("batch_size", batch_size, 1),
            ("clips_per_video", clips_per_video, 1),
            ("workers", workers, 0),
            ("monitor_clips", monitor_clips, 0),
        ]:
            if value is not None and value < minimum:
                raise InputError(f"`data.{parameter}` must be at least {minimum}, got {value}.")
        if not 0 <= fold < self.fold_count:
            raise InputError(
                f"`data.fold` must be from 0 to {self.fold_count - 1} for this dataset, got {fold}."
            )
        self.root = Path(root).expanduser().resolve() if root else None
        self.cache_directory = get_cache_directory(cache_dir)
        self.stage_directory = Path(stage_dir).expanduser() if stage_dir else None
        self.fold = fold
        self.batch_size = batch_size
        self.workers = workers
        self.augmentation = augmentation
        self.clips_per_video = clips_per_video
        self.validation_subjects = validation_subjects or []
        self.monitor_clips = monitor_clips
        self.drop_short_videos = drop_short_videos
        self.skip_bad_files = skip_bad_files
        self.seed = seed
        self._checks_all_files = False
        self._start_epoch = 0
        self._completed_batches = 0
        self._copy_stream: torch.cuda.Stream | None = None

    # The delegating properties are cached properties so that a subclass can also assign them.

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        """The dataset identifier that is written to stores and exports."""
        return self.dataset.name

    @cached_property
    def title(self) -> str:
        """The name of the dataset in messages."""
        return self.dataset.title

    @cached_property
    def class_names(self) -> list[str]:
        """The class names in label order. If they depend on the files, this opens the store."""
        if self.dataset.class_names is None:
            return self.dataset.collect_class_names(self.store.videos)
        return list(self.dataset.class_names)

    @cached_property
    def expected_video_count(self) -> int | None:
        """The number of videos in the complete dataset, if it is known."""
        return self.dataset.expected_video_count

    @cached_property
    def fold_count(self) -> int:
        """The number of cross-validation folds."""
        return self.dataset.fold_count

    @cached_property
    def has_test_labels(self) -> bool:
        """Whether the test videos have labels."""
        return self.dataset.has_test_labels

    def find(self, root: Path) -> Contents:
        """List the videos under `root` without decoding them."""
        return self.dataset.find_videos(root, self.cache_directory)

    def test_videos(self, videos: list[Video]) -> list[bool]:
        """Return, for each of `videos`, whether it is in the test split."""
        return self.dataset.select_test_videos(videos, self.fold)

    def get_class_name(self, video: Video) -> str:
        """Return the name of the class that `video` belongs to."""
        return self.dataset.get_class_name(video)

    @property
    def reader_config(self) -> ReaderConfig:
        """The configuration that reads another video in the same way as this dataset's."""
        return ReaderConfig(self.name)

    @property
    def primary_datamodule(self) -> "VideoDataModule":
        """The DataModule whose videos are evaluated: this one, unless it is a mixture."""
        return self

    def enable_full_file_check(self) -> None:
        """Check every frame file for changes when the store is opened, as `prepare` does.

        By default, only the first and the last frame of each NTU directory are checked.
        """
        self._checks_all_files = True

    @cached_property
    def store(self) -> VideoStore:
        """The dataset's videos, which are prepared on first access."""
        store = self._open_store()
        if store.dataset_name != self.name:
            raise InputError(
                f"{store.directory} is a store of {store.dataset_name}, expected {self.name}. "
                "Change `data.root` or the recipe."
            )
        load_missing_hashes(store, self.cache_directory)
        if self.stage_directory and isinstance(store, MemmapVideoStore):
            hashes = store.hashes  # The manifest of an earlier release does not contain them.
            store = copy_to_local_disk(store, self.stage_directory)
            store.hashes = hashes
        self._log_store_summary(store)
        return store

    def _open_store(self) -> VideoStore:
        if store := find_standalone_store(self.name, self.root, self.cache_directory):
            if store.directory != self.root:
                log.warning(
                    "%s no longer exists. Using the latest store that was prepared from it, %s.",
                    self.root,
                    store.directory,
                )
            return store
        root = self.dataset.validate_root(self.root)
        contents = self.find(root)
        reader_class = next(cls for cls in type(self).__mro__ if "find" in vars(cls))
        if is_custom_class(reader_class):  # An edited reader must not reuse the old store.
            revision = compute_digest([contents.revision, compute_source_hash(type(self))])
            contents = replace(contents, revision=revision)
        return prepare_store(
            self.name,
            root,
            contents,
            self.cache_directory,
            self.skip_bad_files,
            self._checks_all_files,
        )

    def _log_store_summary(self, store: VideoStore) -> None:
        expected_count = self.expected_video_count
        expected_text = f" of the {expected_count} expected" if expected_count else ""
        log.info("%s: found %d%s videos.", self.title, len(store.videos), expected_text)
        manifest_path = store.directory / MANIFEST_FILENAME
        if store.repaired_frame_count:
            log.warning(
                "%d empty frames were %s. %s has the count for each video.",
                store.repaired_frame_count,
                self.empty_frame_repair,
                manifest_path,
            )
        if store.skipped_videos:
            log.warning(
                "%d unreadable videos were skipped. %s lists them.",
                len(store.skipped_videos),
                manifest_path,
            )

    @cached_property
    def splits(self) -> Splits:
        """For each split, the label of each of its videos, keyed by index in the store."""
        store = self.store
        test_mask = self.test_videos(store.videos)
        splits = self.dataset.build_splits(
            store, self.class_names, test_mask, self.validation_subjects
        )
        identity.check_no_duplicate_videos(store, splits)
        if self.drop_short_videos:
            splits["train"] = {
                video_index: label
                for video_index, label in splits["train"].items()
                if store.lengths[video_index] >= self.clip_format.span
            }
        return splits

    @override
    def prepare_data(self) -> None:
        """Prepare the store, and raise `InputError` if the arguments are invalid for its videos."""
        _ = self.splits

    def require_labels(self) -> None:
        """Raise `InputError` if the labels do not support supervised training or evaluation."""
        self.dataset.check_labels(self.store, self.class_names)

    def require_split(self, split: Split) -> None:
        """Raise `InputError` if `split` has no videos."""
        if not self.splits[split]:
            raise InputError(
                f"{self.title} has no {split} videos ({self.describe_splits().removesuffix('.')}). "
                "Check that `data.root` contains the complete dataset, and check the split options."
            )

    def describe_splits(self) -> str:
        """Return a sentence that gives the number of videos in each split."""
        descriptions = []
        for split, labels in self.splits.items():
            short_count = int((self.store.lengths[list(labels)] < self.clip_format.span).sum())
            padding_note = f" ({short_count} shorter than a clip, padded)" if short_count else ""
            if labels or split != "val":
                descriptions.append(f"{len(labels)} {split} videos{padding_note}")
        return ", ".join(descriptions) + "."

    def get_video_names(self, split: Split) -> list[str]:
        """Return the name of each video in `split`."""
        return [self.store.videos[video_index].name for video_index in self.splits[split]]

    def get_video_keys(self, split: Split) -> list[identity.VideoKeys]:
        """Return the values that identify each video in `split` in leakage checks."""
        return [identity.get_video_keys(self.store, index) for index in self.splits[split]]

    def compute_split_hash(self, split: Split) -> str:
        """Return a hash of the class names, and of the points, labels and subjects in `split`."""
        return identity.compute_split_hash(self.store, self.splits[split], self.class_names)

    def compute_dataset_hash(self) -> str:
        """Return a hash of all videos and their labels, which does not depend on the fold."""
        return identity.compute_store_hash(self.store)

    def matches_store_version(self, version: str) -> bool:
        """Return whether the store with `version` is known to have the content of this one.

        Earlier releases recorded only a version, which changes with the files' modification times.
        """
        if version == self.store.version:
            return True
        other_store = find_store_by_version(version, self.cache_directory)
        if other_store is None:
            return False
        load_missing_hashes(other_store, self.cache_directory)
        return identity.compute_store_hash(other_store) == identity.compute_store_hash(self.store)

    def compute_label_hash(self, split: Split) -> str:
        """Return a hash of the class names and of the labels in `split`."""
        labels = [np.ravel(label).tolist() for label in self.splits[split].values()]
        return compute_digest([self.class_names, labels])

    def get_frame_coordinates(self, video_index: int, frame_index: int) -> ndarray:
        """Return the (x, y, z) points (n, 3) of frame `frame_index` of video `video_index`."""
        points = self.store.get_frame_points(video_index, frame_index)
        return self.store.camera.back_project(points) if self.store.camera else points

    def compute_typical_size(self) -> float:
        """Return the median longest bounding-box side of sampled frames, in the store's units."""
        sizes = []
        video_indices = sample_evenly(range(len(self.store.videos)), _SIZE_SAMPLE_VIDEOS)
        for video_index in video_indices.tolist():
            middle_index = int(self.store.lengths[video_index]) // 2
            points = self.get_frame_coordinates(video_index, middle_index)
            sizes.append(np.ptp(points[points.any(axis=1)], axis=0).max())
        return float(np.median(sizes))

    def to_display_coordinates(self, clips: ndarray) -> ndarray:
        """Convert normalized `clips` (..., 3) to plot axes: x right, y up, z into the screen."""
        return clips.copy()

    def create_clip_dataset(self, split: Split, clips_per_video: int | None = None) -> ClipDataset:
        """Return the clips of `split`, which are sampled at random and augmented for "train".

        Args:
            split: split whose videos are used.
            clips_per_video: number of clips of each video, or None for all.
        """
        self.require_split(split)
        return ClipDataset(
            self.store,
            self.splits[split],
            self.clip_format,
            split=split,
            seed=self.seed,
            training=split == "train",
            augmentation=self.augmentation,
            clips_per_video=clips_per_video,
        )

    def create_evaluation_clip_dataset(
        self, split: Split, video_indices: Iterable[int], clips_per_video: int | None = None
    ) -> ClipDataset:
        """Return deterministic, unaugmented clips of some videos.

        Args:
            split: split that contains the videos.
            video_indices: indices of the videos in the store.
            clips_per_video: maximum number of evenly spaced clips of each video, or None for all.
        """
        self.require_split(split)
        return ClipDataset(
            self.store,
            {video_index: self.splits[split][video_index] for video_index in video_indices},
            self.clip_format,
            split=split,
            seed=self.seed,
            clips_per_video=clips_per_video,
        )

    def sample_batch(self, split: Split, video_count: int) -> Batch:
        """Return the preprocessed middle clips of up to `video_count` videos from `split`."""
        video_indices = self._sample_video_indices(split, video_count)
        clips = self.create_evaluation_clip_dataset(split, video_indices, clips_per_video=1)
        return preprocess_batch(clips.load_batch(range(len(clips))))

    def _sample_video_indices(self, split: Split, max_count: int) -> list[int]:
        return sample_evenly(list(self.splits[split]), max_count).tolist()

    @property
    def probes_training_videos(self) -> bool:
        """Whether validation uses training videos, because the attached module needs no labels.

        Such a module fits probes on its validation batches, which must never be test videos.
        """
        if self.trainer is None:
            return False
        return not getattr(self.trainer.lightning_module, "needs_labels", True)

    @property
    def validation_split(self) -> Split:
        """The split that `val_dataloader` loads."""
        if self.probes_training_videos:
            return "train"
        return "val" if self.splits["val"] else "test"

    @override
    def train_dataloader(self) -> DataLoader[Batch]:
        return self._create_loader(self.create_clip_dataset("train", self.clips_per_video))

    @override
    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        split = self.validation_split
        if split == "train":
            video_indices = self._sample_video_indices(split, _MAX_PROBE_VIDEOS)
            clips_per_video = self.monitor_clips or 1
            clips = self.create_evaluation_clip_dataset(split, video_indices, clips_per_video)
        elif split == "val":
            clips = self.create_clip_dataset(split)
        elif self.monitor_clips != 0 and self.has_test_labels and self.splits["test"]:
            clips = self.create_clip_dataset(split, self.monitor_clips)
        else:
            return []
        return self._create_loader(clips)

    @override
    def test_dataloader(self) -> DataLoader[Batch]:
        return self._create_loader(self.create_clip_dataset("test"))

    @override
    def predict_dataloader(self) -> DataLoader[Batch]:
        return self.test_dataloader()

    def _create_loader(self, clips: ClipDataset | ConcatClipDataset) -> DataLoader[Batch]:
        trainer = self.trainer
        if trainer is None:
            return create_clip_loader(clips, self.batch_size, num_workers=self.workers or 0)
        is_cuda = trainer.strategy.root_device.type == "cuda"
        num_workers = self.workers
        if num_workers is None and is_cuda:
            suggested_count = suggested_max_num_workers(trainer.num_devices)
            num_workers = min(_MAX_DEFAULT_GPU_WORKERS, suggested_count)
        return create_clip_loader(
            clips,
            self.batch_size,
            num_workers=num_workers or 0,
            pin_memory=is_cuda,
            start_epoch=self._start_epoch,
            completed_batches=self._completed_batches,
            rank=trainer.global_rank,
            world_size=trainer.world_size,
            repeat_first_epoch=bool(trainer.overfit_batches),  # type: ignore[attr-defined]
        )

    @override
    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        """Copy `batch` to `device` on a separate CUDA stream, to overlap the previous step."""
        if device.type != "cuda":
            return super().transfer_batch_to_device(batch, device, dataloader_idx)
        self._copy_stream = self._copy_stream or torch.cuda.Stream(device)
        with torch.cuda.stream(self._copy_stream):
            batch = super().transfer_batch_to_device(batch, device, dataloader_idx)
        compute_stream = torch.cuda.current_stream(device)
        compute_stream.wait_stream(self._copy_stream)
        for leaf in tree_leaves(batch):
            if isinstance(leaf, torch.Tensor):
                leaf.record_stream(compute_stream)
        return batch

    @override
    def state_dict(self) -> dict[str, Any]:
        """Return the position at which the training sampler resumes.

        It is stored because, on resume, Lightning starts the workers before it calls `set_epoch`.
        """
        assert self.trainer is not None
        fit_loop: Any = self.trainer.fit_loop  # The trackers' annotations omit `processed`.
        epochs = fit_loop.epoch_progress.total
        completed_batches = fit_loop.epoch_loop.batch_progress.current.processed
        is_between_epochs = epochs.processed == epochs.ready
        if is_between_epochs or completed_batches >= self.trainer.num_training_batches:
            return {"next_epoch": epochs.ready}
        return {"next_epoch": epochs.processed, "done_batches": completed_batches}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._start_epoch = state_dict["next_epoch"]
        self._completed_batches = state_dict.get("done_batches", 0)
