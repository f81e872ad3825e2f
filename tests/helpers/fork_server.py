"""Start commands in new sessions, by forking a process that has already imported torch."""

import gc
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from tests.helpers.commands import build_environment, wait_until

PRELOADED_MODULES = [
    "matplotlib.figure",
    "motionfold_experiments.runner",
    "torch._dynamo",
]


def find_session_processes(session_id):
    """Return the IDs of the running processes in the session `session_id`."""
    process_ids = []
    for stat_path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, session, *_ = stat_path.read_text().rpartition(")")[2].split()
            if int(session) == session_id and state != "Z":
                process_ids.append(int(stat_path.parent.name))
    return process_ids


class ForkServerClient:
    """Sends requests to the fork server `process`."""

    def __init__(self, process):
        self.process = process
        self.running_session_ids = set()

    def start_command(self, arguments, **variables):
        """Run motionfold with `arguments` and the environment `variables`, and return its PID."""
        request = {
            "arguments": list(map(str, arguments)),
            "directory": str(Path.cwd()),
            "variables": {name: str(value) for name, value in variables.items()},
        }
        process_id = self._send_request(request)
        self.running_session_ids.add(process_id)
        return process_id

    def wait_for_session(self, process_id):
        """Wait until the session of `process_id` is empty, and return its exit code."""
        exit_codes = []

        def has_exited():
            exit_codes.append(self._send_request({"process_id": process_id}))
            return exit_codes[-1] is not None

        wait_until(has_exited, interval_seconds=0.02)
        wait_until(lambda: not find_session_processes(process_id), interval_seconds=0.02)
        self.running_session_ids.remove(process_id)
        return exit_codes[-1]

    def run_command(self, arguments, **variables):
        """Call `start_command`, then `wait_for_session`."""
        return self.wait_for_session(self.start_command(arguments, **variables))

    def _send_request(self, request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


@contextmanager
def start_fork_server():
    """Yield a `ForkServerClient`. On exit, kill the sessions that a failed test left running."""
    with subprocess.Popen(
        [sys.executable, "-m", __name__],
        env=build_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        client = ForkServerClient(process)
        try:
            yield client
        finally:
            for session_id in client.running_session_ids:
                with suppress(ProcessLookupError):
                    os.killpg(session_id, signal.SIGKILL)


def preload_modules():
    """Import `PRELOADED_MODULES` and initialize Numba, without starting a thread."""
    for module_name in PRELOADED_MODULES:
        import_module(module_name)
    import_module("motionfold.ops.cpu.launch").count_blocks(1, 1)
    gc.freeze()  # Otherwise each child's garbage collector would traverse, and so copy, the heap.


def serve_requests():
    """Answer the requests on stdin. Return the request in each child, and None in the server."""
    for line in sys.stdin:
        request = json.loads(line)
        if "process_id" in request:
            exited_id, wait_status = os.waitpid(request["process_id"], os.WNOHANG)
            response = os.waitstatus_to_exitcode(wait_status) if exited_id else None
        elif not (response := os.fork()):
            return request
        print(json.dumps(response), flush=True)
    return None


if __name__ == "__main__":
    preload_modules()
    if request := serve_requests():
        os.setsid()
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        os.chdir(request["directory"])
        os.environ.update(request["variables"])
        import_module("motionfold_experiments.cli.main").main(request["arguments"])
