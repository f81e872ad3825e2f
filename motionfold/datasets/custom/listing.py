"""List the videos of a custom dataset, from its manifest or from its directory layout."""

from pathlib import Path

from natsort import natsorted

from motionfold.data.files import walk_files
from motionfold.data.readers.npz import read_array
from motionfold.datasets.custom.manifest import VideoEntry, find_child_path, read_manifest
from motionfold.datasets.custom.names import SPLIT_ALIASES, normalize_name
from motionfold.datasets.formats import (
    ARRAY_SUFFIXES,
    FRAME_SUFFIXES,
    POINT_VIDEO_SUFFIXES,
    SKELETON_SUFFIXES,
    get_name_pattern,
)
from motionfold.errors import InputError


def list_videos(root: Path, skeletons: bool) -> list[VideoEntry]:
    """Return the videos of a custom dataset in natural order of their names.

    Args:
        root: a manifest, a directory that contains manifest.csv, or a directory of videos.
        skeletons: whether a directory is scanned for skeletons instead of point clouds.
    """
    manifest_path = root if root.is_file() else find_child_path(root, "manifest.csv")
    entries = read_manifest(manifest_path) if manifest_path else _scan_directory(root, skeletons)
    if not entries:
        raise InputError(
            f"{root} contains no videos. See docs/your-data.md for the supported layouts."
        )
    _check_unique_paths(entries)
    for column in ("subject", "split"):
        incomplete_entries = [entry for entry in entries if not getattr(entry, column)]
        if 0 < len(incomplete_entries) < len(entries):
            raise InputError(
                f"{incomplete_entries[0].source_location} has no {column}. Specify a {column} for "
                "every video or for none."
            )
    return natsorted(entries, key=lambda entry: entry.name)


def _check_unique_paths(entries: list[VideoEntry]) -> None:
    entries_by_path: dict[Path, VideoEntry] = {}
    for entry in entries:
        first_entry = entries_by_path.setdefault(entry.path.resolve(), entry)
        if first_entry is not entry:
            raise InputError(
                f"{entry.source_location} duplicates the video of {first_entry.source_location}. "
                "Remove one of them."
            )


def _scan_directory(root: Path, skeletons: bool) -> list[VideoEntry]:
    """List ROOT/[SPLIT/][CLASS/]VIDEO, where a video is a file or a directory of frames."""
    entries = []
    for path in _find_skeleton_files(root) if skeletons else _find_point_videos(root):
        relative_path = path.relative_to(root)
        parents = relative_path.parts[:-1]
        splits = [SPLIT_ALIASES[name.lower()] for name in parents if name.lower() in SPLIT_ALIASES]
        labels = [normalize_name(name) for name in parents if name.lower() not in SPLIT_ALIASES]
        if len(splits) > 1 or len(labels) > 1:
            raise InputError(
                f"{path} is nested too deeply to infer its class. Use the layout "
                "ROOT/CLASS/VIDEO, or list the videos in a manifest."
            )
        entries.append(
            VideoEntry(
                source_location=str(path),
                name=relative_path.as_posix(),
                path=path,
                label=labels[0] if labels else "",
                split=splits[0] if splits else None,
            )
        )
    return entries


def _find_skeleton_files(root: Path) -> list[Path]:
    return [
        path
        for path in walk_files(root)
        if path.suffix.lower() in SKELETON_SUFFIXES
        and not path.stem.lower().startswith(("readme", "licen"))
    ]


def _find_point_videos(root: Path) -> list[Path]:
    video_paths: dict[Path, None] = {}  # An ordered set.
    frame_sequences = set()  # Only the first file of each sequence is opened.
    for path in walk_files(root):
        suffix = path.suffix.lower()
        sequence = (path.parent, get_name_pattern(path), suffix)
        if suffix not in FRAME_SUFFIXES + POINT_VIDEO_SUFFIXES or sequence in frame_sequences:
            continue
        if _is_frame_file(path):
            frame_sequences.add(sequence)
            video_paths[path.parent] = None
        else:
            video_paths[path] = None
    # Images in a directory that also contains videos are not frames.
    ancestors = {root, *(parent for path in video_paths for parent in path.parents)}
    return [path for path in video_paths if path not in ancestors]


def _is_frame_file(path: Path) -> bool:
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return path.suffix.lower() in FRAME_SUFFIXES
    try:
        array = read_array(path)
    except InputError:  # Store preparation reports it, together with the other unreadable files.
        return False
    return array.ndim <= 2 and array.dtype != object
