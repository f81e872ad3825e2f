"""Loader worker processes for Linux, which outlive a stop signal but not the training process.

A scheduler signals every process of a job, but a run needs its workers until it has saved a
checkpoint. The workers are forked, because with forkserver, the default since Python 3.14, they
would be children of the fork server, which exits on that signal. They run only NumPy and serial
Numba code, so they use no thread pool or CUDA context of their parent.
"""

import os
import signal
from multiprocessing.context import ForkContext, ForkProcess
from typing import override

from motionfold.utils.processes import exit_after, exit_with_parent
from motionfold.utils.signals import STOP_SIGNALS, block_stop_signals


class _WorkerProcess(ForkProcess):
    @override
    def start(self) -> None:
        self._training_pid = os.getpid()
        # The child inherits the mask. A worker_init_fn would leave its startup unprotected.
        with block_stop_signals():
            super().start()

    @override
    def run(self) -> None:
        exit_with_parent(self._training_pid)
        exit_after(self._wait_for_parent_signal, exit_code=0)
        super().run()

    def _wait_for_parent_signal(self) -> None:
        while signal.sigwaitinfo(STOP_SIGNALS).si_pid != self._training_pid:
            pass


class WorkerContext(ForkContext):
    """A multiprocessing context whose processes obey only the stop signals of their parent."""

    Process = _WorkerProcess  # type: ignore[assignment]
