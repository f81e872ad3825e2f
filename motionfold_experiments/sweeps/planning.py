"""Select and validate the experiments of a sweep, and expand them into runs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from motionfold.errors import InputError
from motionfold.runs.configs import get_experiment_hyperparameters
from motionfold.runs.directory import read_metrics
from motionfold.runs.identity import RunIdentity, describe_source_changes
from motionfold.runs.sweeps import SWEEP_FILENAME, TABLE_FILENAME, SweepRecord, TableSpec
from motionfold.utils.locks import lock_directory
from motionfold.utils.os_errors import convert_os_errors
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.experiment import Experiment, build_experiment
from motionfold_experiments.identity import compute_run_identity
from motionfold_experiments.pretrained import compute_weights_hash
from motionfold_experiments.sweeps.executor import RunSpec
from motionfold_experiments.sweeps.sweep_file import FOLD_KEYS, ExperimentSpec
from motionfold_experiments.validation import check_training

_ROOT_KEY_PATTERN = re.compile(r"data\.(init_args\.)?root")


@dataclass(frozen=True)
class _ExperimentPlan:
    """The runs that a command requests of one experiment, and its updated sweep.json."""

    runs: list[RunSpec]
    record: SweepRecord


def select_experiments(
    table: TableSpec,
    specs: Mapping[str, ExperimentSpec],
    rows: Sequence[str] | None,
    columns: Sequence[str] | None,
) -> dict[str, ExperimentSpec]:
    """Return the `specs` of the cells of `table` in `rows` and `columns`, and their pre-trainings.

    If `rows` or `columns` is None or empty, all rows or all columns are selected.
    """
    row_names = _select_names("rows", rows, [cell.row for cell in table.cells])
    column_names = _select_names("columns", columns, [cell.column for cell in table.cells])
    cell_directories = {
        cell.directory
        for cell in table.cells
        if cell.row in row_names and cell.column in column_names
    }
    if not cell_directories:
        raise InputError(
            f"The sweep file has no cell in `rows` {row_names} and `columns` {column_names}. "
            "Select other rows or columns."
        )
    pretraining_directories = {specs[name].pretraining_directory for name in cell_directories}
    directories = cell_directories | pretraining_directories
    return {directory: spec for directory, spec in specs.items() if directory in directories}


def _select_names(
    parameter: str, requested_names: Sequence[str] | None, cell_names: list[str]
) -> list[str]:
    valid_names = list(dict.fromkeys(cell_names))
    for name in requested_names or ():
        if name not in valid_names:
            raise InputError(f"`{parameter}` must be among {valid_names}, got {name!r}.")
    return list(requested_names or valid_names)


def merge_shared_config(
    specs: Mapping[str, ExperimentSpec], config: ExperimentConfig, roots: Mapping[str, str | Path]
) -> dict[str, ExperimentSpec]:
    """Return `specs` with each one's dataset root from `roots`, and then `config`, applied."""
    has_multiple_datasets = len({spec.dataset_name for spec in specs.values()}) > 1
    merged_specs = {}
    for directory, spec in specs.items():
        name = spec.dataset_name
        root_override = {"data.root": str(roots[name])} if name and name in roots else {}
        merged_config = spec.config.with_overrides(root_override).merge(config)
        has_root = any(map(_ROOT_KEY_PATTERN.fullmatch, merged_config.override_keys))
        if name and has_multiple_datasets and not has_root:
            raise InputError(
                f"The sweep has no root for the dataset {name}. Add {name}=DIR to `roots`, or "
                "exclude the dataset with `rows` or `columns`."
            )
        merged_specs[directory] = replace(spec, config=merged_config)
    return merged_specs


def build_validated_experiment(spec: ExperimentSpec, folds: Sequence[int] | None) -> Experiment:
    """Instantiate `spec`, and check that it can be trained on `folds`.

    The model of the returned experiment is on the meta device, because the models of a large
    table do not fit in memory together.
    """
    config = spec.config
    if spec.pretraining_directory:
        config = config.with_overrides({"pretrained": spec.pretraining_directory})
    experiment = build_experiment(config)
    for key in ("ckpt_path", "trainer.default_root_dir"):
        if experiment.options[key]:
            raise InputError(
                f"`{key}` applies to a single run, so a sweep does not accept it. Set "
                "`output_directory` instead."
            )
    datamodule = experiment.datamodule
    for fold in folds or ():
        if not 0 <= fold < datamodule.fold_count:
            raise InputError(
                f"`folds` contains {fold}, but {datamodule.title} has folds 0 to "
                f"{datamodule.fold_count - 1}."
            )
    check_training(experiment)
    experiment.model.to("meta")
    return experiment


