"""Select the output directory and the initial state of a run, without writing anything."""

from dataclasses import replace
from pathlib import Path

from motionfold.errors import InputError
from motionfold.runs.checkpoints import (
    CheckpointMetadata,
    find_latest_valid_checkpoint,
    read_checkpoint,
)
from motionfold_experiments.distributed import is_launched_externally
from motionfold_experiments.experiment import Experiment
from motionfold_experiments.experiment_runner import ExperimentRunner
from motionfold_experiments.identity import build_checkpoint_metadata
from motionfold_experiments.pretrained import check_same_weights, load_pretrained_backbone
from motionfold_experiments.run_directory import (
    check_directory_unused,
    check_no_foreign_files,
    get_parent_run_directory,
    read_directory_state,
    select_evaluation_directory,
    select_training_directory,
)
from motionfold_experiments.validation import check_resume_config


def create_training_runner(experiment: Experiment) -> ExperimentRunner:
    """Select the run directory of `experiment`, and its checkpoint or pre-trained weights."""
    ckpt_path = experiment.options["ckpt_path"]
    checkpoint = experiment.checkpoint
    requested_directory = experiment.options["trainer.default_root_dir"]
    parent_run_directory = get_parent_run_directory(ckpt_path)
    _check_ranks_share_directory(requested_directory or parent_run_directory)
    directory = select_training_directory(
        requested_directory, ckpt_path, experiment.config.name, experiment.resolved_config
    )
    directory_state = read_directory_state(directory)
    if directory == parent_run_directory:
        # Another process can have replaced the checkpoint since `experiment` read it.
        checkpoint = read_checkpoint(Path(ckpt_path))
        check_no_foreign_files(directory, checkpoint)
    elif latest := find_latest_valid_checkpoint(directory):
        ckpt_path = str(latest[0])
        checkpoint = latest[1]
        check_no_foreign_files(directory, checkpoint)
    else:
        check_directory_unused(directory)

    metadata = build_checkpoint_metadata(experiment)
    pretrained_path = experiment.options["pretrained"]
    origin = None
    if checkpoint:
        check_resume_config(checkpoint, metadata, directory)
        origin = CheckpointMetadata.from_checkpoint(checkpoint).pretraining_origin
        if origin and Path(pretrained_path).exists():
            check_same_weights(Path(pretrained_path), origin, directory)
    elif pretrained_path:
        origin = load_pretrained_backbone(experiment)
    metadata = replace(metadata, pretraining_origin=origin)

    runner = ExperimentRunner(experiment, directory_state, ckpt_path, checkpoint, metadata)
    if origin:
        runner.results_writer.training_record["pretrained"] = origin.to_summary_dict()
    return runner


def create_evaluation_runner(experiment: Experiment, directory_prefix: str) -> ExperimentRunner:
    """Select the output directory of `experiment`, by default named with `directory_prefix`."""
    ckpt_path = experiment.options["ckpt_path"]
    requested_directory = experiment.options["trainer.default_root_dir"]
    _check_ranks_share_directory(requested_directory)
    directory = select_evaluation_directory(requested_directory, ckpt_path, directory_prefix)
    directory_state = read_directory_state(directory)
    check_directory_unused(directory)
    runner = ExperimentRunner(experiment, directory_state, ckpt_path, experiment.checkpoint)
    if experiment.export:  # The trainer restores checkpoints only.
        experiment.load_weights()
        runner.results_writer.training_record["partial"] = False
    return runner


def _check_ranks_share_directory(directory: str | Path | None) -> None:
    if not directory and is_launched_externally():
        raise InputError(
            "Externally launched processes must share an output directory. Set "
            "`trainer.default_root_dir`."
        )
