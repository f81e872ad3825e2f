"""Detection of a diverged run before it overwrites its last valid checkpoint."""

from pathlib import Path
from typing import Any, override

import torch
from lightning import LightningModule, Trainer
from torch import Tensor

from callbacks.base import LoggingIntervalCallback
from motionfold.errors import InputError
from motionfold.runs.directory import get_last_checkpoint_path


class StopOnDivergence(LoggingIntervalCallback):
    """Raise `InputError` when the loss or the weights become non-finite.

    Reading the loss stalls a GPU, so on a GPU it is read only at logging steps, at the end of an
    epoch and before a checkpoint.
    """

    def __init__(self) -> None:
        self._is_loss_finite: Tensor | bool = True

    @override
    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._is_loss_finite = outputs["batch_loss"].isfinite() & self._is_loss_finite
        if pl_module.device.type == "cpu" or self.is_logging_step(trainer) or trainer.is_last_batch:
            self._check_finite(trainer, self._is_loss_finite, "loss")

    @override
    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self._check_finite(trainer, self._is_loss_finite, "loss")
        finite_flags = [tensor.isfinite().all() for tensor in checkpoint["state_dict"].values()]
        self._check_finite(trainer, torch.stack(finite_flags).all(), "weights")

    def _check_finite(self, trainer: Trainer, is_finite: Tensor | bool, quantity: str) -> None:
        if is_finite:
            return
        path = get_last_checkpoint_path(Path(trainer.default_root_dir))
        checkpoint_status = (
            f"the last valid checkpoint is {path}" if path.exists() else "no checkpoint was saved"
        )
        raise InputError(
            f"The {quantity} became non-finite by step {trainer.global_step}, so the run stopped; "
            f"{checkpoint_status}. Start a new run with a lower `model.optimizer.lr`."
        )
