"""Atomic checkpoint writes, at epoch ends, at a time interval and on a stop signal."""

import logging
import sys
import time
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from signal import raise_signal
from typing import Any, override

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, WeightAveraging
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import distributed

from motionfold.errors import InputError
from motionfold.runs.checkpoints import METADATA_KEY, CheckpointMetadata
from motionfold.runs.directory import get_backup_checkpoint_path, get_last_checkpoint_path
from motionfold.utils.atomic import write_bytes_atomically
from motionfold.utils.signals import StopRequest

logger = logging.getLogger("motionfold")


class AtomicCheckpointIO(TorchCheckpointIO):
    """Write to a temporary file, then rename it. Lightning's own save overwrites the old file."""

    @override
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        path = Path(path)
        # torch.save would hide the cause of an OSError if it wrote to the file itself.
        buffer = BytesIO()
        torch.save(checkpoint, buffer)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with buffer.getbuffer() as content:
                write_bytes_atomically(
                    path,
                    content,
                    temporary_path=path.with_name(f".{path.name}.partial"),
                    fsync=True,
                )
        except OSError as error:
            raise InputError(
                f"Cannot write {path} ({error.strerror}). Any earlier checkpoint is intact. Free "
                "disk space, then run the same command again."
            ) from error


class LastCheckpoint(Checkpoint):
    """Save checkpoints/last.ckpt at each epoch end, at a time interval, and on a stop signal.

    The signal handler only records the signal number. After the next optimizer step or evaluation
    batch, the ranks all-reduce that number, save a checkpoint if they have trained since the last
    one, and exit. The resumed run repeats an interrupted evaluation.

    Args:
        run_directory: directory that contains checkpoints/.
        metadata: description of the run, stored in each of its checkpoints.
        interval_minutes: minimum time between two saves within an epoch.
        is_last_corrupt: if True, the first save does not replace the backup with last.ckpt.
    """

    def __init__(
        self,
        run_directory: Path,
        metadata: CheckpointMetadata,
        interval_minutes: float,
        is_last_corrupt: bool,
    ) -> None:
        self.run_directory = run_directory
        self.metadata = metadata
        self.interval_seconds = 60 * interval_minutes
        self._is_last_corrupt = is_last_corrupt
        self._stop_request = StopRequest()
        self._process_group: Any = None
        self._has_unsaved_step = False  # False while gradients accumulate: they are not saved.

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._last_save_time = time.monotonic()
        self._start_signal_handling(trainer)

    @override
    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self._step_at_batch_start = trainer.global_step

    @override
    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        is_epoch_end = batch_idx + 1 >= trainer.num_training_batches or trainer.should_stop
        self._has_unsaved_step = trainer.global_step > self._step_at_batch_start
        if self._has_unsaved_step and not is_epoch_end and trainer.global_step != trainer.max_steps:
            self._save_and_stop_if_requested(trainer, self._has_interval_elapsed())

    @override
    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            self._start_signal_handling(trainer)
        elif self._has_unsaved_step:
            # That callback swaps the weights during validation, so a later save would be wrong.
            swaps_weights = any(isinstance(item, WeightAveraging) for item in trainer.callbacks)  # type: ignore[attr-defined]
            self._save_and_stop_if_requested(trainer, swaps_weights or self._has_interval_elapsed())

    @override
    def on_validation_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if not trainer.sanity_checking:
            self._save_and_stop_if_requested(trainer)

    on_test_batch_end = on_validation_batch_end

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            self._end_signal_handling(trainer)

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save_and_stop_if_requested(trainer, is_save_due=True)

    @override
    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._end_signal_handling(trainer)

    @override
    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start_signal_handling(trainer)

    on_test_end = on_train_end

    @override
    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self._stop_request.restore_handlers()
        # The signal also ended a process that had no handler at that moment, such as another rank.
        if self._stop_request.signal_number and isinstance(exception, RuntimeError):
            logger.warning(
                "Stopped without a new checkpoint (%s). Run the same command to resume.",
                " ".join(str(exception).split()),
            )
            sys.exit(128 + self._stop_request.signal_number)

    @override
    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint[METADATA_KEY] = self.metadata.to_dict()

    def _start_signal_handling(self, trainer: Trainer) -> None:
        # Gloo runs on the host, so the all-reduce stalls no GPU.
        if trainer.world_size > 1 and self._process_group is None:
            self._process_group = distributed.new_group(backend="gloo")
        self._stop_request.install_handlers()

    def _end_signal_handling(self, trainer: Trainer) -> None:
        self._save_and_stop_if_requested(trainer)
        self._stop_request.restore_handlers()
        if self._stop_request.signal_number:  # The signal arrived after the all-reduce.
            raise_signal(self._stop_request.signal_number)

    def _has_interval_elapsed(self) -> bool:
        return time.monotonic() - self._last_save_time >= self.interval_seconds

    def _save_and_stop_if_requested(self, trainer: Trainer, is_save_due: bool = False) -> None:
        control_flags = torch.tensor([self._stop_request.signal_number, int(is_save_due)])
        if self._process_group is not None:
            distributed.all_reduce(control_flags, distributed.ReduceOp.MAX, self._process_group)
        signal_number, is_save_due = control_flags.tolist()
        needs_save = is_save_due or (signal_number and self._has_unsaved_step)
        if needs_save and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            self._save_checkpoint(trainer)
        if signal_number:
            logger.info("Stopped at step %d. Run the same command to resume.", trainer.global_step)
            # If another rank failed, the launcher would kill rank 0 before it closed its logs.
            sys.exit(128 + signal_number if trainer.is_global_zero else 0)

    def _save_checkpoint(self, trainer: Trainer) -> None:
        last_path = get_last_checkpoint_path(self.run_directory)
        if trainer.is_global_zero and last_path.exists() and not self._is_last_corrupt:
            backup_path = get_backup_checkpoint_path(self.run_directory)
            backup_path.unlink(missing_ok=True)
            with suppress(OSError):  # A file system without hard links keeps no backup.
                backup_path.hardlink_to(last_path)
        trainer.save_checkpoint(last_path)
        self._last_save_time = time.monotonic()
        self._is_last_corrupt = False
        self._has_unsaved_step = False
