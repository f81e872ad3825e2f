"""Compute the identity of an experiment, and the metadata that its checkpoints store."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from motionfold.data.sources import Split
from motionfold.runs.checkpoints import CheckpointMetadata
from motionfold.runs.directory import read_metrics, read_store_version
from motionfold.runs.identity import RunIdentity
from motionfold.utils.source_hash import compute_source_hash, is_custom_class
from motionfold_experiments.experiment import Experiment
from motionfold_experiments.export import build_export_record


def compute_run_identity(experiment: Experiment) -> RunIdentity:
    """Return the hashes of the data and of the custom classes of `experiment`."""
    datamodule = experiment.datamodule
    return RunIdentity(
        dataset_hash=datamodule.compute_dataset_hash(),
        split_hashes={split: datamodule.compute_split_hash(split) for split in get_args(Split)},
        source_hashes={
            f"{cls.__module__}.{cls.__qualname__}": compute_source_hash(cls)
            for cls in _list_classes(experiment)
            if is_custom_class(cls)
        },
    )


def build_checkpoint_metadata(experiment: Experiment) -> CheckpointMetadata:
    """Return the checkpoint metadata of `experiment`, without its pre-training origin."""
    datamodule = experiment.datamodule
    videos = datamodule.get_video_keys("train")
    return CheckpointMetadata(
        config_yaml=experiment.config_yaml,
        training_video_names=[video.name for video in videos],
        joint_names=datamodule.store.joint_names,
        training_video_hashes=[video.origin_hash for video in videos],
        label_hash=datamodule.compute_label_hash("train"),
        training_content_hashes=[video.content_hash for video in videos],
        identity=compute_run_identity(experiment),
        export_record=build_export_record(experiment),
    )


def has_current_results(run_directory: Path, experiment: Experiment) -> bool:
    """Return whether the metrics in `run_directory` were computed on the data of `experiment`."""
    if saved_identity := RunIdentity.find_in(read_metrics(run_directory) or {}):
        return saved_identity.describe_change(compute_run_identity(experiment)) is None
    version = read_store_version(run_directory)
    return version is not None and experiment.datamodule.matches_store_version(version)


def _list_classes(experiment: Experiment) -> list[type]:
    """Return the classes of the model, the data and the callbacks of `experiment`."""
    config = experiment.resolved_config
    specs = [config["model"], config["data"], config["trainer"].get("callbacks")]
    classes = [type(module) for module in experiment.model.children()]
    for class_path in _list_class_paths(specs):
        module_name, _, class_name = class_path.rpartition(".")
        # Parsing the config has imported the module.
        if isinstance(cls := getattr(sys.modules.get(module_name), class_name, None), type):
            classes.append(cls)
    return list(dict.fromkeys(classes))


def _list_class_paths(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get("class_path"), str):
            yield value["class_path"]
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from _list_class_paths(child)
