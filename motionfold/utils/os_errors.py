"""Convert operating system errors to one-line `InputError`s."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import permutations
from pathlib import Path

from motionfold.errors import InputError


@contextmanager
def convert_os_errors(
    output_path: Path | None = None, parameter: str | None = None
) -> Iterator[None]:
    """Replace an `OSError` with an `InputError`. This is a context manager and a decorator.

    Args:
        output_path: the file or directory that the block writes. The error of a failed write does
            not contain a path.
        parameter: the parameter that selects `output_path`.
    """
    try:
        yield
    except OSError as error:
        if isinstance(error, TimeoutError) and error.errno is None:
            raise  # Python code raised it, not the operating system.
        if output_path is not None and _names_other_path(error, output_path):
            raise InputError(_format_os_error(error, None, None)) from error
        raise InputError(_format_os_error(error, output_path, parameter)) from error


def _names_other_path(error: OSError, output_path: Path) -> bool:
    """Return whether `error` is about a path that is neither in `output_path` nor above it."""
    if not isinstance(error.filename, str | Path):
        return False
    paths = [Path(path).absolute() for path in (error.filename, output_path)]
    return not any(path.is_relative_to(other) for path, other in permutations(paths))


def _format_os_error(error: OSError, output_path: Path | None, parameter: str | None) -> str:
    cause = " ".join((error.strerror or str(error) or type(error).__name__).split())
    if output_path is not None:
        problem = f"Cannot write to {output_path} ({cause})."
    elif error.filename is not None:
        problem = f"Cannot access {error.filename} ({cause})."
    else:
        problem = f"An operating system call failed ({cause})."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        alternative = f", or set `{parameter}` to another directory" if parameter else ""
        return f"{problem} Free disk space and run the same command again{alternative}."
    if parameter:
        return f"{problem} Set `{parameter}` to a writable directory."
    return f"{problem} Check the path and its permissions." if error.filename else problem
