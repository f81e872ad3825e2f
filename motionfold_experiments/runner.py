"""Train a model, evaluate it, and predict with it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from motionfold.errors import InputError
from motionfold.runs.directory import (
    METRICS_FILENAME,
    get_backup_checkpoint_path,
    read_metrics,
)
from motionfold.utils.os_errors import convert_os_errors
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.distributed import is_rank_zero
from motionfold_experiments.experiment import build_experiment, load_trained_experiment
from motionfold_experiments.experiment_runner import RunResult
from motionfold_experiments.lightning_compat import suppress_lightning_noise
from motionfold_experiments.run_setup import create_evaluation_runner, create_training_runner
from motionfold_experiments.validation import (
    check_evaluation,
    check_prediction,
    check_training,
)

logger = logging.getLogger("motionfold")


@dataclass(frozen=True)
class PredictionResult:
    """The result of `predict_split`.

    Attributes:
        run_directory: the output directory.
        predictions_path: the written predictions. None on ranks other than 0.
    """

    run_directory: Path
    predictions_path: Path | None


@contextmanager
def _limit_log_output() -> Iterator[None]:
    """Hide Lightning's inapplicable messages, and on ranks other than 0 all but errors."""
    with suppress_lightning_noise(), ExitStack() as stack:
        if not is_rank_zero():
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


@convert_os_errors()
@_limit_log_output()
def fit_model(config: ExperimentConfig) -> RunResult:
    """Train a model, then evaluate its last weights on the test split.

    An interrupted run of the same config is resumed. If the run directory already has the results
    of this config, they are returned without training.

    Args:
        config: the experiment, from `load_config`.
    """
    experiment = build_experiment(config)
    check_training(experiment)
    runner = create_training_runner(experiment)
    directory = runner.output_directory
    if runner.is_finished:
        if not is_rank_zero():
            return RunResult(directory, metrics={}, summary="")
        summary = f"This run has finished. Its metrics are in {directory / METRICS_FILENAME}"
        return RunResult(directory, read_metrics(directory) or {}, summary)

    model = experiment.model
    datamodule = experiment.datamodule
    prefixes = []  # The monitor metrics cover a subset of the test clips, so they are not reported.
    if not model.needs_labels:
        prefixes.append("probe")
    elif datamodule.splits["val"]:
        prefixes.append("val")
    with runner.open_trainer(fit_model, config) as trainer:
        trainer.fit(**runner.entry_point_kwargs)
        if prefixes and prefixes[0] not in model.results:  # The last epoch was not validated.
            trainer.validate(model, datamodule=datamodule, verbose=False)
        if experiment.tests_after_fit:
            trainer.test(model, datamodule=datamodule, verbose=False)
            prefixes.append("test")
        result = runner.write_results(trainer, prefixes)
        if trainer.is_global_zero:
            get_backup_checkpoint_path(directory).unlink(missing_ok=True)
    return result


@convert_os_errors()
@_limit_log_output()
def evaluate_run(
    ckpt_path: str | Path,
    config: ExperimentConfig | None = None,
    split: Literal["val", "test"] = "test",
) -> RunResult:
    """Evaluate a trained model, and write the results to a new directory.

    Args:
        ckpt_path: a run directory, a checkpoint or an export.
        config: recipes and overrides that take precedence over the saved config.
        split: "test", or "val" for the videos that the run held out of training.
    """
    if split not in ("val", "test"):
        raise InputError(f"`split` must be 'val' or 'test', got {split!r}.")
    experiment = load_trained_experiment(ckpt_path, config)
    check_evaluation(experiment, split)
    runner = create_evaluation_runner(experiment, "validate" if split == "val" else "test")
    with runner.open_trainer(partial(evaluate_run, ckpt_path, split=split), config) as trainer:
        evaluate = trainer.validate if split == "val" else trainer.test
        evaluate(**runner.entry_point_kwargs, verbose=False)
        return runner.write_results(trainer, [split])


@convert_os_errors()
@_limit_log_output()
def predict_split(
    ckpt_path: str | Path, config: ExperimentConfig | None = None
) -> PredictionResult:
    """Write the prediction of a trained model for each video of the test split.

    Args:
        ckpt_path: a run directory, a checkpoint or an export.
        config: recipes and overrides that take precedence over the saved config.
    """
    experiment = load_trained_experiment(ckpt_path, config)
    check_prediction(experiment)
    runner = create_evaluation_runner(experiment, "predict")
    predictions_path = None
    with runner.open_trainer(partial(predict_split, ckpt_path), config) as trainer:
        trainer.predict(**runner.entry_point_kwargs, return_predictions=False)
        if trainer.is_global_zero:
            predictions_path = runner.write_predictions()
    return PredictionResult(runner.output_directory, predictions_path)
