"""Workarounds that depend on Lightning's private names or internal behavior.

Review this module when raising the upper bound of Lightning or jsonargparse.
"""

import logging
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any, override

from lightning import Trainer
from lightning.pytorch.loops import _FitLoop, _TrainingEpochLoop
from lightning.pytorch.loops.fetchers import _DataFetcher
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies.launchers import _SubprocessScriptLauncher
from lightning.pytorch.trainer.connectors.accelerator_connector import _AcceleratorConnector

# Warnings that do not apply: the loaders are faster than a step without workers and resume exactly,
# output directories are checked, and metrics are reduced over the ranks before they are logged.
_IGNORED_WARNINGS = (
    ".*does not have many workers",
    ".*smaller than the logging interval",
    ".*predict returned None",
    "Be aware that when using `ckpt_path`",
    "You're resuming from a checkpoint that ended before",
    "It is recommended to use `self.log",
    "The `srun` command is available",
    "`broadcast_buffers` is deprecated",  # Its replacement is not in torch 2.11.
    "Couldn't infer the batch indices",
    ".*Total length of `.*` across ranks is zero",
    r".*isinstance\(treespec, LeafSpec\)",
    # Recipes rely on jsonargparse 4 keeping init_args when class_path changes; version 5 does not.
    r"\s*Changing class_path from",
    r"\s*By default only one JsonargparseDeprecationWarning",
)
# The environment variables that Lightning's subprocess launcher sets in the calling process.
LAUNCHER_VARIABLES = (
    "MASTER_ADDR",
    "MASTER_PORT",
    "NODE_RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "OMP_NUM_THREADS",
)
_LIGHTNING_LOGGER_NAMES = ("lightning.pytorch", "lightning.fabric")
_PENDING_VALIDATION_KEY = "is_validation_pending"  # Stored in the epoch loop's checkpoint state.


@contextmanager
def suppress_lightning_noise() -> Iterator[None]:
    """Hide `_IGNORED_WARNINGS` and Lightning's INFO messages within the context.

    The warning filters and the log levels are restored on exit.
    """
    with warnings.catch_warnings(), ExitStack() as stack:
        for pattern in _IGNORED_WARNINGS:
            warnings.filterwarnings("ignore", pattern)
        for name in _LIGHTNING_LOGGER_NAMES:
            logger = logging.getLogger(name)
            if logger.level == logging.INFO:  # Lightning's default; the caller set any other level.
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.WARNING)
        yield


def count_local_devices(accelerator: str, devices: list[int] | str | int, num_nodes: int) -> int:
    """Return the devices per node that `Trainer(accelerator, devices, num_nodes)` would use."""
    connector = _AcceleratorConnector(
        accelerator=accelerator,
        devices=devices,
        num_nodes=num_nodes,
        plugins=[LightningEnvironment()],
    )
    return len(connector._parallel_devices)


class _ResumableEpochLoop(_TrainingEpochLoop):
    """An epoch loop that resumes with the validation that its checkpoint preceded or interrupted.

    Lightning would skip that validation, or evaluate only some of its batches.
    """

    is_validation_pending = False  # True only from loading a checkpoint to the end of validation.

    @property
    @override
    def done(self) -> bool:
        return not self.is_validation_pending and super().done

    @override
    def advance(self, data_fetcher: _DataFetcher) -> None:
        if self.is_validation_pending:
            self.val_loop.restarting = False  # Metrics have no saved state, so start at batch 0.
        else:
            super().advance(data_fetcher)

    @override
    def on_advance_end(self, data_fetcher: _DataFetcher) -> None:
        super().on_advance_end(data_fetcher)
        self.is_validation_pending = False

    @override
    def on_save_checkpoint(self) -> dict[str, Any]:
        state = super().on_save_checkpoint()
        if self._has_incomplete_validation():
            state[_PENDING_VALIDATION_KEY] = True
        return state

    @override
    def on_load_checkpoint(self, state_dict: dict[str, Any]) -> None:
        super().on_load_checkpoint(state_dict)
        self.is_validation_pending = state_dict.get(_PENDING_VALIDATION_KEY, False)
        if self.is_validation_pending and self._is_at_train_batch_end():
            self.batch_progress.increment_completed()

    @override
    def _should_check_val_fx(self, data_fetcher: _DataFetcher) -> bool:
        return self.is_validation_pending or super()._should_check_val_fx(data_fetcher)

    @override
    def _broadcast_sigterm_tensor(self) -> None:
        """Skip Lightning's per-step check for SIGTERM, which stalls a GPU."""

    def _has_incomplete_validation(self) -> bool:
        if self.trainer.validating:
            progress = self.val_loop.batch_progress
            return not progress.is_last_batch or progress.current.completed < progress.current.ready
        data_fetcher = self.trainer.fit_loop._data_fetcher
        if data_fetcher is None or not self._is_at_train_batch_end():
            return False
        return self._should_check_val_fx(data_fetcher)

    def _is_at_train_batch_end(self) -> bool:
        progress: Any = self.batch_progress.total  # The tracker's annotation omits `processed`.
        return progress.completed < progress.processed


class _ResumableFitLoop(_FitLoop):
    epoch_loop: _ResumableEpochLoop

    @property
    @override
    def done(self) -> bool:
        """Whether training has ended, including the validation after step `max_steps`."""
        return not self.epoch_loop.is_validation_pending and super().done

    @override
    def _iteration_based_training(self) -> bool:
        """Return False, or a run with `max_steps` would count an epoch twice when it resumes."""
        return False


def patch_trainer(trainer: Trainer) -> None:
    """Disable the signal handling of the new `trainer`, and give it loops that resume exactly."""
    # Lightning's handlers save and broadcast within a step.
    trainer._signal_connector.register_signal_handlers = _do_nothing  # type: ignore[method-assign]
    fit_loop = _ResumableFitLoop(trainer, trainer.min_epochs, trainer.max_epochs)
    fit_loop.epoch_loop = _ResumableEpochLoop(trainer, trainer.min_steps, trainer.max_steps)
    trainer.fit_loop = fit_loop


@contextmanager
def set_rank_entry_point(module_name: str) -> Iterator[None]:
    """Make Lightning start the other ranks with `python -m module_name` within the context.

    Lightning's launcher runs the module that `__main__.__spec__` names.
    """
    main_module = sys.modules["__main__"]
    original_spec = main_module.__spec__
    main_module.__spec__ = find_spec(module_name)
    try:
        yield
    finally:
        main_module.__spec__ = original_spec


def detach_rank_processes(trainer: Trainer) -> list[subprocess.Popen]:
    """Return the processes that `trainer` launched, and stop Lightning from monitoring them.

    Lightning's monitor thread kills the current process when one of them fails.
    """
    launcher = trainer.strategy.launcher
    if not isinstance(launcher, _SubprocessScriptLauncher):
        return []
    processes = list(launcher.procs)
    launcher.procs.clear()  # The monitor thread iterates over this list object.
    return processes


def _do_nothing() -> None:
    pass
