"""Logging of the training speed, the time spent waiting for data, and the peak memory."""

import sys
import time
from typing import Any, override

import torch
from lightning import LightningModule, Trainer

from callbacks.base import LoggingIntervalCallback


class ThroughputCallback(LoggingIntervalCallback):
    """Log means over each logging interval. It reads only the host's clock, so it stalls no GPU."""

    def __init__(self) -> None:
        self._reset_totals()

    def _reset_totals(self) -> None:
        self._clip_count = 0
        self._data_wait_seconds = 0.0
        self._step_seconds = 0.0

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._timer_start = time.perf_counter()

    on_train_epoch_start = on_train_start
    on_validation_end = on_train_start

    def _restart_timer(self) -> float:
        """Restart the timer, and return the seconds since its previous start."""
        previous_start = self._timer_start
        self._timer_start = time.perf_counter()
        return self._timer_start - previous_start

    @override
    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self._data_wait_seconds += self._restart_timer()

    @override
    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._step_seconds += self._restart_timer()
        self._clip_count += outputs["clip_count"]
        if not (trainer.global_step and self.is_logging_step(trainer)):
            return
        total_seconds = self._data_wait_seconds + self._step_seconds
        metrics = {
            "speed/clips_per_second": self._clip_count / total_seconds,
            "speed/data_wait_share": self._data_wait_seconds / total_seconds,
            "speed/peak_memory_gib": _get_peak_memory_bytes(pl_module.device) / 2**30,
        }
        for logger in trainer.loggers:
            logger.log_metrics(metrics, trainer.global_step - 1)
        self._reset_totals()


def _get_peak_memory_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if sys.platform == "win32":
        return float("nan")
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
