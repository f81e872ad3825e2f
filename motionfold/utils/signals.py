"""Signals that request a stop: Ctrl-C, preemption, and SLURM's time limit warning."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)
]


@contextmanager
def block_stop_signals() -> Iterator[None]:
    """Defer `STOP_SIGNALS` in this thread. They stay blocked in the processes that it starts."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


class StopRequest:
    """Record a stop signal, so that the caller can handle it when its state is consistent.

    A second SIGINT raises KeyboardInterrupt immediately.

    Attributes:
        signal_number: the first signal received, or 0 if there was none.
    """

    def __init__(self) -> None:
        self.signal_number = 0
        self._previous_handlers: dict[int, Any] = {}

    def install_handlers(self) -> None:
        """Replace the handlers of all `STOP_SIGNALS`."""
        self._previous_handlers = {
            signal_number: signal.signal(signal_number, self._record_signal)
            for signal_number in STOP_SIGNALS
        }

    def restore_handlers(self) -> None:
        """Restore the handlers that `install_handlers` replaced, if any."""
        while self._previous_handlers:
            signal_number, handler = self._previous_handlers.popitem()
            signal.signal(signal_number, handler)

    def _record_signal(self, signal_number: int, frame: FrameType | None) -> None:
        if signal_number == self.signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal_number = self.signal_number or signal_number