def plan_sweep(
    specs: Mapping[str, ExperimentSpec],
    experiments: Mapping[str, Experiment],
    table: TableSpec | None,
    output_directory: Path,
    folds: Sequence[int] | None,
    seeds: Sequence[int] | None,
) -> list[RunSpec]:
    """Return the runs of a sweep, and record them. If it is rejected, no file changes.

    Args:
        specs: the spec of each experiment, by its directory relative to `output_directory`. A
            pre-training precedes the experiments that fine-tune it.
        experiments: the instance of each of `specs`.
        table: the table of the sweep file, if there is one.
        output_directory: absolute path of the sweep's output directory.
        folds: fold indices. If None, the fold that an override selects, or else all folds.
        seeds: random seeds. If None, the seed of the config.
    """
    # The shards of a sweep update the same records concurrently.
    with (
        convert_os_errors(output_directory, "output_directory"),
        lock_directory(output_directory, wait=True),
    ):
        if table and (output_directory / TABLE_FILENAME).exists():
            TableSpec.read(output_directory)  # Raises unless a sweep wrote the file.
        plans: dict[str, _ExperimentPlan] = {}
        for name, spec in specs.items():
            plans[name] = _plan_experiment(
                spec, experiments[name], output_directory, name, folds, seeds, plans
            )
        for name, plan in plans.items():
            (output_directory / name).mkdir(parents=True, exist_ok=True)
            plan.record.write(output_directory / name)
        if table:
            table.write(output_directory)
    return [run for plan in plans.values() for run in plan.runs]


def _plan_experiment(
    spec: ExperimentSpec,
    experiment: Experiment,
    output_directory: Path,
    relative_directory: str,
    folds: Sequence[int] | None,
    seeds: Sequence[int] | None,
    earlier_plans: Mapping[str, _ExperimentPlan],
) -> _ExperimentPlan:
    datamodule = experiment.datamodule
    if not folds:
        has_fold_override = any(key in FOLD_KEYS for key in spec.config.override_keys)
        folds = [datamodule.fold] if has_fold_override else range(datamodule.fold_count)
    default_group = f"{output_directory.name}/{relative_directory}".rstrip("/")
    experiment_directory = output_directory / relative_directory
    runs = []
    for seed, fold in product(seeds or [experiment.options["seed_everything"]], folds):
        run_directory = experiment_directory / _format_run_name(fold, seed)
        overrides = {
            "data.fold": fold,
            "seed_everything": seed,
            "wandb_group": experiment.options["wandb_group"] or default_group,
            "trainer.default_root_dir": str(run_directory),
        }
        pretraining_directory = None
        if spec.pretraining_directory:
            pretraining_record = earlier_plans[spec.pretraining_directory].record
            run_name = _select_pretraining_run(pretraining_record, fold, seed)
            pretraining_directory = output_directory / spec.pretraining_directory / run_name
            overrides["pretrained"] = str(pretraining_directory)
        runs.append(
            RunSpec(
                directory=run_directory,
                config=spec.config.with_overrides(overrides),
                pretraining_directory=pretraining_directory,
            )
        )

    # The weights of a pre-training within the sweep do not exist yet.
    weights_path = None if spec.pretraining_directory else experiment.options["pretrained"]
    identity = compute_run_identity(experiment)
    record = SweepRecord(
        run_names=sorted({run.directory.name for run in runs}),
        hyperparameters=get_experiment_hyperparameters(experiment.resolved_config),
        data_version=datamodule.store.version,
        pretrained_weights_hash=compute_weights_hash(Path(weights_path)) if weights_path else None,
        dataset_hash=identity.dataset_hash,
        source_hashes=identity.source_hashes,
    )
    record = _merge_saved_record(experiment_directory, record, experiment)
    for run_name in record.run_names:
        _check_finished_run(experiment_directory / run_name, identity)
    return _ExperimentPlan(runs, record)


def _format_run_name(fold: int, seed: int) -> str:
    return f"fold{fold}-seed{seed}"


def _select_pretraining_run(record: SweepRecord, fold: int, seed: int) -> str:
    """Return the run name for `fold` and `seed`, or for fold 0 if `record` does not have it."""
    name = _format_run_name(fold, seed)
    return name if name in record.run_names else _format_run_name(0, seed)


def _check_finished_run(run_directory: Path, identity: RunIdentity) -> None:
    """Raise `InputError` if `run_directory` has results for other inputs than `identity`.

    sweep.json does not cover a file that changed while the sweep was running.
    """
    saved_identity = RunIdentity.find_in(read_metrics(run_directory) or {})
    if saved_identity is None:
        return
    changes = describe_source_changes(saved_identity.source_hashes, identity.source_hashes)
    if saved_identity.dataset_hash != identity.dataset_hash:
        changes.append("the dataset's files")
    if changes:
        raise InputError(
            f"{run_directory} contains a run that differs in {', '.join(changes)}. Undo the "
            "change, or set another `output_directory`."
        )


def _merge_saved_record(
    directory: Path, record: SweepRecord, experiment: Experiment
) -> SweepRecord:
    """Add the runs in the sweep.json of `directory` to `record`, unless the experiment differs."""
    if not (directory / SWEEP_FILENAME).exists():
        return record
    saved_record = SweepRecord.read(directory)
    if changes := saved_record.find_changes(record, experiment.datamodule.matches_store_version):
        raise InputError(
            f"{directory} contains a sweep that differs in {', '.join(changes)}. Set another "
            "`output_directory`."
        )
    return replace(record, run_names=sorted({*record.run_names, *saved_record.run_names}))


def select_shard(runs: Sequence[RunSpec], shard_index: int, shard_count: int) -> list[RunSpec]:
    """Return the `runs` that round-robin assignment puts in shard `shard_index` of `shard_count`.

    A pre-training and the runs that fine-tune it are assigned to the same shard.
    """
    group_keys = [run.pretraining_directory or run.directory for run in runs]
    shard_keys = set(list(dict.fromkeys(group_keys))[shard_index::shard_count])
    return [run for run, key in zip(runs, group_keys, strict=True) if key in shard_keys]
