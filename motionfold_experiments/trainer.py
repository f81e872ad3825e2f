"""Build Lightning's `Trainer` with the callbacks, loggers and strategy of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import CSVLogger, Logger
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment
from lightning.pytorch.plugins.precision import Precision
from lightning.pytorch.strategies import DDPStrategy

from callbacks.checkpoints import AtomicCheckpointIO, LastCheckpoint
from callbacks.divergence import StopOnDivergence
from callbacks.precision import GPUPrecision, ReducedTrainingPrecision
from callbacks.progress import EpochSummaryPrinter, LossProgressBar
from callbacks.throughput import ThroughputCallback
from motionfold.errors import InputError
from motionfold_experiments.distributed import detect_cluster_environment
from motionfold_experiments.lightning_compat import count_local_devices, patch_trainer

_DDP_STRATEGIES = ("auto", "ddp", "ddp_find_unused_parameters_true")


def check_trainer_kwargs(trainer_kwargs: dict[str, Any]) -> None:
    """Raise `InputError` if `trainer_kwargs` has a value that a run does not support."""
    precision = trainer_kwargs["precision"]
    if precision in ("16-true", "bf16-true"):
        raise InputError(
            f"`trainer.precision` cannot be {precision}, because coordinates need float32. Use "
            "bf16-mixed."
        )
    if trainer_kwargs["max_epochs"] == -1 and trainer_kwargs["max_steps"] == -1:
        raise InputError(
            "The learning rate schedule needs a finite number of steps, but `trainer.max_epochs` "
            "and `trainer.max_steps` are both -1. Set one of them."
        )
    accumulation = trainer_kwargs["accumulate_grad_batches"]
    if accumulation < 1:
        raise InputError(
            f"`trainer.accumulate_grad_batches` must be at least 1, got {accumulation}."
        )
    if trainer_kwargs["sync_batchnorm"]:
        raise InputError(
            "`trainer.sync_batchnorm` must be false, because batch norm is always synchronized "
            "across devices."
        )
    strategy = trainer_kwargs["strategy"]
    is_single_device = trainer_kwargs["devices"] == 1 and trainer_kwargs["num_nodes"] == 1
    if strategy not in _DDP_STRATEGIES and not is_single_device:
        raise InputError(
            f"`trainer.strategy` must be auto, which is DDP, on several devices, got {strategy}."
        )


def compute_world_size(trainer_kwargs: dict[str, Any]) -> int:
    """Return the process count for `trainer_kwargs`, which an external launcher must match."""
    node_count = trainer_kwargs["num_nodes"]
    world_size = node_count * count_local_devices(
        trainer_kwargs["accelerator"], trainer_kwargs["devices"], node_count
    )
    environment = detect_cluster_environment()
    if not isinstance(environment, LightningEnvironment) and environment.world_size() != world_size:
        raise InputError(
            f"{environment.world_size()} processes were started for {world_size} devices. Set "
            "`trainer.devices` to the tasks per node, and `trainer.num_nodes` to the node count."
        )
    return world_size


def build_trainer(
    trainer_kwargs: dict[str, Any],
    output_directory: Path,
    *,
    extra_callbacks: Sequence[Callback],
    extra_loggers: Sequence[Logger],
    checkpoint_callback: LastCheckpoint | None,
    has_frozen_modules: bool,
    gpu_precision: GPUPrecision,
) -> Trainer:
    """Return the trainer of a run.

    Args:
        trainer_kwargs: the configured arguments of `Trainer`.
        output_directory: the trainer's `default_root_dir`.
        extra_callbacks: added to the configured callbacks.
        extra_loggers: added to the configured loggers.
        checkpoint_callback: saves the checkpoints of a training run. If None, the trainer is for
            evaluation: it saves no checkpoints and has no default CSV logger.
        has_frozen_modules: whether some steps leave parameters without a gradient.
        gpu_precision: of the training steps, unless a precision plugin is configured.
    """
    kwargs = dict(trainer_kwargs)
    callbacks = [*_convert_to_list(kwargs["callbacks"]), StopOnDivergence(), *extra_callbacks]
    plugins = _convert_to_list(kwargs["plugins"])

    if kwargs["logger"] not in (None, True):
        loggers = _convert_to_list(kwargs["logger"] or None)
    elif checkpoint_callback:
        loggers = [CSVLogger(output_directory, name="curves")]
    else:
        loggers = []
    loggers += extra_loggers
    if loggers:
        callbacks.append(ThroughputCallback())

    if kwargs["enable_progress_bar"] is not False:
        callbacks.append(EpochSummaryPrinter())
        if not any(isinstance(callback, ProgressBar) for callback in callbacks):
            callbacks.append(LossProgressBar())

    if checkpoint_callback is None:
        kwargs["enable_checkpointing"] = False
        callbacks = [callback for callback in callbacks if not isinstance(callback, Checkpoint)]
    elif kwargs["enable_checkpointing"] is not False:
        callbacks.append(checkpoint_callback)
        plugins.append(AtomicCheckpointIO())

    if gpu_precision != "float32" and not any(isinstance(plugin, Precision) for plugin in plugins):
        plugins.append(ReducedTrainingPrecision(bf16=gpu_precision == "bf16"))
    if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        plugins.append(detect_cluster_environment())
    if compute_world_size(kwargs) > 1:
        # The search for unused parameters stalls a GPU. It also stops DDP from reordering its sums
        # after the first step, which a CPU run needs in order to resume bit for bit.
        find_unused_parameters = (
            has_frozen_modules or kwargs["accelerator"] == "cpu" or "unused" in kwargs["strategy"]
        )
        kwargs["strategy"] = DDPStrategy(
            find_unused_parameters=find_unused_parameters, broadcast_buffers=False
        )

    kwargs |= {
        "callbacks": callbacks,
        "plugins": plugins,
        "logger": loggers or False,
        "default_root_dir": output_directory,
        "use_distributed_sampler": False,
    }
    trainer = Trainer(**kwargs)
    patch_trainer(trainer)
    return trainer


def _convert_to_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list) else [value]
