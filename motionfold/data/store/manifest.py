"""The file layout of a store, and its manifest.

Format 1 is a directory of three files:
    points.bin     the points of all frames, concatenated; three little-endian numbers per point
    frames.npy     int64, the index of each frame's first point, then the total point count
    manifest.json  the format, the dtype, the camera, and each video's metadata and hashes

With a camera, points are (column, row, depth) pixels. Without one, they are (x, y, z).
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from motionfold.data.camera import Camera
from motionfold.data.sources import Video
from motionfold.data.video_hashes import VideoHashes
from motionfold.errors import InputError

STORE_FORMAT = 1
MANIFEST_FILENAME = "manifest.json"
POINTS_FILENAME = "points.bin"
FRAMES_FILENAME = "frames.npy"


@dataclass(frozen=True)
class StoreManifest:
    """The contents of manifest.json.

    Attributes:
        dataset_name: name of the dataset.
        version: hash of the source files and of the options that they were read with.
        root: dataset directory from which the store was prepared.
        dtype: NumPy type string of the stored points.
        camera: intrinsics, if the points are pixels.
        videos: metadata of each stored video.
        lengths: frame count of each stored video.
        repaired_frame_counts: number of replaced or dropped empty frames, by video name.
        skipped_videos: error message of each unreadable video, by video name.
        file_hashes: for custom data, a hash of the bytes of each video's files. For a standard
            dataset it is empty, which is how the two are distinguished.
        joint_names: names of the joints, if the source files specify them.
        hashes: content hashes of each stored video. Empty in stores of earlier releases.
    """

    dataset_name: str
    version: str
    root: str
    dtype: str
    camera: Camera | None
    videos: list[Video]
    lengths: list[int]
    repaired_frame_counts: Mapping[str, int]
    skipped_videos: Mapping[str, str]
    file_hashes: Sequence[str]
    joint_names: tuple[str, ...] | None
    hashes: Sequence[VideoHashes] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the stored record, in the current format."""
        record: dict[str, Any] = {
            "format": STORE_FORMAT,
            "dataset": self.dataset_name,
            "version": self.version,
            "root": self.root,
            "dtype": self.dtype,
            "camera": self.camera.to_dict() if self.camera else None,
            "videos": [video.to_dict() for video in self.videos],
            "lengths": self.lengths,
            "repaired_frames": self.repaired_frame_counts,
            "skipped": self.skipped_videos,
            "marks": self.file_hashes,
            "joint_names": self.joint_names,
        }
        if self.hashes:
            record["hashes"] = self.hashes
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create a manifest from a stored `record`. Early stores lack the last three keys."""
        file_hashes = record.get("marks", ())
        has_custom_names = bool(file_hashes)
        return cls(
            dataset_name=record["dataset"],
            version=record["version"],
            root=record["root"],
            dtype=record["dtype"],
            camera=Camera.from_dict(record["camera"]) if record["camera"] else None,
            videos=[Video.from_dict(video, has_custom_names) for video in record["videos"]],
            lengths=record["lengths"],
            repaired_frame_counts=record["repaired_frames"],
            skipped_videos=record["skipped"],
            file_hashes=file_hashes,
            joint_names=tuple(record.get("joint_names") or ()) or None,
            hashes=[VideoHashes(*pair) for pair in record.get("hashes", ())],
        )


def read_manifest(directory: Path) -> StoreManifest:
    """Read the manifest of the store in `directory`.

    Raises:
        InputError: if the manifest is missing or corrupt, or has a newer format.
    """
    with wrap_store_errors(directory):
        record = json.loads((directory / MANIFEST_FILENAME).read_text(encoding="utf-8"))
        if record["format"] > STORE_FORMAT:
            raise InputError(
                f"{directory} was prepared by a newer motionfold (store format {record['format']}, "
                f"expected at most {STORE_FORMAT}). Upgrade motionfold."
            )
        return StoreManifest.from_dict(record)


@contextmanager
def wrap_store_errors(directory: Path) -> Iterator[None]:
    """Convert an error in reading the store in `directory` to an `InputError` that names it."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
        raise InputError(
            f"The store {directory} is corrupt ({error}). Delete it, and the next run prepares it "
            "again."
        ) from error
