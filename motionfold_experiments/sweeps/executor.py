"""Execute each run of a sweep in a separate process, so that a crash fails only that run."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import torch

from motionfold.runs.directory import FAILURE_FILENAME, get_run_status
from motionfold.utils.processes import exit_after
from motionfold.utils.signals import STOP_SIGNALS, StopRequest, block_stop_signals
from motionfold_experiments.config import ExperimentConfig

LOG_FILENAME = "output.log"
_SIGNAL_POLL_SECONDS = 0.5
_EXIT_POLL_SECONDS = 0.1

type FitFunction = Callable[[ExperimentConfig], object]


@dataclass(frozen=True)
class RunSpec:
    """One run of a sweep.

    Attributes:
        directory: absolute path of the run directory.
        config: complete config of the run, including its fold, seed and run directory.
        pretraining_directory: run directory of the pre-training that must finish first.
    """

    directory: Path
    config: ExperimentConfig
    pretraining_directory: Path | None = None


class SweepInterrupted(SystemExit):
    """Raised once all runs have exited after a stop signal. Its code is 128 plus the signal."""


def execute_runs(
    runs: Sequence[RunSpec], fit_function: FitFunction, max_concurrency: int, thread_count: int
) -> Iterator[tuple[RunSpec, bool]]:
    """Execute `runs`, and yield each one with whether it succeeded, in order of completion.

    Args:
        runs: runs to execute. A run starts only after its pre-training in `runs` has exited.
        fit_function: picklable function that a worker process calls with the config of its run.
        max_concurrency: maximum number of simultaneous worker processes.
        thread_count: number of PyTorch threads in each worker process.

    Raises:
        SweepInterrupted: on a stop signal, after the active runs have saved a checkpoint.
    """
    context = _get_process_context()
    stop_request = StopRequest()
    queued_runs = list(runs)
    active_runs: dict[BaseProcess, RunSpec] = {}
    stop_request.install_handlers()
    try:
        while (queued_runs or active_runs) and not stop_request.signal_number:
            pending_directories = {run.directory for run in [*queued_runs, *active_runs.values()]}
            ready_runs = [
                run for run in queued_runs if run.pretraining_directory not in pending_directories
            ]
            for run in ready_runs[: max_concurrency - len(active_runs)]:
                queued_runs.remove(run)
                active_runs[_start_worker(context, run, fit_function, thread_count)] = run
            wait([process.sentinel for process in active_runs], timeout=_SIGNAL_POLL_SECONDS)
            # A run that exits because of the stop signal has not failed.
            exited_processes = [
                process
                for process in active_runs
                if process.exitcode is not None and not stop_request.signal_number
            ]
            for process in exited_processes:
                run = active_runs.pop(process)
                if process.exitcode:
                    (run.directory / FAILURE_FILENAME).write_text(
                        f"Exit status {process.exitcode}; see {LOG_FILENAME}\n"
                    )
                yield run, process.exitcode == 0
        for process in active_runs:
            process.terminate()
        while any(process.is_alive() for process in active_runs):
            time.sleep(_EXIT_POLL_SECONDS)
    finally:
        stop_request.restore_handlers()
        for process in active_runs:
            process.kill()
    if stop_request.signal_number:
        raise SweepInterrupted(128 + stop_request.signal_number)


def _get_process_context() -> Any:
    """Return a multiprocessing context, with a running fork server where the platform has one."""
    if sys.platform == "win32":
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver, resource_tracker

    # The server imports PyTorch and Lightning once for all runs.
    forkserver.set_forkserver_preload([__name__])
    # Both processes inherit the mask: the server must survive a stop signal to report the workers'
    # exit codes. Starting the tracker may reset the mask, so it has a block of its own.
    with block_stop_signals():
        resource_tracker.ensure_running()
    with block_stop_signals():
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def _start_worker(
    context: Any, run: RunSpec, fit_function: FitFunction, thread_count: int
) -> BaseProcess:
    run.directory.mkdir(parents=True, exist_ok=True)
    (run.directory / FAILURE_FILENAME).unlink(missing_ok=True)
    process = context.Process(
        target=_run_worker, args=(run, fit_function, thread_count, dict(os.environ))
    )
    process.start()
    return process


def _run_worker(
    run: RunSpec, fit_function: FitFunction, thread_count: int, environment: dict[str, str]
) -> None:
    """Train `run` in this process, with stdout and stderr redirected to its log file."""
    sweep_process = multiprocessing.parent_process()  # getppid() would be the fork server.
    assert sweep_process is not None
    exit_after(sweep_process.join)
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_DFL)
    if sys.platform != "win32":  # This delivers a signal that arrived during startup.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    os.environ.update(environment)
    torch.set_num_threads(thread_count)
    with (run.directory / LOG_FILENAME).open("a") as log_file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log_file.fileno(), stream.fileno())
    if run.pretraining_directory:
        status = get_run_status(run.pretraining_directory)
        # With this override, every run of the sweep is partial, including the pre-training.
        is_debug_sweep = any("limit_train_batches" in key for key in run.config.override_keys)
        if not (status == "finished" or (status == "partial" and is_debug_sweep)):
            sys.exit(
                f"The pre-training run {run.pretraining_directory} has status {status}, expected "
                f"finished. See its {LOG_FILENAME}."
            )
    fit_function(run.config)
