"""Run a validated experiment in its locked output directory, and write its records."""

import logging
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import SoftFileLease
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger

from callbacks.checkpoints import LastCheckpoint
from callbacks.results import ResultsWriter, RunResults
from callbacks.wandb_logger import FaultTolerantWandbLogger
from motionfold.errors import InputError
from motionfold.ops import use_backend
from motionfold.runs.checkpoints import (
    CheckpointMetadata,
)
from motionfold.runs.configs import find_differing_keys, get_experiment_hyperparameters
from motionfold.runs.directory import (
    get_backup_checkpoint_path,
    get_run_status,
)
from motionfold.utils.allocator import set_malloc_thresholds
from motionfold.utils.locks import check_lock_held, remove_empty_directory
from motionfold.utils.os_errors import convert_os_errors
from motionfold.utils.outputs import stage_files
from motionfold.utils.text_tables import format_text_table
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.distributed import is_launched_externally, is_rank_zero, manage_ranks
from motionfold_experiments.experiment import Experiment
from motionfold_experiments.identity import compute_run_identity, has_current_results
from motionfold_experiments.parser import convert_constructor_errors
from motionfold_experiments.run_directory import (
    DIRECTORY_PARAMETER,
    DirectoryState,
    lock_run_directory,
    record_start,
)
from motionfold_experiments.trainer import build_trainer

logger = logging.getLogger("motionfold")

_DEAD_WORKER_PATTERN = re.compile(
    r"DataLoader worker \(pid.*?\) (is killed by signal: [^.]+|exited unexpectedly)"
)


@dataclass(frozen=True)
class RunResult:
    """The result of `fit_model` or `evaluate_run`.

    Under an external launcher such as torchrun, only rank 0 has the metrics and the summary.

    Attributes:
        run_directory: the directory that contains metrics.json and the other output files.
        metrics: the content of metrics.json, with keys such as "test/video_accuracy".
        summary: the main metrics as text, for printing.
    """

    run_directory: Path
    metrics: dict[str, Any]
    summary: str


