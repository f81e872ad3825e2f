"""The base class that describes a dataset: its files, classes and evaluation protocol."""

from collections.abc import Sequence
from pathlib import Path

from numpy import ndarray

from motionfold.data.sources import Contents, Split, Subject, Video
from motionfold.data.store import VideoStore
from motionfold.errors import InputError

# For each split, a mapping from video index to class index, or to one class index per frame.
Splits = dict[Split, dict[int, int | ndarray]]
JointPairs = tuple[tuple[int, int], ...]


class VideoDataset:
    """Describe a dataset of labeled videos, independently of where its files are.

    Attributes:
        name: identifier that is written to stores and exports.
        title: name of the dataset in messages.
        class_names: class names in label order, or None if they depend on the files.
        expected_video_count: number of videos in the complete dataset, if it is known.
        fold_count: number of cross-validation folds.
        has_test_labels: whether the test videos have labels.
        max_points: maximum number of points stored per frame, or None to store all.
        joint_count: for skeletons, the number of joints of one body.
        body_count: for skeletons, the number of bodies in each frame.
        left_right_pairs: for skeletons, the zero-based indices of the joints of one body that
            mirroring swaps.
    """

    name: str
    title = "the dataset"
    class_names: Sequence[str] | None = None
    expected_video_count: int | None = None
    fold_count = 1
    has_test_labels = True
    max_points: int | None = None
    joint_count: int
    body_count = 1
    left_right_pairs: JointPairs

    def validate_root(self, root: Path | None) -> Path:
        """Return `root`, or raise `InputError` if it cannot contain this dataset."""
        hint = f"Set `data.root` to the directory that contains {self.title}."
        if root is None:
            raise InputError(f"No dataset directory is set. {hint}")
        if not root.is_dir():
            raise InputError(f"{root} is not a directory. {hint}")
        return root

    def find_videos(self, root: Path, cache_directory: Path) -> Contents:
        """List the videos under `root` without decoding them.

        Args:
            root: path that `validate_root` accepted.
            cache_directory: directory in which a slow scan may cache its result.
        """
        raise NotImplementedError

    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        """Return, for each of `videos`, whether it is in the test split of `fold`."""
        raise NotImplementedError

    def get_class_name(self, video: Video) -> str:
        """Return the name of the class that `video` belongs to."""
        return video.label

    def collect_class_names(self, videos: Sequence[Video]) -> list[str]:
        """Return the sorted class names of `videos`, for a dataset without `class_names`."""
        return sorted({self.get_class_name(video) for video in videos})

    def build_splits(
        self,
        store: VideoStore,
        class_names: Sequence[str],
        test_mask: Sequence[bool],
        validation_subjects: Sequence[Subject],
    ) -> Splits:
        """Assign a split and a label to every video.

        Args:
            store: the prepared videos.
            class_names: class names in label order.
            test_mask: for each video of `store`, whether it is a test video.
            validation_subjects: subjects whose training videos form the validation split.
        """
        videos = store.videos
        held_out_subjects = set(map(_format_subject, validation_subjects))
        class_indices = {name: index for index, name in enumerate(class_names)}
        splits: Splits = {"train": {}, "val": {}, "test": {}}
        for video_index, (video, is_test) in enumerate(zip(videos, test_mask, strict=True)):
            split = select_split(is_test, _format_subject(video.subject) in held_out_subjects)
            splits[split][video_index] = class_indices[self.get_class_name(video)]
        matched_subjects = {_format_subject(videos[index].subject) for index in splits["val"]}
        if unknown_subjects := held_out_subjects - matched_subjects:
            subjects = {videos[index].subject for index in splits["train"] | splits["val"]}
            raise make_validation_subject_error(sorted(unknown_subjects), sorted(subjects))
        return splits

    def check_labels(self, store: VideoStore, class_names: Sequence[str]) -> None:
        """Raise `InputError` if `store` and `class_names` do not support supervised training."""


def _format_subject(subject: Subject) -> str:
    """Return `subject` as text, without leading zeros if it is a number."""
    text = str(subject)
    return str(int(text)) if text.isdecimal() else text


def select_split(is_test: bool, is_held_out: bool) -> Split:
    """Return "test" if `is_test`, otherwise "val" if `is_held_out`, otherwise "train"."""
    if is_test:
        return "test"
    return "val" if is_held_out else "train"


def make_validation_subject_error(
    unknown_subjects: Sequence[str], training_subjects: Sequence[Subject]
) -> InputError:
    """Return the error for `unknown_subjects`, which are not among `training_subjects`."""
    return InputError(
        f"`data.validation_subjects` contains subjects without training videos: "
        f"{', '.join(unknown_subjects)}. Choose from {training_subjects}."
    )


def make_limb_pairs(*limbs: tuple[int, int, int]) -> JointPairs:
    """Return the (left, right) joint index pairs of `limbs`.

    Each limb is (index of the first left joint, index of the first right joint, joint count).
    """
    return tuple(
        (left_start + offset, right_start + offset)
        for left_start, right_start, joint_count in limbs
        for offset in range(joint_count)
    )
