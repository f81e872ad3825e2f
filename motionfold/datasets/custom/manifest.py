"""Parse the CSV manifest of a custom dataset."""

import csv
import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from io import StringIO
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from motionfold.data.readers.errors import wrap_parse_errors
from motionfold.data.sources import Split
from motionfold.datasets.custom.names import SPLIT_ALIASES, normalize_name, normalize_subject
from motionfold.errors import InputError

MAX_MANIFEST_BYTES = 2**28  # About two million rows.
_MAX_HEADER_SEARCH_LINES = 50
_MAX_HEADER_LENGTH = 10_000
_DELIMITERS = ",;\t|"
_COLUMN_ALIASES = {
    "path": ("path", "file", "filename", "filepath", "recording"),
    "label": ("label", "class", "action"),
    "subject": tuple(
        noun + suffix
        for noun in ("subject", "person", "performer", "actor", "participant")
        for suffix in ("", "id", "name")
    ),
    "split": ("split", "set", "subset", "partition"),
    "fps": ("fps", "framerate"),
    "frame_labels": ("framelabels",),
}
_COLUMNS_BY_ALIAS = {
    alias: column for column, aliases in _COLUMN_ALIASES.items() for alias in aliases
}
_EMBEDDED_ROW_PATTERN = re.compile(r"\n.*([,;\t|/\\].*){2}")


@dataclass(frozen=True)
class VideoEntry:
    """One listed video. A value that is not given is empty or None.

    Attributes:
        source_location: manifest row or path that lists the video, for error messages.
        name: path of the video relative to the dataset's directory.
        path: file, or directory of frames.
        label: class name.
        subject: normalized subject name.
        split: split that the user assigned.
        fps: frame rate of the file.
        frame_labels_path: text file with a class name for each frame.
    """

    source_location: str
    name: str
    path: Path
    label: str = ""
    subject: str = ""
    split: Split | None = None
    fps: float | None = None
    frame_labels_path: Path | None = None


class _Header(NamedTuple):
    line_index: int
    delimiter: str
    column_indices: dict[str, int]


def read_manifest(path: Path) -> list[VideoEntry]:
    """Return one entry for each non-empty row of the CSV file at `path`."""
    lines = read_csv_text(path).splitlines(keepends=True)
    line_index, delimiter, column_indices = _find_header(path, lines)
    _index_directory.cache_clear()
    table = StringIO("".join(lines[line_index:]))
    rows = csv.reader(table, delimiter=delimiter, skipinitialspace=True)
    entries = []
    with wrap_parse_errors(path):
        column_count = len(next(rows))
        for row in rows:
            location = f"{path}, row {line_index + rows.line_num}"
            fields = [field.strip() for field in row]
            _check_fields(fields, column_count, delimiter, location)
            if any(fields):
                values = {
                    column: fields[index] if index < len(fields) else ""
                    for column, index in column_indices.items()
                }
                entries.append(_parse_entry(location, path.parent, values))
    return entries


def read_csv_text(path: Path) -> str:
    """Return the text of `path`, which must be UTF-8 and at most `MAX_MANIFEST_BYTES` long."""
    with wrap_parse_errors(path):
        if (byte_count := path.stat().st_size) > MAX_MANIFEST_BYTES:
            raise InputError(
                f"{path} has {byte_count:,} bytes, which exceeds the limit of "
                f"{MAX_MANIFEST_BYTES >> 20} MiB. Split the file."
            )
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None


def find_child_path(directory: Path, name: str) -> Path | None:
    """Return the child of `directory` called `name`, or its only case-insensitive match."""
    if os.path.exists(directory / name):  # noqa: PTH110 (unlike Path.exists, it never raises)
        return directory / name
    matches = _index_directory(directory).get(name.casefold(), [])
    return directory / matches[0] if len(matches) == 1 else None


@cache
def _index_directory(directory: Path) -> dict[str, list[str]]:
    """Group the names of the children of `directory` by their case-folded form."""
    names: dict[str, list[str]] = {}
    for path in directory.glob("*"):
        names.setdefault(path.name.casefold(), []).append(path.name)
    return names


