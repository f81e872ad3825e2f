"""HOI4D action segmentation (Liu et al., CVPR 2022).

The HDF5 files support reading one video at a time, so they are not converted to a store.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, override

import numpy as np
from numpy import ndarray

from motionfold.data.camera import Camera
from motionfold.data.files import find_files_by_name, get_file_signature
from motionfold.data.readers.errors import CORRUPT_FILE_HINT, wrap_parse_errors
from motionfold.data.sources import Subject, Video
from motionfold.data.store import VideoStore
from motionfold.data.store.cached_values import get_entry_directory, load_cached_value
from motionfold.data.video_hashes import HashedFrames, VideoHashes, hash_arrays
from motionfold.datasets.base import Splits, VideoDataset
from motionfold.errors import InputError
from motionfold.utils.hashing import compute_digest

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)

CLASS_COUNT = 19
TEST_FILE_STEM = "test_wolabel"


class HOI4DStore(VideoStore):
    """Read videos directly from HDF5 files. A video's subject is the stem of its file.

    Args:
        root: directory that contains the files.
        labeled_paths: files with a label per frame. Their videos come first, in order.
        unlabeled_paths: files without labels.
        cache_directory: directory that caches the hashes of each file's videos.

    Attributes:
        labels: (videos, T) class indices, or −1 for the videos of `unlabeled_paths`.
        point_count: number of points per frame.
    """

    def __init__(
        self,
        root: Path,
        labeled_paths: list[Path],
        unlabeled_paths: list[Path],
        cache_directory: Path,
    ) -> None:
        paths = [*labeled_paths, *unlabeled_paths]
        self.directory = root
        self.dataset_name = HOI4DDataset.name
        self.dtype = np.dtype("float32")
        self.version = compute_digest([get_file_signature(path) for path in paths])
        self.videos = []
        self._locations: list[tuple[Path, int]] = []
        file_labels = []
        video_shapes = []
        for path in paths:
            labels, video_shape = _read_metadata(path, is_labeled=path in labeled_paths)
            file_labels.append(labels)
            video_shapes.append(video_shape)
            if video_shape != video_shapes[0]:
                raise InputError(
                    f"{path} has (frames, points) = {video_shape}, but {paths[0]} has "
                    f"{video_shapes[0]}. {CORRUPT_FILE_HINT}"
                )
            stem = path.stem.lower()
            self.videos += [Video(f"{stem}-{row:04}", "", stem) for row in range(len(labels))]
            self._locations += [(path, row) for row in range(len(labels))]
        self.labels = np.concatenate(file_labels).astype(np.int64)
        frame_count, self.point_count = video_shapes[0]
        self.lengths = np.full(len(self.videos), frame_count)
        self.hashes = [hashes for path in paths for hashes in _load_hashes(path, cache_directory)]

    def read_video(self, video_index: int) -> tuple[ndarray, ndarray]:
        """Return the points (T, N, 3) and the first frame's center (3,) of `video_index`."""
        path, row = self._locations[video_index]
        with _open_hdf5(path) as file:
            points = file["pcd"][row]
            center = file["center"][row].reshape(-1, 3)[0]
        if not (np.isfinite(points).all() and np.isfinite(center).all()):
            raise InputError(
                f"{path}, video {row}: a coordinate is NaN or infinite. {CORRUPT_FILE_HINT}"
            )
        return points, center


@dataclass(frozen=True)
class WholeVideoFormat:
    """Use each video as one clip, without normalization.

    Attributes:
        frames: number of frames of every video.
        points: number of points per frame. If the files have more, a random subset is used.
    """

    frames: int
    points: int

    @property
    def span(self) -> int:
        """The number of video frames that a clip covers."""
        return self.frames

    @property
    def shape(self) -> tuple[int, int]:
        """The clip shape (T, N)."""
        return self.frames, self.points

    @property
    def sampled_point_count(self) -> int:
        """The number of points that are read from each frame."""
        return self.points

    def get_start_indices(self, length: int, training: bool) -> range:
        """Return the single start index 0, for any `length` and `training`."""
        return range(1)

    def read_clip(
        self,
        store: HOI4DStore,
        video_index: int,
        start_index: int,
        rng: np.random.Generator | None,
        out: ndarray,
    ) -> ndarray:
        """Copy a video to `out` and return the pivot (3,) for augmentation.

        Args:
            store: the dataset's files.
            video_index: index of the video in `store`.
            start_index: always 0.
            rng: generator that samples the points, or None for the fixed evaluation sample.
            out: output array (3, T, N).
        """
        points, center = store.read_video(video_index)
        if self.points < store.point_count:
            permutation = (rng or np.random.default_rng(0)).permutation(store.point_count)
            points = points[:, permutation[: self.points]]
        out[:] = points.transpose(2, 0, 1)
        return center

    def normalize_clips(self, coordinates: "Tensor", camera: Camera | None) -> "Tensor":
        """Return `coordinates` unchanged. `camera` is always None."""
        return coordinates


