"""Detect the launcher of a multi-process run, or start its other ranks as subprocesses."""

import base64
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from torch import distributed

from motionfold.utils.processes import exit_with_parent
from motionfold_experiments import rank_worker
from motionfold_experiments.lightning_compat import (
    LAUNCHER_VARIABLES,
    detach_rank_processes,
    set_rank_entry_point,
)


def detect_cluster_environment() -> ClusterEnvironment:
    """Return the environment of the launcher: torchrun, srun with several tasks, or Lightning."""
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        return SLURMEnvironment(auto_requeue=False)
    return LightningEnvironment()


def is_rank_zero() -> bool:
    """Return whether this process is global rank 0, even before the process group exists."""
    environment = detect_cluster_environment()
    if isinstance(environment, LightningEnvironment):
        return environment.node_rank() == environment.local_rank() == 0
    return environment.global_rank() == 0


def is_launched_externally() -> bool:
    """Return whether another process starts the ranks, so that this one must not."""
    return detect_cluster_environment().creates_processes_externally


@contextmanager
def manage_ranks(trainer: Trainer, job: Callable[[], object]) -> Iterator[None]:
    """Let `trainer` run on all its ranks within the context, then destroy the process group.

    Args:
        trainer: the trainer of this process. Nothing is done if it has one device.
        job: the picklable call that the other ranks run, unless they are launched externally.
            They do not run the caller's script again, as they would by Lightning's default.
    """
    with ExitStack() as stack:
        if trainer.world_size > 1 and not is_launched_externally():
            stack.enter_context(_configure_rank_subprocesses(trainer, job))
        yield
        # After an exception this could block, because other ranks may be in a collective.
        if trainer.world_size > 1 and distributed.is_initialized():
            distributed.destroy_process_group()


@contextmanager
def _configure_rank_subprocesses(trainer: Trainer, job: Callable[[], object]) -> Iterator[None]:
    # Lightning sets variables such as LOCAL_RANK, and the thread count. If they remained, the next
    # run in this process would wait for ranks that nothing starts.
    variable_names = [*LAUNCHER_VARIABLES, rank_worker.JOB_VARIABLE, "PYTHONPATH"]
    original_values = {name: os.environ[name] for name in variable_names if name in os.environ}
    original_thread_count = torch.get_num_threads()
    rank_job = partial(_run_rank_job, job, os.getpid())
    os.environ[rank_worker.JOB_VARIABLE] = base64.b64encode(pickle.dumps(rank_job)).decode()
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # For the caller's custom classes.
    try:
        with set_rank_entry_point(rank_worker.__name__):
            yield
    except BaseException:  # A stop signal raises SystemExit, which the caller may catch.
        for process in detach_rank_processes(trainer):
            process.kill()
            process.wait()
        # NCCL would wait for the killed ranks.
        if distributed.is_initialized() and distributed.get_backend() == "gloo":
            distributed.destroy_process_group()
        raise
    finally:
        for name in variable_names:
            os.environ.pop(name, None)
        os.environ.update(original_values)
        torch.set_num_threads(original_thread_count)


def _run_rank_job(job: Callable[[], object], parent_pid: int) -> None:
    exit_with_parent(parent_pid)
    job()
