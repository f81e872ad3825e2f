"""Write the output files of a command, without replacing a file that it did not write."""

import hashlib
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from motionfold.errors import InputError
from motionfold.utils.atomic import write_text_atomically
from motionfold.utils.locks import LOCK_FILENAME, lock_directory
from motionfold.utils.os_errors import convert_os_errors

logger = logging.getLogger(__name__)

CHECKSUMS_FILENAME = ".motionfold.sha256"  # In the format of sha256sum.
BACKUP_DIRECTORY_NAME = ".motionfold-backup"
_STAGING_PREFIX = ".motionfold-staging-"

# Version 0.2 wrote no checksums. Its files are recognized by their first bytes, by name or suffix.
_LEGACY_SIGNATURES = {
    "report.md": rb"## ",
    "report.csv": rb"Table,Method,",
    "report.tex": rb"\\begin\{table\*\}\s+\\centering\\footnotesize",
    "report.html": rb"<!doctype html>.*<title>motionfold report</title>",
    "clips.gif": rb"GIF89a(\xd0\x00|\xa0\x01|\x70\x02|\x40\x03)\x00\x01",  # 1 to 4 of 208 x 256.
    ".csv": rb"run,(share|true|video|chamfer|part),|setting,value,",
    ".gif": rb"GIF89a",
    ".npz": rb"PK.*title_0\.npy",
    ".png": rb"\x89PNG.*Matplotlib",
}
_SIGNATURE_BYTES = 512
_MAX_LEGACY_WRITE_SECONDS = 60  # A file that is newer than the others by more was edited.


@contextmanager
def stage_files(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, and move its files to `directory` if the block succeeds.

    Args:
        directory: an existing directory, which the caller has locked.
    """
    for stale_directory in directory.glob(f"{_STAGING_PREFIX}*"):
        shutil.rmtree(stale_directory)
    staging_directory = directory / f"{_STAGING_PREFIX}{secrets.token_hex(4)}"
    staging_directory.mkdir()
    try:
        yield staging_directory
        for path in sorted(filter(Path.is_file, staging_directory.rglob("*"))):
            destination = directory / path.relative_to(staging_directory)
            destination.parent.mkdir(parents=True, exist_ok=True)
            path.replace(destination)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def fill_empty_directory(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, whose files become those of the new or empty `directory`."""
    with convert_os_errors(directory, "output_directory"), lock_directory(directory):
        own_prefixes = (LOCK_FILENAME, _STAGING_PREFIX)
        if any(not path.name.startswith(own_prefixes) for path in directory.iterdir()):
            raise InputError(
                f"{directory} is not empty, so its files could be overwritten. Pass a new or empty "
                "directory."
            )
        with stage_files(directory) as staging_directory:
            yield staging_directory


@contextmanager
def replace_output_files(directory: Path, filenames: Sequence[str]) -> Iterator[Path]:
    """Yield a temporary directory, whose files replace the earlier output in `directory`.

    Nothing changes if the block fails, or if `check_output_files` rejects the directory.

    Args:
        directory: the output directory, which is created if necessary.
        filenames: the names of all files that the block writes.
    """
    with convert_os_errors(directory, "output_directory"), lock_directory(directory, wait=True):
        with stage_files(directory) as staging_directory:
            yield staging_directory
            check_output_files(directory, filenames)
            if _is_legacy_output(directory, filenames):
                _back_up_files(directory, filenames)  # Without checksums, an edit can go unnoticed.
            new_lines = _compute_checksum_lines(staging_directory, filenames)
            new_lines |= {
                line
                for line in _read_checksum_lines(directory)
                if _get_filename(line) not in filenames
            }
            # Both versions are listed until all files are moved, in case this process is killed.
            old_lines = _compute_checksum_lines(directory, filenames)
            _write_checksum_lines(directory, old_lines | new_lines)
        _write_checksum_lines(directory, new_lines)


def check_output_files(directory: Path, filenames: Sequence[str]) -> None:
    """Raise `InputError` unless each of `filenames` in `directory` is absent or unedited output."""
    if _is_legacy_output(directory, filenames):
        return
    recorded_lines = _read_checksum_lines(directory)
    for path in filter(os.path.lexists, (directory / filename for filename in filenames)):
        if not path.is_file() or _compute_checksum_line(path) not in recorded_lines:
            raise InputError(
                f"{path} would be replaced, but this command did not write it, or it was edited. "
                "Move it, or set `output_directory` to another directory."
            )


def _back_up_files(directory: Path, filenames: Sequence[str]) -> None:
    backup_directory = directory / BACKUP_DIRECTORY_NAME
    backup_directory.mkdir(exist_ok=True)
    for filename in filenames:
        shutil.copy2(directory / filename, backup_directory)
    logger.info("The previous files are in %s", backup_directory)


def _is_legacy_output(directory: Path, filenames: Sequence[str]) -> bool:
    if any(_get_filename(line) in filenames for line in _read_checksum_lines(directory)):
        return False
    paths = [directory / filename for filename in filenames]
    if not all(path.is_file() and _has_legacy_signature(path) for path in paths):
        return False
    modification_times = [path.stat().st_mtime for path in paths]
    return max(modification_times) - min(modification_times) <= _MAX_LEGACY_WRITE_SECONDS


def _has_legacy_signature(path: Path) -> bool:
    signature = _LEGACY_SIGNATURES.get(path.name) or _LEGACY_SIGNATURES.get(path.suffix)
    with path.open("rb") as file:
        return bool(signature and re.match(signature, file.read(_SIGNATURE_BYTES), re.DOTALL))


def _get_filename(checksum_line: str) -> str:
    return checksum_line.partition("  ")[2]


def _compute_checksum_line(path: Path) -> str:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}"


def _compute_checksum_lines(directory: Path, filenames: Sequence[str]) -> set[str]:
    paths = (directory / filename for filename in filenames)
    return {_compute_checksum_line(path) for path in paths if path.exists()}


def _read_checksum_lines(directory: Path) -> set[str]:
    path = directory / CHECKSUMS_FILENAME
    return set(path.read_text("utf-8", "replace").splitlines()) if path.exists() else set()


def _write_checksum_lines(directory: Path, lines: set[str]) -> None:
    text = "".join(f"{line}\n" for line in sorted(lines))
    write_text_atomically(directory / CHECKSUMS_FILENAME, text)