def _find_header(path: Path, lines: list[str]) -> _Header:
    """Find the line and delimiter that yield a path column and the most known columns."""
    candidates = []
    for line_index, line in enumerate(lines[:_MAX_HEADER_SEARCH_LINES]):
        for delimiter in _DELIMITERS:
            fields = next(csv.reader([line[:_MAX_HEADER_LENGTH]], delimiter=delimiter), [])
            aliases = [re.sub(r"[\W_]", "", field.lower()) for field in fields]
            columns = [_COLUMNS_BY_ALIAS.get(alias) for alias in aliases]
            if "path" in columns:
                candidates.append((line_index, delimiter, columns))
    if not candidates:
        raise InputError(
            f"{path} has no header with a 'path' column. Add a header such as: path,label,subject"
        )
    line_index, delimiter, columns = max(
        candidates, key=lambda candidate: len(set(candidate[2]) - {None})
    )
    for column, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise InputError(
                f"{path}, row {line_index + 1}: expected one {column} column, got {count}. Rename "
                "the others."
            )
    column_indices = {column: index for index, column in enumerate(columns) if column}
    return _Header(line_index, delimiter, column_indices)


def _check_fields(fields: list[str], column_count: int, delimiter: str, location: str) -> None:
    if any(fields[column_count:]):
        raise InputError(
            f"{location}: expected at most {column_count} fields, got {len(fields)}. Quote every "
            f"field that contains {delimiter!r}."
        )
    if any(_EMBEDDED_ROW_PATTERN.search(field) for field in fields if delimiter in field):
        raise InputError(
            f"{location}: a quoted field spans several rows. Add the missing closing quote."
        )


def _parse_entry(location: str, directory: Path, values: dict[str, str]) -> VideoEntry:
    split = values.get("split", "").lower()
    if split and split not in SPLIT_ALIASES:
        raise InputError(
            f"{location}: split must be train, val or test, got {split!r}. Fix the value, or "
            "rename the column."
        )
    fps = values.get("fps", "").replace(",", ".")
    if fps and not (re.fullmatch(r"\d+\.?\d*", fps) and float(fps) > 0):
        raise InputError(f"{location}: fps must be a positive number, got {fps!r}.")
    path = _resolve_path(location, directory, values["path"])
    frame_labels_path = None
    if values.get("frame_labels"):
        frame_labels_path = _resolve_path(location, directory, values["frame_labels"])
    return VideoEntry(
        source_location=location,
        name=(path.relative_to(directory) if path.is_relative_to(directory) else path).as_posix(),
        path=path,
        label=normalize_name(values.get("label", "")),
        subject=normalize_subject(values.get("subject", "")),
        split=SPLIT_ALIASES.get(split),
        fps=float(fps) if fps else None,
        frame_labels_path=frame_labels_path,
    )


def _resolve_path(location: str, directory: Path, listed_path: str) -> Path:
    """Return the existing path that `listed_path` refers to, relative to `directory`."""
    path: Path | None = directory / listed_path
    if not (listed_path and os.path.exists(directory / listed_path)):  # noqa: PTH110
        path = _resolve_windows_path(directory, PureWindowsPath(listed_path))
    if path is None:
        raise InputError(
            f"{location}: {listed_path!r} does not exist in {directory}. Fix the path."
        )
    return Path(os.path.normpath(path))


def _resolve_windows_path(directory: Path, windows_path: PureWindowsPath) -> Path | None:
    """Match `windows_path` case-insensitively. If it has a drive, match its longest suffix."""
    parts = windows_path.parts[1:] if windows_path.anchor else windows_path.parts
    if not parts:
        return None
    if not windows_path.drive:
        return _find_descendant_path(Path("/") if windows_path.anchor else directory, parts)
    # A file name alone may well match another video, unless its parent is named like `directory`.
    allows_name_only = len(parts) < 2 or parts[-2].casefold() == directory.name.casefold()
    for start_index in range(len(parts) if allows_name_only else len(parts) - 1):
        if path := _find_descendant_path(directory, parts[start_index:]):
            return path
    return None


def _find_descendant_path(directory: Path, parts: tuple[str, ...]) -> Path | None:
    path = directory
    for part in parts:
        if (child_path := find_child_path(path, part)) is None:
            return None
        path = child_path
    return path
