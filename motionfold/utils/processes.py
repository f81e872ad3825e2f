"""Termination of a child process whose parent was killed and so could not terminate it."""

import os
import sys
import threading
import time
from collections.abc import Callable

PARENT_POLL_SECONDS = 0.2


def exit_with_parent(parent_pid: int) -> None:
    """Start a thread that ends this process once its parent is no longer `parent_pid`.

    Linux's PR_SET_PDEATHSIG is unsuitable, because it fires when the parent's thread ends. This
    does nothing on Windows, where the parent ID of an orphan does not change.
    """

    def wait_for_parent_exit() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_SECONDS)

    if sys.platform != "win32":
        exit_after(wait_for_parent_exit)


def exit_after(wait_function: Callable[[], object], exit_code: int = 1) -> None:
    """Start a thread that calls `wait_function`, then ends this process with `exit_code`.

    No cleanup handler runs, because the main thread may be blocked on a process that has exited.
    """

    def wait_and_exit() -> None:
        wait_function()
        os._exit(exit_code)

    threading.Thread(target=wait_and_exit, daemon=True).start()
