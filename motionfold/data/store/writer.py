"""Write the files of a store in journaled commits, so that an interrupted build can resume."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from motionfold.data.sources import Contents, Source
from motionfold.data.store.encoding import EncodedVideo
from motionfold.data.store.manifest import (
    FRAMES_FILENAME,
    MANIFEST_FILENAME,
    POINTS_FILENAME,
    StoreManifest,
)
from motionfold.data.video_hashes import VideoHashes
from motionfold.errors import InputError

_JOURNAL_FILENAME = "journal.jsonl"  # One line per commit, with a _JournalEntry for each video.


@dataclass(frozen=True)
class _JournalEntry:
    """The outcome of reading one video: its point counts and hashes, or an error message."""

    point_counts: list[int]
    repaired_frame_count: int = 0
    hashes: VideoHashes | None = None
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        if self.error is not None:
            return {"fault": self.error}
        return {
            "sizes": self.point_counts,
            "repaired": self.repaired_frame_count,
            "hashes": self.hashes,
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        if "fault" in record:
            return cls(point_counts=[], error=record["fault"])
        hashes = VideoHashes(*record["hashes"]) if "hashes" in record else None
        return cls(record["sizes"], record["repaired"], hashes)


class StoreWriter:
    """Writes the videos of `contents` in order, and resumes after the last complete commit.

    Args:
        directory: staging directory, which may contain the files of an interrupted build.
        contents: videos to store.
        retry_errors: if True, roll back to before the first commit that has a read error, because
            the error may have been transient.

    Attributes:
        committed_count: number of committed videos, which is the index of the next source.
        read_errors: error message of each unreadable video, by video name.
    """

    def __init__(self, directory: Path, contents: Contents, retry_errors: bool) -> None:
        self.directory = directory
        self.contents = contents
        self.committed_count = 0
        self.read_errors: dict[str, str] = {}
        self._point_count = 0
        self._journal_path = directory / _JOURNAL_FILENAME
        self._points_path = directory / POINTS_FILENAME
        self._journal_path.touch()
        self._points_path.touch()
        journal_bytes = 0
        for line_bytes, entries in self._read_commits():
            if retry_errors and any(entry.error is not None for entry in entries):
                break
            self._update_counts(entries)
            journal_bytes += line_bytes
        os.truncate(self._journal_path, journal_bytes)
        os.truncate(self._points_path, self._committed_bytes)

    @property
    def _committed_bytes(self) -> int:
        return 3 * self._point_count * np.dtype(self.contents.dtype).itemsize

    def commit_videos(self, results: Iterable[EncodedVideo | InputError]) -> None:
        """Append `results`, the outcomes of the next sources, and record them in the journal."""
        entries = []
        with self._points_path.open("r+b") as file:
            # A suspended process that lost its lock can thus only rewrite the same bytes.
            file.seek(self._committed_bytes)
            for result in results:
                if isinstance(result, InputError):
                    entries.append(_JournalEntry(point_counts=[], error=str(result)))
                else:
                    file.write(result.points.data)
                    entries.append(
                        _JournalEntry(
                            result.point_counts, result.repaired_frame_count, result.hashes
                        )
                    )
            file.flush()
            os.fsync(file.fileno())  # The journal must never refer to points that are not on disk.
        with self._journal_path.open("a", encoding="utf-8") as file:
            print(json.dumps([entry.to_dict() for entry in entries]), file=file)
        self._update_counts(entries)

    def finalize_store(self, dataset_name: str, root: Path, version: str) -> None:
        """Replace the journal with the frame index and the manifest.

        The manifest records `dataset_name`, the dataset directory `root`, and `version`.
        """
        videos = []
        lengths = []
        repaired_frame_counts = {}
        file_hashes = []
        hashes = []
        for source, entry in zip(self.contents.sources, self._read_entries(), strict=True):
            if entry.error is not None:
                continue
            videos.append(source.video)
            lengths.append(len(entry.point_counts))
            if self.contents.has_custom_names:
                file_hashes.append(_hash_files(source))
            if entry.hashes:
                hashes.append(entry.hashes)
            if entry.repaired_frame_count:
                repaired_frame_counts[source.video.name] = entry.repaired_frame_count
        self._write_frame_offsets(frame_count=sum(lengths))
        manifest = StoreManifest(
            dataset_name=dataset_name,
            version=version,
            root=str(root),
            dtype=self.contents.dtype,
            camera=self.contents.camera,
            videos=videos,
            lengths=lengths,
            repaired_frame_counts=repaired_frame_counts,
            skipped_videos=self.read_errors,
            file_hashes=file_hashes,
            joint_names=self.contents.joint_names,
            # The commits of a build that an earlier release started have no hashes.
            hashes=hashes if len(hashes) == len(videos) else (),
        )
        manifest_text = json.dumps(manifest.to_dict())
        (self.directory / MANIFEST_FILENAME).write_text(manifest_text, encoding="utf-8")
        self._journal_path.unlink()

    def _write_frame_offsets(self, frame_count: int) -> None:
        """Write frames.npy one video at a time, so that memory does not grow with the dataset."""
        with (self.directory / FRAMES_FILENAME).open("wb") as file:
            header = {"descr": "<i8", "fortran_order": False, "shape": (frame_count + 1,)}
            np.lib.format.write_array_header_1_0(file, header)
            offsets = np.zeros(1, "<i8")
            file.write(offsets.data)
            for entry in self._read_entries():
                if entry.error is None:
                    offsets = offsets[-1] + np.cumsum(entry.point_counts, dtype="<i8")
                    file.write(offsets.data)

    def _read_commits(self) -> Iterator[tuple[int, list[_JournalEntry]]]:
        """Yield the size in bytes and the entries of each complete line of the journal."""
        with self._journal_path.open("rb") as file:
            for line in file:
                if not line.endswith(b"\n"):  # Truncated by the interruption.
                    return
                yield len(line), [_JournalEntry.from_dict(record) for record in json.loads(line)]

    def _read_entries(self) -> Iterator[_JournalEntry]:
        return (entry for _, entries in self._read_commits() for entry in entries)

    def _update_counts(self, entries: list[_JournalEntry]) -> None:
        for entry in entries:
            if entry.error is not None:
                video = self.contents.sources[self.committed_count].video
                self.read_errors[video.name] = entry.error
            self._point_count += sum(entry.point_counts)
            self.committed_count += 1


def _hash_files(source: Source) -> str:
    """Hash the first, middle and last file of `source`, as earlier checkpoints identify it."""
    file_count = len(source.files)
    hasher = hashlib.sha256(str(file_count).encode())
    for file_index in sorted({0, file_count // 2, file_count - 1}):
        with source.files[file_index].open("rb") as file:
            hasher.update(hashlib.file_digest(file, "sha256").digest())
    return hasher.hexdigest()[:12]
