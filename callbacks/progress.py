"""A progress bar for terminals, and a summary line per epoch for any output."""

import time
from typing import Any, cast, override

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import RichProgressBar

from callbacks.base import LoggingIntervalCallback
from lightning_modules.task import Task


class LossProgressBar(RichProgressBar, LoggingIntervalCallback):
    """Show the training loss, updated only at logging steps because reading it stalls a GPU."""

    def __init__(self) -> None:
        super().__init__()
        self._displayed_metrics: dict[str, float] = {}

    @override
    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        if self.is_logging_step(trainer) and "train/loss" in trainer.callback_metrics:
            self._displayed_metrics["loss"] = float(trainer.callback_metrics["train/loss"])
        return dict(self._displayed_metrics)


class EpochSummaryPrinter(Callback):
    """Print each epoch's mean loss, primary metric and duration, since a log file has no bar."""

    @override
    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start_time = time.perf_counter()
        self._loss_sum = 0.0
        self._step_count = 0

    on_train_start = on_train_epoch_start  # A run may resume in the middle of an epoch.

    @override
    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._loss_sum += outputs["batch_loss"]
        self._step_count += 1

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not (self._step_count and trainer.is_global_zero):
            return
        task = cast(Task, pl_module)
        fields = [f"loss {self._loss_sum / self._step_count:.3f}"]
        for prefix in task.results:  # Empty if this epoch was not validated.
            key = f"{prefix}/{task.primary_metric}"
            if key in trainer.callback_metrics:
                fields.append(f"{key} {100 * trainer.callback_metrics[key]:.2f}%")
        fields.append(f"{time.perf_counter() - self._start_time:.0f} s")
        print(f"Epoch {trainer.current_epoch}: {', '.join(fields)}", flush=True)
