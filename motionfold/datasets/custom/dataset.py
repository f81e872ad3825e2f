"""The datasets that describe a user's point cloud, depth or skeleton videos."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import override

import numpy as np
from natsort import natsorted
from numpy import ndarray

from motionfold.data.camera import Camera
from motionfold.data.sources import Contents, Source, Subject, Video
from motionfold.data.store import VideoStore
from motionfold.data.transforms.preprocessing import PreprocessingConfig
from motionfold.datasets.base import (
    JointPairs,
    Splits,
    VideoDataset,
    make_validation_subject_error,
    select_split,
)
from motionfold.datasets.custom.frame_labels import read_frame_labels
from motionfold.datasets.custom.listing import list_videos
from motionfold.datasets.custom.manifest import VideoEntry
from motionfold.datasets.custom.names import find_canonical_spellings, normalize_subject
from motionfold.datasets.custom.splits import CustomProtocol
from motionfold.datasets.formats import list_frame_files
from motionfold.datasets.reader import ReaderConfig, read_skeleton_videos
from motionfold.errors import InputError
from motionfold.utils.hashing import compute_digest

_READER_NAME = "custom"


class CustomDataset(VideoDataset):
    """Describe the videos listed by a CSV manifest, or stored in a directory per class.

    Args:
        protocol: selection of the test videos.
        cleanup: conversion of units and frame rate, and background removal.
        subject_pattern: regular expression whose first group matches the subject in a path.
        camera: intrinsics of depth images.
        max_points: maximum number of points stored per frame.
        has_frame_labels: whether each frame has a label, instead of each video.
    """

    title = "Your data"
    skeletons = False

    def __init__(
        self,
        protocol: CustomProtocol,
        cleanup: PreprocessingConfig,
        subject_pattern: str | None,
        *,
        camera: Camera | None = None,
        max_points: int | None = None,
        has_frame_labels: bool = False,
    ) -> None:
        self.protocol = protocol
        self.fold_count = protocol.fold_count
        self.cleanup = cleanup
        self.subject_pattern = _compile_subject_pattern(subject_pattern)
        self.camera = camera
        self.max_points = max_points
        self.has_frame_labels = has_frame_labels
        # Each combination of the options that affect reading has a separate store.
        reader_options = [
            camera.to_dict() if camera else None,
            max_points,
            cleanup.to_dict(),
            has_frame_labels,
            subject_pattern or None,
        ]
        self.name = f"custom-{compute_digest(reader_options)[:6]}"

    @override
    def validate_root(self, root: Path | None) -> Path:
        hint = "Set `data.root` to your manifest or to the directory of your videos."
        if root is None:
            raise InputError(f"No dataset path is set. {hint}")
        if not root.exists():
            raise InputError(f"{root} does not exist. {hint}")
        return root

    @override
    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        entries = list_videos(root, self.skeletons)
        reader_config = self._infer_reader_config(entries[0])
        spellings = find_canonical_spellings(entry.label for entry in entries)
        sources = [
            self._create_source(entry, spellings[entry.label], reader_config) for entry in entries
        ]
        return Contents(
            sources,
            skeletons=self.skeletons,
            max_points=self.max_points,
            revision=compute_digest([entry.fps for entry in entries]),
            has_custom_names=True,
            joint_names=reader_config.joint_names,
        )

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        return self.protocol.select_test_videos(videos, fold)

    @override
    def collect_class_names(self, videos: Sequence[Video]) -> list[str]:
        if not self.has_frame_labels:
            return natsorted({video.label for video in videos if video.label})
        names = (name for video in videos for name, _ in video.frame_labels or ())
        return natsorted(set(find_canonical_spellings(names).values()))

    @override
    def build_splits(
        self,
        store: VideoStore,
        class_names: Sequence[str],
        test_mask: Sequence[bool],
        validation_subjects: Sequence[Subject],
    ) -> Splits:
        held_out_subjects = [normalize_subject(subject) for subject in validation_subjects]
        class_indices = {name.casefold(): index for index, name in enumerate(class_names)}
        splits: Splits = {"train": {}, "val": {}, "test": {}}
        for video_index, (video, is_test) in enumerate(zip(store.videos, test_mask, strict=True)):
            is_held_out = video.split == "val" or video.subject in held_out_subjects
            split = select_split(is_test, is_held_out)
            splits[split][video_index] = _encode_label(video, class_indices)
        subjects = {store.videos[index].subject for index in splits["train"] | splits["val"]}
        if unknown_subjects := [name for name in held_out_subjects if name not in subjects]:
            raise make_validation_subject_error(unknown_subjects, natsorted(subjects))
        return splits

    @override
    def check_labels(self, store: VideoStore, class_names: Sequence[str]) -> None:
        if unlabeled_names := [video.name for video in store.videos if not video.is_labeled]:
            column = "frame_labels" if self.has_frame_labels else "label"
            raise InputError(
                f"{len(unlabeled_names)} videos have no {column}, such as {unlabeled_names[0]}. "
                "Add the labels, or use these videos only for pre-training."
            )
        if len(class_names) < 2:
            raise InputError(
                f"`data.root` contains only the class {class_names[0]!r}, so any model would "
                "score 100%. Check its labels or its directory layout."
            )

    def _infer_reader_config(self, first_entry: VideoEntry) -> ReaderConfig:
        """Return the reader configuration of a dataset whose first video is `first_entry`."""
        raise NotImplementedError

    def _create_source(self, entry: VideoEntry, label: str, reader_config: ReaderConfig) -> Source:
        cleanup = replace(self.cleanup, fps=entry.fps or self.cleanup.fps)
        cleanup.select_frame_indices(1)  # Reports a missing frame rate once, not for every file.
        frame_labels = None
        if self.has_frame_labels and entry.frame_labels_path:
            frame_labels = read_frame_labels(entry.frame_labels_path, cleanup)
        video = Video(
            name=entry.name,
            label="" if self.has_frame_labels else label,
            subject=self._get_subject(entry),
            split=entry.split,
            frame_labels=frame_labels,
        )
        paths = list_frame_files(entry.path) if entry.path.is_dir() else [entry.path]
        label_count = sum(count for _, count in frame_labels) if frame_labels else None
        reader = partial(_read_frames, entry, replace(reader_config, cleanup=cleanup), label_count)
        return Source(video, tuple(paths), reader)

    def _get_subject(self, entry: VideoEntry) -> str:
        if entry.subject or not self.subject_pattern:
            return entry.subject
        if not (match := self.subject_pattern.search(entry.name)):
            raise InputError(
                f"`data.subject_pattern` ({self.subject_pattern.pattern}) does not match "
                f"{entry.name}. Use a pattern that matches the path of every video."
            )
        group_index = 1 if self.subject_pattern.groups else 0
        return normalize_subject(match[group_index] or "")


class CustomPointDataset(CustomDataset):
    """Describe a user's point cloud or depth videos."""

    @property
    def reader_config(self) -> ReaderConfig:
        """The configuration that reads one of the videos."""
        return ReaderConfig(
            _READER_NAME, camera=self.camera, max_points=self.max_points, cleanup=self.cleanup
        )

    @override
    def _infer_reader_config(self, first_entry: VideoEntry) -> ReaderConfig:
        return self.reader_config


