"""Plan a sweep, execute its unfinished runs and load its report."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from motionfold.errors import InputError
from motionfold.reports.report import Report, load_report
from motionfold.runs.directory import get_run_status
from motionfold.utils.os_errors import convert_os_errors
from motionfold_experiments.config import ExperimentConfig, load_config
from motionfold_experiments.experiment import Experiment
from motionfold_experiments.run_directory import make_unique_name
from motionfold_experiments.runner import fit_model
from motionfold_experiments.sweeps.executor import LOG_FILENAME, FitFunction, RunSpec, execute_runs
from motionfold_experiments.sweeps.planning import (
    build_validated_experiment,
    merge_shared_config,
    plan_sweep,
    select_experiments,
    select_shard,
)
from motionfold_experiments.sweeps.sweep_file import ExperimentSpec, SweepFile

logger = logging.getLogger("motionfold")

# Each worker process has a separate copy of PyTorch in memory.
_MAX_DEFAULT_CONCURRENCY = 8
# Below this number of points per batch, concurrent runs use the cores better than threads do.
_SMALL_BATCH_POINT_COUNT = 2**18


@dataclass(frozen=True)
class SweepResult:
    """The outcome of `run_sweep`.

    Attributes:
        output_directory: directory that contains the sweep.
        run_directories: all runs of the shard, including those that had already finished.
        failed_run_directories: the runs that failed.
        report: report of all runs in `output_directory`.
    """

    output_directory: Path
    run_directories: list[Path]
    failed_run_directories: list[Path]
    report: Report


@convert_os_errors()
def run_sweep(
    config: ExperimentConfig | None = None,
    *,
    sweep_path: str | Path | None = None,
    folds: Sequence[int] | None = None,
    seeds: Sequence[int] | None = None,
    output_directory: str | Path | None = None,
    max_concurrency: int | None = None,
    roots: Mapping[str, str | Path] | None = None,
    rows: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    shard_index: int = 0,
    shard_count: int = 1,
    fit_function: FitFunction = fit_model,
) -> SweepResult:
    """Train a recipe, or the table of a sweep file, for each fold and seed.

    With an existing output directory, the sweep skips finished runs and resumes the others. Each
    run has a separate process; a failed run is listed in the result and does not stop the sweep.

    Args:
        config: the experiment. With `sweep_path`, it is applied on top of every cell's config.
        sweep_path: path of a sweep file.
        folds: zero-based fold indices. By default all folds.
        seeds: random seeds. By default those of the sweep file, or else the seed of the recipe.
        output_directory: directory of the sweep. By default a new directory under runs/.
        max_concurrency: maximum number of simultaneous runs. By default it depends on the device
            and the batch size.
        roots: root directory of each dataset that the sweep file names.
        rows: rows of the sweep file to run. By default all.
        columns: columns of the sweep file to run. By default all.
        shard_index: zero-based index of the shard of the runs that this call executes.
        shard_count: number of shards. All of them must use the same `output_directory`.
        fit_function: picklable function that each worker process calls with the config of its run.

    Raises:
        SweepInterrupted: on a stop signal, after the active runs have saved a checkpoint.
    """
    if max_concurrency is not None and max_concurrency < 1:
        raise InputError(f"`max_concurrency` must be at least 1, got {max_concurrency}.")
    if not 0 <= shard_index < shard_count:
        raise InputError(
            f"`shard_index` must be at least 0 and less than `shard_count` ({shard_count}), got "
            f"{shard_index}."
        )
    if shard_count > 1 and not output_directory:
        raise InputError(
            f"All {shard_count} shards of a sweep must write to the same directory. Set "
            "`output_directory`."
        )

    config = config or load_config()
    if sweep_path:
        sweep_file = SweepFile(sweep_path)
        seeds = seeds or sweep_file.seeds
        table, specs = sweep_file.expand_table()
        specs = select_experiments(table, specs, rows, columns)
        specs = merge_shared_config(specs, config, roots or {})
    elif roots or rows or columns:
        raise InputError("`roots`, `rows` and `columns` require a sweep file, got a recipe.")
    else:
        table = None
        specs = {"": ExperimentSpec(config)}
    # Every experiment is validated before anything is written.
    experiments = {name: build_validated_experiment(spec, folds) for name, spec in specs.items()}

    if not output_directory:
        sweep_name = Path(sweep_path).stem if sweep_path else config.name
        output_directory = Path("runs") / make_unique_name(f"{sweep_name}-sweep")
    output_directory = Path(output_directory)
    runs = plan_sweep(specs, experiments, table, output_directory.resolve(), folds, seeds)
    runs = select_shard(runs, shard_index, shard_count)

    if max_concurrency is None:
        max_concurrency = _get_default_concurrency(list(experiments.values()))
    failed_runs = _execute_unfinished_runs(runs, output_directory, fit_function, max_concurrency)
    return SweepResult(
        output_directory=output_directory,
        run_directories=[run.directory for run in runs],
        failed_run_directories=[run.directory for run in failed_runs],
        report=load_report([output_directory]),
    )


def _get_default_concurrency(experiments: Sequence[Experiment]) -> int:
    if all(map(_is_small_cpu_experiment, experiments)):
        return min(torch.get_num_threads(), _MAX_DEFAULT_CONCURRENCY)
    return 1


def _is_small_cpu_experiment(experiment: Experiment) -> bool:
    trainer_kwargs = experiment.trainer_kwargs
    datamodule = experiment.datamodule
    return (
        trainer_kwargs["accelerator"] == "cpu"
        and trainer_kwargs["devices"] == 1
        and datamodule.batch_size * math.prod(datamodule.clip_format.shape)
        < _SMALL_BATCH_POINT_COUNT
    )


def _execute_unfinished_runs(
    runs: Sequence[RunSpec], output_directory: Path, fit_function: FitFunction, max_concurrency: int
) -> list[RunSpec]:
    """Execute the `runs` that have not finished, log the progress, and return those that fail."""
    pending_runs = [run for run in runs if get_run_status(run.directory) != "finished"]
    logger.info(
        "Executing %d of %d runs, %d at a time, in %s",
        len(pending_runs),
        len(runs),
        max_concurrency,
        output_directory,
    )
    thread_count = max(1, torch.get_num_threads() // max_concurrency)
    outcomes = execute_runs(pending_runs, fit_function, max_concurrency, thread_count)
    failed_runs = []
    for completed_count, (run, has_succeeded) in enumerate(outcomes, start=1):
        relative_path = run.directory.relative_to(output_directory.resolve())
        status = "done"
        if not has_succeeded:
            failed_runs.append(run)
            status = f"FAILED, see {output_directory / relative_path / LOG_FILENAME}"
        logger.info("[%d/%d] %s: %s", completed_count, len(pending_runs), relative_path, status)
    return failed_runs
