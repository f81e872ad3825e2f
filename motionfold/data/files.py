"""Search a dataset directory for files, and detect changes to them."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from motionfold.errors import InputError

ARCHIVE_SUFFIXES = (".rar", ".zip", ".7z", ".tar", ".gz", ".xz", ".tgz")


def walk_files(root: Path, leaf_pattern: re.Pattern[str] | None = None) -> Iterator[Path]:
    """Yield every file under `root`, except hidden files and macOS archive metadata.

    Args:
        root: directory to search. Symbolic links are followed.
        leaf_pattern: a directory whose name matches it is yielded like a file and not searched.
    """

    def raise_listing_error(error: OSError) -> None:
        if Path(error.filename).name != "lost+found":
            raise InputError(
                f"{error.filename} cannot be listed ({error.strerror}). Check its permissions."
            )

    visited_directories = set()
    for directory_name, subdirectory_names, file_names in os.walk(
        root, onerror=raise_listing_error, followlinks=True
    ):
        directory = Path(directory_name)
        if directory.resolve() in visited_directories:
            subdirectory_names.clear()
            continue
        visited_directories.add(directory.resolve())
        visible_names = sorted(
            name for name in subdirectory_names if not name.startswith((".", "__MACOSX"))
        )
        subdirectory_names[:] = [
            name for name in visible_names if not (leaf_pattern and leaf_pattern.fullmatch(name))
        ]
        leaf_names = {*file_names, *visible_names}.difference(subdirectory_names)
        yield from (directory / name for name in sorted(leaf_names) if not name.startswith("."))


def find_files_by_name(root: Path, pattern: str, example: str) -> dict[str, Path]:
    """Return the files under `root` whose lowercase names match `pattern`.

    Args:
        root: directory to search.
        pattern: regular expression whose first group is the key. The result is sorted by key.
        example: a matching file name, for the error that is raised if no file matches.
    """
    copies_by_key = defaultdict(list)
    for path in walk_files(root):
        if match := re.fullmatch(pattern, path.name.lower()):
            copies_by_key[match[1]].append((path,))
    if not copies_by_key:
        raise make_dataset_not_found_error(root, example)
    return {key: deduplicate_files(copies_by_key[key])[0] for key in sorted(copies_by_key)}


def get_class_name(class_names: Sequence[str], action_number: int, path: Path) -> str:
    """Return the entry of `class_names` for the 1-based `action_number` in the name of `path`."""
    if not 1 <= action_number <= len(class_names):
        raise InputError(
            f"{path} has action number {action_number}, expected 1 to {len(class_names)}. Move "
            "it out of the dataset."
        )
    return class_names[action_number - 1]


def deduplicate_files(copies: Sequence[tuple[Path, ...]]) -> tuple[Path, ...]:
    """Return the first of `copies`, each of which is the files of the same video.

    Raises:
        InputError: if the contents of the copies differ.
    """
    first_copy, *other_copies = copies
    for other_copy in other_copies:
        is_identical = len(first_copy) == len(other_copy) and all(
            filecmp.cmp(first_path, other_path, shallow=False)
            for first_path, other_path in zip(first_copy, other_copy, strict=True)
        )
        if not is_identical:
            raise InputError(
                f"{first_copy[0]} and {other_copy[0]} are different copies of one video. Remove "
                "one, or set `data.root` to the directory of the correct one."
            )
    return first_copy


def make_dataset_not_found_error(root: Path, example: str) -> InputError:
    """Return the error for a `root` that has no file named like `example`.

    The dataset is often not extracted yet, so the message names an archive if there is one.
    """
    archives = (path for path in walk_files(root) if path.suffix.lower() in ARCHIVE_SUFFIXES)
    if archive := next(archives, None):
        hint = f"Extract {archive} first, for example with `bsdtar -xf` or 7-Zip."
    else:
        hint = "Set `data.root` to the directory of the downloaded dataset."
    return InputError(f"{root} contains no files like {example}. {hint}")


def get_file_signature(path: str | Path) -> tuple[int, int]:
    """Return the size and the modification time of `path`, or (0, 0) if it is inaccessible.

    The signature changes when a file is rewritten, or a directory's entries change.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of millions of frames is slow)
    except OSError:  # For example, a broken link. The reader reports the error.
        return 0, 0
    return status.st_size, status.st_mtime_ns
