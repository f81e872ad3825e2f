"""Checks that run before training or evaluation starts, and before any output is written."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from datamodules.base import VideoDataModule
from motionfold.backbones import Backbone
from motionfold.data.sources import Split
from motionfold.datasets.identity import find_leaked_videos
from motionfold.errors import InputError
from motionfold.runs.checkpoints import CheckpointMetadata
from motionfold.runs.configs import find_changed_keys, get_run_hyperparameters
from motionfold.utils.hashing import compute_digest
from motionfold_experiments.experiment import Experiment
from motionfold_experiments.lightning_compat import suppress_lightning_noise
from motionfold_experiments.parser import convert_constructor_errors
from motionfold_experiments.trainer import compute_world_size

_KEYS_MUTABLE_ON_RESUME = {
    "trainer.max_epochs",
    "trainer.max_steps",
    "trainer.max_time",
    "trainer.check_val_every_n_epoch",
    "test_after_fit",
}


def check_training(experiment: Experiment) -> None:
    """Prepare the data, and raise `InputError` if `experiment` would fail during training."""
    datamodule = experiment.datamodule
    world_size = _check_devices(experiment)
    experiment.model.check_training_config(datamodule.batch_size)
    if datamodule.batch_size % world_size:
        raise InputError(
            f"`data.batch_size` is the total over {world_size} devices, so it must be a multiple "
            f"of {world_size}, got {datamodule.batch_size}."
        )
    _check_data(experiment)
    datamodule.require_split("train")
    if experiment.tests_after_fit:
        check_no_leakage(experiment, "test")


def check_evaluation(experiment: Experiment, split: Split) -> None:
    """Prepare the data, and raise `InputError` unless `experiment` can be evaluated on `split`."""
    datamodule = experiment.datamodule
    _check_inference(experiment)
    if split == "test" and not datamodule.has_test_labels:
        raise InputError(
            f"The test videos of {datamodule.title} have no labels. Use validate or predict."
        )
    if split == "val" and not datamodule.splits["val"]:
        raise InputError(
            "The run has no validation split, because it held out no training videos. Evaluate "
            "the test split instead."
        )
    check_no_leakage(experiment, split)


def check_prediction(experiment: Experiment) -> None:
    """Prepare the data, and raise `InputError` unless `experiment` can predict the test split."""
    for key in ("trainer.limit_predict_batches", "trainer.fast_dev_run"):
        if value := experiment.options[key]:
            raise InputError(
                f"Prediction covers every video, so `{key}` must be unset, got {value}."
            )
    _check_inference(experiment)
    check_no_leakage(experiment, "test")


def check_no_leakage(experiment: Experiment, split: Split) -> None:
    """Raise `InputError` if the checkpoint or export of `experiment` was trained on `split`.

    Also raise it if the split is empty, or if its joints differ from those of the training data.
    """
    datamodule = experiment.datamodule
    datamodule.require_split(split)
    if experiment.checkpoint:
        metadata = CheckpointMetadata.from_checkpoint(experiment.checkpoint)
        _check_no_training_overlap(metadata, datamodule, split)
        if origin := metadata.pretraining_origin:
            check_no_pretraining_overlap(origin.video_hashes, datamodule, split)
        _check_joint_names(metadata.joint_names, datamodule)
    elif experiment.export:
        description = experiment.export.description
        check_no_pretraining_overlap(description.training_video_hashes, datamodule, split)
        _check_joint_names(description.reader_config.joint_names, datamodule)


def check_no_pretraining_overlap(
    video_hashes: Collection[str], datamodule: VideoDataModule, split: Split
) -> None:
    """Raise `InputError` if a video in `split` of `datamodule` is among `video_hashes`."""
    if leaked_names := find_leaked_videos(datamodule.get_video_keys(split), video_hashes):
        raise InputError(
            f"The model's earlier training has seen {len(leaked_names)} of these {split} videos, "
            f"such as {leaked_names[0]}. Use the same split for both runs."
        )


def check_resume_config(
    checkpoint: dict[str, Any], metadata: CheckpointMetadata, run_directory: Path
) -> None:
    """Raise `InputError` unless a checkpoint comes from the experiment that resumes it.

    Args:
        checkpoint: content of the checkpoint to resume.
        metadata: config, data hashes and source hashes of the current experiment.
        run_directory: directory of the run, for the error message.
    """
    saved_metadata = CheckpointMetadata.from_checkpoint(checkpoint)
    saved = get_run_hyperparameters(saved_metadata.parse_config())
    current = get_run_hyperparameters(metadata.parse_config())
    changes = [
        f"{key} ({saved.get(key)} to {current.get(key)})"
        for key in find_changed_keys(saved, current)
        if key not in _KEYS_MUTABLE_ON_RESUME
    ]
    if changes:
        raise InputError(
            f"Resuming the run in {run_directory} cannot change {', '.join(changes)}. To extend "
            "the run, increase only `trainer.max_epochs`. To start a new run from its backbone, "
            "pass a recipe, another `trainer.default_root_dir` and `pretrained`."
        )
    if change := _describe_input_change(saved_metadata, metadata):
        raise InputError(
            f"Resuming the run in {run_directory} cannot change {change}. Undo the change, or set "
            "another `trainer.default_root_dir` to start a new run. To score the run on new test "
            "videos, use `motionfold test`."
        )
    max_epochs = current["trainer.max_epochs"] or -1
    if 0 <= max_epochs <= checkpoint["epoch"]:
        raise InputError(
            f"`trainer.max_epochs` must be at least {checkpoint['epoch'] + 1}, the number of "
            f"epochs that the run has started, got {max_epochs}."
        )


@suppress_lightning_noise()
def _check_devices(experiment: Experiment) -> int:
    """Validate the device options of `experiment`, and return the world size."""
    trainer_kwargs = experiment.trainer_kwargs
    if experiment.options["ops_backend"] == "triton" and trainer_kwargs["accelerator"] == "cpu":
        raise InputError(
            "`ops_backend` triton needs a CUDA GPU, but the run is on a CPU. Use auto."
        )
    with convert_constructor_errors():
        return compute_world_size(trainer_kwargs)


def _check_data(experiment: Experiment) -> None:
    model = experiment.model
    datamodule = experiment.datamodule
    if isinstance(model.backbone, Backbone):
        model.backbone.check_clip(*datamodule.clip_format.shape)
    datamodule.prepare_data()
    if model.needs_labels:
        datamodule.require_labels()


def _check_inference(experiment: Experiment) -> None:
    _check_devices(experiment)
    _check_data(experiment)
    if not experiment.model.needs_labels:
        raise InputError(
            "A pre-training run has no head, so it cannot be evaluated. Fine-tune it with "
            "`pretrained`."
        )


def _check_no_training_overlap(
    metadata: CheckpointMetadata, datamodule: VideoDataModule, split: Split
) -> None:
    training_hashes = {
        *(metadata.training_video_hashes or ()),
        *(metadata.training_content_hashes or ()),
    }
    if not datamodule.store.file_hashes:  # Custom datasets reuse names.
        training_hashes.update(map(compute_digest, metadata.training_video_names))
    if leaked_names := find_leaked_videos(datamodule.get_video_keys(split), training_hashes):
        raise InputError(
            f"The checkpoint was trained on {len(leaked_names)} of these {split} videos, such as "
            f"{leaked_names[0]}. Remove the overrides that change the split."
        )


def _check_joint_names(expected_names: Sequence[str] | None, datamodule: VideoDataModule) -> None:
    actual_names = datamodule.store.joint_names
    if expected_names and actual_names and tuple(expected_names) != actual_names:
        raise InputError(
            f"The model expects the joints {', '.join(expected_names)}, but {datamodule.root} has "
            f"{', '.join(actual_names)}. Give its first video those columns, in that order."
        )


def _describe_input_change(saved: CheckpointMetadata, current: CheckpointMetadata) -> str | None:
    """Return how the data or the custom classes of `current` differ from `saved`, or None."""
    assert current.identity is not None
    saved_count = len(saved.training_video_names)
    current_count = len(current.training_video_names)
    has_other_names = saved.training_video_names != current.training_video_names
    if saved_count != current_count or (has_other_names and not saved.identity):
        return f"the training videos ({saved_count} in the checkpoint, {current_count} now)"
    # The hashes are None in checkpoints of earlier releases.
    if saved.label_hash not in (None, current.label_hash):
        return "the labels"
    if saved.identity:
        return saved.identity.describe_change(current.identity)
    if saved.training_video_hashes not in (None, current.training_video_hashes):
        return "the videos' contents"
    return None