class CustomSkeletonDataset(CustomDataset):
    """Describe a user's skeleton videos, which must all have the joints of the first video.

    Args:
        protocol: selection of the test videos.
        cleanup: conversion of units and frame rate.
        subject_pattern: regular expression whose first group matches the subject in a path.
        body_count: number of bodies in each frame.
        left_right_pairs: zero-based indices of the joints of one body that mirroring swaps.
    """

    skeletons = True

    def __init__(
        self,
        protocol: CustomProtocol,
        cleanup: PreprocessingConfig,
        subject_pattern: str | None,
        *,
        body_count: int,
        left_right_pairs: JointPairs,
    ) -> None:
        if body_count < 1:
            raise InputError(f"`data.bodies` must be at least 1, got {body_count}.")
        if cleanup.drops_points:
            raise InputError(
                "`data.cleanup.depth_range`, `data.cleanup.crop_box` and `data.cleanup.background` "
                "remove points, so they do not apply to skeletons. Leave them unset."
            )
        super().__init__(protocol, cleanup, subject_pattern)
        self.body_count = body_count
        self.left_right_pairs = left_right_pairs

    def load_reader_config(self, root: Path | None, cache_directory: Path) -> ReaderConfig:
        """Return the reader configuration, with the joint count and names of the first video.

        Args:
            root: manifest, directory of videos, or store.
            cache_directory: directory that is searched for a store if `root` no longer exists.
        """
        # Imported here, so that worker processes do not load the store's dependencies.
        from motionfold.datasets.store_lookup import find_standalone_store

        if store := find_standalone_store(self.name, root, cache_directory):
            return self._create_reader_config(len(store.get_frame_points(0, 0)), store.joint_names)
        return self._infer_reader_config(list_videos(self.validate_root(root), skeletons=True)[0])

    def count_body_joints(self, total_joint_count: int) -> int:
        """Return the number of joints of one body, given the `total_joint_count` of a frame."""
        joint_count, remainder = divmod(total_joint_count, self.body_count)
        if remainder:
            raise InputError(
                f"`data.bodies` must divide the {total_joint_count} joints of a frame, got "
                f"{self.body_count}."
            )
        for pair in self.left_right_pairs:
            if not all(0 <= joint_index < joint_count for joint_index in pair):
                raise InputError(
                    f"`data.left_right` must contain joint indices from 0 to {joint_count - 1}, "
                    f"got {list(pair)}."
                )
        return joint_count

    @override
    def _infer_reader_config(self, first_entry: VideoEntry) -> ReaderConfig:
        video = read_skeleton_videos(first_entry.path, _READER_NAME)[0]
        return self._create_reader_config(video.frames.shape[1], video.joint_names)

    def _create_reader_config(
        self, joint_count: int, joint_names: tuple[str, ...] | None
    ) -> ReaderConfig:
        return ReaderConfig(
            _READER_NAME, joint_count, cleanup=self.cleanup, joint_names=joint_names
        )


