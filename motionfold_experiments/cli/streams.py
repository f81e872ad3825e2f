"""Handle a standard output that is closed, full, or cannot encode a file name."""

import io
import logging
import os
import select
import sys
from contextlib import suppress
from typing import override

CLOSED_PIPE_EXIT_CODE = 141  # What a shell reports for a process that SIGPIPE terminated.


class StdoutHandler(logging.StreamHandler):
    """Prints log records, and drops them without a traceback if standard output fails."""

    def __init__(self) -> None:
        super().__init__(sys.stdout)

    @override
    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


def allow_unencodable_output() -> None:
    """Make standard output escape the characters that it would fail to encode."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")


def is_closed_stdout_error(error: BaseException) -> bool:
    """Return whether the cause of `error` is a write to a standard output that has no reader."""
    if not isinstance(error.__cause__, BrokenPipeError):
        return False
    if not hasattr(select, "poll"):
        return True
    poller = select.poll()  # A pipe to a worker process can break too, which must be reported.
    with suppress(io.UnsupportedOperation):
        poller.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return bool(poller.poll(0))


def flush_or_discard_stdout() -> None:
    """Flush standard output, or else redirect it, so that the flush at exit prints no error."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