class ExperimentRunner:
    """Creates the trainer of a validated experiment, and writes its records and results.

    Nothing is written before the trainer has restored its checkpoint and starts a loop.

    Args:
        experiment: the model, the DataModule and the options.
        directory_state: the output directory, and its files before they were checked.
        ckpt_path: the checkpoint that the trainer restores, if there is one.
        checkpoint: the content of that checkpoint.
        metadata: saved in each checkpoint of a training run. None for an evaluation.
    """

    def __init__(
        self,
        experiment: Experiment,
        directory_state: DirectoryState,
        ckpt_path: str | None,
        checkpoint: dict[str, Any] | None,
        metadata: CheckpointMetadata | None = None,
    ) -> None:
        self.experiment = experiment
        self.output_directory = directory_state.directory
        self.ckpt_path = ckpt_path
        self.checkpoint = checkpoint
        self.metadata = metadata
        self.results_writer = ResultsWriter(
            metadata.identity if metadata else compute_run_identity(experiment)
        )
        self._wandb_logger: FaultTolerantWandbLogger | None = None
        self._directory_state = directory_state
        self._lock: SoftFileLease | None = None
        self._is_start_recorded = False

    @property
    def is_finished(self) -> bool:
        """Whether the output directory already has the results of this config and data."""
        if not self.checkpoint or get_run_status(self.output_directory) != "finished":
            return False
        saved_config = CheckpointMetadata.from_checkpoint(self.checkpoint).parse_config()
        differing_keys = find_differing_keys(
            get_experiment_hyperparameters(saved_config),
            get_experiment_hyperparameters(self.experiment.resolved_config),
        )
        return not differing_keys and has_current_results(self.output_directory, self.experiment)

    @property
    def entry_point_kwargs(self) -> dict[str, Any]:
        """The arguments of `Trainer.fit`, `validate`, `test` and `predict`."""
        return {
            "model": self.experiment.model,
            "datamodule": self.experiment.datamodule,
            "ckpt_path": self.ckpt_path,
            "weights_only": True,
        }

    @contextmanager
    def open_trainer(
        self, function: Callable[[ExperimentConfig], object], config: ExperimentConfig | None
    ) -> Iterator[Trainer]:
        """Lock the output directory, and yield the trainer.

        Args:
            function: the picklable function that the other ranks call, if this process starts them.
            config: its argument. The output directory is added as an override.
        """
        set_malloc_thresholds()
        logger.info(self.experiment.datamodule.describe_splits())
        trainer = self._build_trainer()
        if trainer.world_size > 1 and not is_launched_externally():
            _check_classes_importable(self.experiment)
        rank_config = (config or ExperimentConfig()).with_overrides(
            {"trainer.default_root_dir": self.output_directory}
        )
        with use_backend(self.experiment.options["ops_backend"]), ExitStack() as stack:
            stack.enter_context(convert_os_errors(self.output_directory, DIRECTORY_PARAMETER))
            if is_rank_zero():
                self._lock = stack.enter_context(lock_run_directory(self._directory_state))
                stack.callback(self._remove_unused_curves, trainer)
            stack.callback(self._finish_wandb_run)
            with manage_ranks(trainer, partial(function, rank_config)), _convert_resource_errors():
                yield trainer

    def write_results(self, trainer: Trainer, prefixes: list[str]) -> RunResult:
        """Write and return the metrics with these `prefixes`, if `trainer` is on rank 0."""
        if not trainer.is_global_zero:
            return RunResult(self.output_directory, metrics={}, summary="")
        self._record_start(trainer, self.experiment.model)  # If the trainer skipped every loop.
        self._check_lock_held()
        results = self.results_writer.write_results(
            trainer, self.experiment.model, self.experiment.datamodule, prefixes
        )
        if self._wandb_logger:
            self._wandb_logger.log_results(results.metrics)
        summary = _format_summary(results, self.output_directory)
        return RunResult(self.output_directory, results.metrics, summary)

    def write_predictions(self) -> Path:
        """Write the predictions for the test split, and return their path. Call it on rank 0."""
        self._check_lock_held()
        with stage_files(self.output_directory) as staging_directory:
            staged_path = ResultsWriter.write_predictions(
                staging_directory, self.experiment.model.results["test"], self.experiment.datamodule
            )
        return self.output_directory / staged_path.name

    def _build_trainer(self) -> Trainer:
        options = self.experiment.options
        if options["wandb"]:
            self._wandb_logger = FaultTolerantWandbLogger(
                self.output_directory,
                options["wandb"],
                options["wandb_group"],
                upload_data=options["wandb_upload_data"],
            )
        checkpoint_callback = None
        if self.metadata:
            backup_path = get_backup_checkpoint_path(self.output_directory)
            checkpoint_callback = LastCheckpoint(
                run_directory=self.output_directory,
                metadata=self.metadata,
                interval_minutes=options["checkpoint_minutes"],
                is_last_corrupt=self.ckpt_path == str(backup_path),
            )
        directory_callback = LambdaCallback(
            on_train_start=self._record_start,
            on_validation_start=self._record_start,
            on_test_start=self._record_start,
            on_predict_start=self._record_start,
            on_save_checkpoint=lambda *_: self._check_lock_held(),
        )
        with convert_constructor_errors():
            return build_trainer(
                self.experiment.trainer_kwargs,
                self.output_directory,
                extra_callbacks=[directory_callback, self.results_writer],
                extra_loggers=[self._wandb_logger] if self._wandb_logger else [],
                checkpoint_callback=checkpoint_callback,
                has_frozen_modules=self.experiment.model.schedule.has_frozen_modules,
                gpu_precision=self.experiment.gpu_precision,
            )

    def _record_start(self, trainer: Trainer, model: LightningModule) -> None:
        """Write the config and the start record, and start the wandb run.

        The first loop calls this. By then every rank has checked the unmodified output directory,
        and the trainer has accepted the checkpoint.
        """
        if self._is_start_recorded or trainer.sanity_checking or not trainer.is_global_zero:
            return
        self._check_lock_held()
        self._is_start_recorded = True
        experiment = self.experiment
        start_step = self.checkpoint["global_step"] if self.checkpoint else 0
        fields = {
            "seed": experiment.options["seed_everything"],
            "store": str(experiment.datamodule.store.directory),
            "processes": trainer.world_size,
            "from_step": start_step,
            "precision": trainer.precision,
            "gpu_precision": experiment.gpu_precision,
        }
        record_start(self.output_directory, experiment.config_yaml, fields)
        parameter_counts = (
            f"{name} {sum(parameter.numel() for parameter in submodule.parameters()):,}"
            for name, submodule in model.named_children()
        )
        logger.info("Parameters: %s.", ", ".join(parameter_counts))
        logger.info(
            "Running on %d x %s; writing to %s",
            trainer.world_size,
            trainer.strategy.root_device.type,
            self.output_directory,
        )
        is_training = self.metadata is not None
        if is_training and self.checkpoint:
            logger.info("Resuming from step %d of %s", start_step, self.ckpt_path)
        if self._wandb_logger:
            self._wandb_logger.start_run(experiment.resolved_config)
            if is_training and not self.checkpoint:
                self._wandb_logger.log_clips(experiment.datamodule)

    def _check_lock_held(self) -> None:
        if self._lock:
            check_lock_held(self._lock)

    def _remove_unused_curves(self, trainer: Trainer) -> None:
        """Remove the new directory of the default CSV logger, if the run did not start."""
        if self._is_start_recorded or self.experiment.trainer_kwargs["logger"] not in (None, True):
            return
        if isinstance(trainer.logger, CSVLogger):
            shutil.rmtree(trainer.logger.log_dir, ignore_errors=True)
            remove_empty_directory(Path(trainer.logger.root_dir))

    def _finish_wandb_run(self) -> None:
        if self._wandb_logger:
            self._wandb_logger.finish_run(failed=sys.exception() is not None)


def _check_classes_importable(experiment: Experiment) -> None:
    if "class_path: __main__." in experiment.config_yaml:
        raise InputError(
            "The config names a class in __main__, which the other ranks cannot import. Move the "
            "class to a module, or set `trainer.devices` to 1."
        )


def _format_summary(results: RunResults, output_directory: Path) -> str:
    rows = [
        [row.name, f"{100 * row.value:.2f}%", f"({row.detail})"] for row in results.summary_rows
    ]
    lines = [format_text_table(rows, ["left", "right", "left"])] if rows else []
    return "\n".join([*lines, *results.notes, f"Results are in {output_directory}"])


@contextmanager
def _convert_resource_errors() -> Iterator[None]:
    """Replace a lack of memory, or a dead loader worker, with an `InputError` that has the fix."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if match := _DEAD_WORKER_PATTERN.match(str(error)):
            raise InputError(
                f"{match[0]}, probably for lack of memory or of shared memory. Provide more, or "
                "decrease `data.workers`, then run the same command again."
            ) from error
        is_memory_error = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if not (is_memory_error or "DefaultCPUAllocator" in str(error)):
            raise
        raise InputError(
            "The run is out of memory. Set `model.activation_checkpointing` true, which does not "
            "change the results, increase `trainer.devices`, or decrease `data.batch_size`."
        ) from error