def _compile_subject_pattern(pattern: str | None) -> re.Pattern[str] | None:
    try:
        return re.compile(pattern, re.IGNORECASE) if pattern else None
    except re.error as error:
        raise InputError(
            f"`data.subject_pattern` must be a regular expression, got {pattern!r} ({error})."
        ) from None


def _encode_label(video: Video, class_indices: dict[str, int]) -> int | ndarray:
    """Return the class index of `video` or of each of its frames, or −1 if it has no label."""
    if not video.frame_labels:
        return class_indices.get(video.label.casefold(), -1)
    names, frame_counts = zip(*video.frame_labels, strict=True)
    return np.repeat([class_indices[name.casefold()] for name in names], frame_counts)


def _read_frames(
    entry: VideoEntry, reader_config: ReaderConfig, label_count: int | None
) -> Sequence[ndarray]:
    """Read the video of `entry`, which must have `label_count` frames unless that is None."""
    try:
        frames = reader_config.read_hashed_frames(entry.path)
        if label_count not in (None, len(frames)):
            raise InputError(
                f"{entry.frame_labels_path} has {label_count} labels for {len(frames)} "
                "frames. Write one line for each frame."
            )
        return frames
    except InputError as error:
        if entry.source_location == str(entry.path):  # The message already names the path.
            raise
        raise InputError(f"{entry.source_location}: {error}") from error
