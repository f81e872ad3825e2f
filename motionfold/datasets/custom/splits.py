"""Split a custom dataset without leakage between the splits."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from motionfold.data.sources import Subject, Video
from motionfold.datasets.custom.names import normalize_subject
from motionfold.datasets.shuffling import compute_shuffle_key
from motionfold.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CustomProtocol:
    """Select the test videos of a custom dataset.

    Attributes:
        split_by: whether subjects or single videos are sampled for the test split. If None,
            subjects are sampled where they are known.
        test_fraction: fraction of the subjects or videos that is sampled.
        test_subjects: subjects to test on, instead of a sample.
        fold_count: number of independent random splits.
    """

    split_by: Literal["subject", "sample"] | None
    test_fraction: float
    test_subjects: Sequence[Subject]
    fold_count: int

    def __post_init__(self) -> None:
        if not 0 <= self.test_fraction < 1:
            raise InputError(f"`data.test_share` must be in [0, 1), got {self.test_fraction}.")

    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        """Return, for each of `videos`, whether it is in the test split of `fold`.

        The result depends only on the names and on `fold`, not on the seed of the run.
        """
        if videos[0].split:
            self._check_listed_splits(videos, fold)
            return [video.split == "test" for video in videos]
        subjects = {str(video.subject) for video in videos} - {""}
        if self.test_subjects:
            test_subjects = self._validate_test_subjects(subjects)
        elif not self.test_fraction or not any(video.is_labeled for video in videos):
            return [False] * len(videos)
        elif self.split_by == "subject" or (subjects and self.split_by is None):
            test_subjects = self._sample_test_subjects(subjects, fold)
        else:
            return self._sample_test_videos(videos, fold)
        return [video.subject in test_subjects for video in videos]

    def _check_listed_splits(self, videos: Sequence[Video], fold: int) -> None:
        if self.test_subjects or fold:
            raise InputError(
                "The dataset lists the split of each video, so `data.test_subjects` and "
                "`data.fold` do not apply. Remove them."
            )
        if self.split_by != "sample":
            _check_disjoint_subjects(videos)

    def _validate_test_subjects(self, subjects: set[str]) -> list[str]:
        test_subjects = [normalize_subject(subject) for subject in self.test_subjects]
        if unknown_subjects := [subject for subject in test_subjects if subject not in subjects]:
            raise InputError(
                f"`data.test_subjects` contains the unknown subject {unknown_subjects[0]}. Choose "
                f"from {sorted(subjects)}."
            )
        _check_subject_count(subjects)
        return test_subjects

    def _sample_test_subjects(self, subjects: set[str], fold: int) -> list[str]:
        _check_subject_count(subjects)
        test_count = min(max(round(self.test_fraction * len(subjects)), 1), len(subjects) - 1)
        return _shuffle_names(subjects, fold)[:test_count]

    def _sample_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        """Sample `test_fraction` of each class. Videos with frame labels form a single stratum."""
        if self.split_by is None:
            log.warning(
                "The videos have no subjects, so one person may be in both the training split and "
                "the test split."
            )
        names_by_label = defaultdict(list)
        for video in videos:
            names_by_label[video.label].append(video.name)
        shuffled_names = [
            name
            for label in sorted(names_by_label)
            for name in _shuffle_names(names_by_label[label], fold)
        ]
        test_names = {
            name
            for index, name in enumerate(shuffled_names)
            if int((index + 1) * self.test_fraction) > int(index * self.test_fraction)
        }
        return [video.name in test_names for video in videos]


def _shuffle_names(names: Iterable[str], fold: int) -> list[str]:
    return sorted(names, key=lambda name: compute_shuffle_key(name, fold))


def _check_subject_count(subjects: set[str]) -> None:
    if len(subjects) < 2:
        raise InputError(
            f"A split by subject requires at least 2 subjects, got {len(subjects)}. Add a subject "
            "column, set `data.subject_pattern`, or set `data.protocol` to sample."
        )


def _check_disjoint_subjects(videos: Sequence[Video]) -> None:
    first_videos: dict[Subject, Video] = {}
    for video in videos:
        first_video = first_videos.setdefault(video.subject, video)
        if video.subject and first_video.split != video.split:
            raise InputError(
                f"Subject {video.subject} is in both {first_video.split} ({first_video.name}) and "
                f"{video.split} ({video.name}), which would inflate the score. Keep each subject "
                "in one split, or set `data.protocol` to sample if the overlap is intended."
            )
