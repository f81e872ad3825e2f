"""Convert any exception of a parser to a one-line `InputError` that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from motionfold.errors import InputError

CORRUPT_FILE_HINT = "Download, extract or save the file again."
MAX_FILE_BYTES = 4 * 2**30  # Uncompressed. The longest MSR-Action3D video has 78 MB.
_MAX_CAUSE_LENGTH = 120


@contextmanager
def check_readable_file(path: Path) -> Iterator[None]:
    """Reject an empty or oversized file `path`, then apply `wrap_parse_errors` to the block."""
    with wrap_parse_errors(path):
        byte_count = path.stat().st_size
        if byte_count == 0:
            raise InputError(f"{path} is empty. {CORRUPT_FILE_HINT}")
        check_file_size(path, byte_count)
        yield


@contextmanager
def wrap_parse_errors(path: Path) -> Iterator[None]:
    """Convert any exception in the block to an `InputError` that names `path`."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        if error.errno is None:  # SciPy reports a truncated file this way.
            raise _make_corrupt_file_error(path, error) from error
        raise InputError(
            f"{path} cannot be opened ({error.strerror}). Check its path and permissions."
        ) from error
    except Exception as error:
        raise _make_corrupt_file_error(path, error) from error


def check_file_size(path: Path, byte_count: int) -> None:
    """Raise `InputError` if `byte_count`, the uncompressed size of `path`, exceeds the limit."""
    if byte_count > MAX_FILE_BYTES:
        raise InputError(
            f"{path} contains {byte_count / 2**30:.1f} GiB, which exceeds the limit of "
            f"{MAX_FILE_BYTES >> 30} GiB per video. Split it into shorter videos."
        )


def _make_corrupt_file_error(path: Path, error: Exception) -> InputError:
    cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH] or type(error).__name__
    return InputError(f"{path} is truncated or corrupt ({cause}). {CORRUPT_FILE_HINT}")
