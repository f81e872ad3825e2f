"""The description of a dataset from which a store is built: its videos, files and readers."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from numpy import ndarray

from motionfold.data.camera import Camera
from motionfold.errors import InputError

Subject = str | int  # The config parser tries the members in order, and must keep text as it is.
Split = Literal["train", "val", "test"]
Frames = Sequence[ndarray] | ndarray
FrameLabels = tuple[tuple[str, int], ...]

# A video's split is stored under the "view" key.
_VIEW_BY_SPLIT: dict[Split, int] = {"train": 1, "val": 2, "test": 3}
_SPLIT_BY_VIEW = {view: split for split, view in _VIEW_BY_SPLIT.items()}


@dataclass(frozen=True)
class Video:
    """The metadata of one video.

    Attributes:
        name: identifier that is unique within the dataset.
        label: class name, or "" if the video has no single class.
        subject: identifier of the performer.
        view: camera number, for multi-view datasets.
        split: split in which the user listed the video, if any. It is stored instead of `view`.
        frame_labels: per-frame classes, run-length encoded as (class name, frame count) pairs.
            They are stored instead of `label`.
    """

    name: str
    label: str
    subject: Subject
    view: int = 0
    split: Split | None = None
    frame_labels: FrameLabels | None = None

    @property
    def is_labeled(self) -> bool:
        """Whether the video has a class label or per-frame labels."""
        return bool(self.label) or self.frame_labels is not None

    def to_dict(self) -> dict[str, Any]:
        """Return the stored record. Its keys and their order are hashed into store versions."""
        return {
            "name": self.name,
            "label": self.label if self.frame_labels is None else json.dumps(self.frame_labels),
            "subject": self.subject,
            "view": self.view if self.split is None else _VIEW_BY_SPLIT[self.split],
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any], has_custom_names: bool = False) -> Self:
        """Create a video from a `record` that `to_dict` returned.

        Args:
            record: the stored record.
            has_custom_names: as in `Contents`. If True, "view" is decoded as a split, and a
                "label" in JSON as frame labels.
        """
        if not has_custom_names:
            return cls(**record)
        frame_labels = _parse_frame_labels(record["label"])
        split = _SPLIT_BY_VIEW.get(record["view"])
        return cls(
            name=record["name"],
            label=record["label"] if frame_labels is None else "",
            subject=record["subject"],
            view=record["view"] if split is None else 0,
            split=split,
            frame_labels=frame_labels,
        )


def _parse_frame_labels(label: str) -> FrameLabels | None:
    """Decode a stored `label` as frame labels, or return None if it is a class name."""
    if not (label.startswith('[["') or label == "[]"):
        return None
    try:
        return tuple((class_name, int(count)) for class_name, count in json.loads(label))
    except (ValueError, TypeError):
        return None


@dataclass(frozen=True)
class Source:
    """One video of a dataset, with the means to read it.

    Attributes:
        video: metadata of the video.
        files: every file that `read` depends on. A change to any of them invalidates the store.
            The first may be a directory of frames; see `select_store_directory`.
        read: picklable function that returns an (n, 3) array for each frame. If it preprocesses
            the frames, it returns `TransformedFrames`, so that the decoded frames are hashed.
    """

    video: Video
    files: tuple[Path, ...]
    read: Callable[[], Frames]


@dataclass(frozen=True)
class Contents:
    """Everything that determines the contents of a store.

    Attributes:
        sources: one source per video.
        camera: intrinsics, if the sources return uint16 pixels instead of coordinates.
        skeletons: if True, the rows of a frame are joints, and all-zero frames are dropped.
            Otherwise they are points. Each frame's points are shuffled once, so that any
            contiguous slice is a random sample, and an empty frame repeats the previous one, so
            that clips keep their timing.
        max_points: maximum number of points stored per frame.
        revision: value to change when a reader's output changes, which invalidates old stores.
        has_custom_names: if True, a user named the videos, so equal names do not imply equal
            videos. `Video.split` and `Video.frame_labels` require it.
        joint_names: names of the joints, if the files specify them.
    """

    sources: Sequence[Source]
    camera: Camera | None = None
    skeletons: bool = False
    max_points: int | None = None
    revision: int | str = 1
    has_custom_names: bool = False
    joint_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.has_custom_names:
            return
        for source in self.sources:
            if source.video.split is not None or source.video.frame_labels is not None:
                raise InputError(
                    f"Video {source.video.name} has a split or frame labels, which a store "
                    "preserves only if `has_custom_names` is true. Set it to true."
                )

    @property
    def dtype(self) -> str:
        """The NumPy type string of the stored points: uint16 pixels or float32 coordinates."""
        return "<u2" if self.camera else "<f4"