class HOI4DDataset(VideoDataset):
    """Describe videos with a label per frame. The test file has no labels.

    Args:
        held_out: size of the validation split, which is the last labeled videos. It is a count if
            it is at least 1, otherwise a fraction.
    """

    name = "hoi4d"
    title = "HOI4D"
    # The class names are not published.
    class_names = tuple(f"class {index}" for index in range(CLASS_COUNT))
    expected_video_count = 3863
    has_test_labels = False

    def __init__(self, held_out: float) -> None:
        self.held_out = held_out

    def open_store(self, root: Path | None, cache_directory: Path) -> HOI4DStore:
        """Open the HDF5 files under `root`. Their hashes are cached in `cache_directory`."""
        root = self.validate_root(root)
        paths = find_files_by_name(root, rf"(train\d+|{TEST_FILE_STEM})\.h5", "train1.h5")
        unlabeled_paths = [paths.pop(TEST_FILE_STEM)] if TEST_FILE_STEM in paths else []
        return HOI4DStore(root, list(paths.values()), unlabeled_paths, cache_directory)

    @override
    def select_test_videos(self, videos: Sequence[Video], fold: int) -> list[bool]:
        return [video.subject == TEST_FILE_STEM for video in videos]

    @override
    def build_splits(
        self,
        store: VideoStore,
        class_names: Sequence[str],
        test_mask: Sequence[bool],
        validation_subjects: Sequence[Subject],
    ) -> Splits:
        assert isinstance(store, HOI4DStore)
        test_indices = [index for index, is_test in enumerate(test_mask) if is_test]
        labeled_indices = [index for index, is_test in enumerate(test_mask) if not is_test]
        training_count = self._count_training_videos(len(labeled_indices))
        return {
            "train": {index: store.labels[index] for index in labeled_indices[:training_count]},
            "val": {index: store.labels[index] for index in labeled_indices[training_count:]},
            "test": {index: store.labels[index] for index in test_indices},
        }

    def _count_training_videos(self, labeled_count: int) -> int:
        if not labeled_count:
            return 0
        is_fraction = self.held_out < 1
        held_out_count = round(self.held_out * labeled_count if is_fraction else self.held_out)
        if not 0 <= held_out_count < labeled_count:
            raise InputError(
                f"Cannot hold out {held_out_count} of {labeled_count} labeled videos. Set "
                f"`data.held_out` to a count from 0 to {labeled_count - 1}, or to a fraction such "
                "as 0.2."
            )
        return labeled_count - held_out_count


@contextmanager
def _open_hdf5(path: Path) -> Iterator[Any]:
    """Open `path` for a single read, because an HDF5 handle must not be shared across a fork."""
    import h5py

    with wrap_parse_errors(path), h5py.File(path, "r") as file:
        yield file


def _load_hashes(path: Path, cache_directory: Path) -> list[VideoHashes]:
    """Return the hashes of the videos in `path`, which is read only if its signature changed."""
    key = [str(path), get_file_signature(path)]
    entry_directory = get_entry_directory(cache_directory, "video-hashes", key)
    records = load_cached_value(entry_directory, partial(_compute_hashes, path))
    return [VideoHashes(*record) for record in records]


def _compute_hashes(path: Path) -> list[VideoHashes]:
    log.info("Hashing the videos of %s, once.", path)
    with _open_hdf5(path) as file:
        return [
            VideoHashes(HashedFrames(points).compute_hash(), hash_arrays([points, centers]))
            for points, centers in zip(file["pcd"], file["center"], strict=True)
        ]


def _read_metadata(path: Path, is_labeled: bool) -> tuple[ndarray, tuple[int, int]]:
    """Validate the file at `path`, and return its labels (videos, T) and its (T, N)."""
    required_keys = ("pcd", "center", "label") if is_labeled else ("pcd", "center")
    with _open_hdf5(path) as file:
        if missing_keys := [key for key in required_keys if key not in file]:
            raise InputError(
                f"{path} has no array {missing_keys[0]!r}, only {list(file)}. {CORRUPT_FILE_HINT}"
            )
        video_count, frame_count, point_count, axis_count = file["pcd"].shape
        label_shape = (video_count, frame_count)
        if (
            axis_count != 3
            or len(file["center"]) != video_count
            or (is_labeled and file["label"].shape != label_shape)
        ):
            shapes = {key: file[key].shape for key in required_keys}
            raise InputError(f"{path} has inconsistent array shapes {shapes}. {CORRUPT_FILE_HINT}")
        labels = file["label"][:] if is_labeled else np.full(label_shape, -1)
    if is_labeled and not np.isin(labels, range(CLASS_COUNT)).all():
        raise InputError(f"{path} has a label outside 0 to {CLASS_COUNT - 1}. {CORRUPT_FILE_HINT}")
    return labels, (frame_count, point_count)
