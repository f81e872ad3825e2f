"""The version check of stored formats."""

from pathlib import Path

from motionfold.errors import InputError


def check_format_version(path: Path, version: int, max_version: int) -> None:
    """Raise InputError if `version`, the format version of `path`, exceeds `max_version`."""
    if version > max_version:
        raise InputError(
            f"{path} was written by a newer motionfold: its format version is {version}, expected "
            f"at most {max_version}. Upgrade motionfold."
        )
