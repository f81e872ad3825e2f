"""Export the model of a run for inference."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.base import VideoDataModule
from lightning_modules.task import Task
from motionfold import __version__
from motionfold.backbones.skeleton import SkeletonBackbone
from motionfold.data.clips import PointClipFormat, SkeletonClipFormat
from motionfold.datasets.hoi4d import WholeVideoFormat
from motionfold.errors import InputError
from motionfold.inference.builder import ClassSpec
from motionfold.inference.export_format import ExportDescription, write_export
from motionfold.runs.checkpoints import CheckpointMetadata, read_checkpoint
from motionfold.runs.configs import is_execution_key
from motionfold.runs.directory import get_run_status
from motionfold.utils.os_errors import convert_os_errors
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.experiment import Experiment, check_not_export, load_trained_experiment
from motionfold_experiments.parser import LINKED_BACKBONE_ARGUMENTS

# An export is shared, so it omits the options that name local paths or people.
_PRIVATE_DATA_ARGUMENTS = (
    "root",
    "cache_dir",
    "stage_dir",
    "workers",
    "test_subjects",
    "validation_subjects",
    "subject_pattern",
)


@dataclass(frozen=True)
class ExportResult:
    """The result of `export_run`.

    Attributes:
        output_directory: the export, which `motionfold.load` reads.
        is_run_unfinished: whether the source is a run directory without complete results.
    """

    output_directory: Path
    is_run_unfinished: bool


@convert_os_errors()
def export_run(
    run: str | Path, output_directory: str | Path, config: ExperimentConfig | None = None
) -> ExportResult:
    """Write the model of a run as safetensors and JSON, without its regularizer and optimizer.

    The data is not read, unless `config` changes the experiment or an earlier release wrote the
    checkpoint.

    Args:
        run: a run directory or a checkpoint.
        output_directory: a new or empty directory.
        config: recipes and overrides that take precedence over the saved config.
    """
    run_path = Path(run).expanduser()
    check_not_export(run_path)
    checkpoint = read_checkpoint(run_path)
    metadata = CheckpointMetadata.from_checkpoint(checkpoint)
    config = config or ExperimentConfig()
    changes_experiment = config.sources or not all(map(is_execution_key, config.override_keys))
    if metadata.export_record and not changes_experiment:
        description = ExportDescription.from_dict(metadata.export_record)
    else:
        experiment = load_trained_experiment(run_path, config)
        experiment.model.on_load_checkpoint(checkpoint)
        description = _restore_training_values(_describe_experiment(experiment), metadata)
    description = replace(
        description,
        training_video_hashes=metadata.get_seen_video_hashes(),
        library_version=__version__,
    )
    write_export(Path(output_directory), description, checkpoint["state_dict"])
    is_run_unfinished = run_path.is_dir() and get_run_status(run_path) != "finished"
    return ExportResult(Path(output_directory), is_run_unfinished)


def build_export_record(experiment: Experiment) -> dict[str, Any] | None:
    """Return the model.json of `experiment` without video hashes, for its checkpoints to store.

    Return None if it has a custom clip format, which an export cannot describe.
    """
    if _get_inference_clip_format(experiment.datamodule.primary_datamodule) is None:
        return None
    # The round trip leaves only the primitive types that a checkpoint may contain.
    return json.loads(json.dumps(_describe_experiment(experiment).to_dict()))


def _describe_experiment(experiment: Experiment) -> ExportDescription:
    model = experiment.model
    resolved_config = experiment.resolved_config
    model_arguments = resolved_config["model"]["init_args"]
    datamodule = experiment.datamodule.primary_datamodule
    training_lengths = datamodule.store.lengths[list(datamodule.splits["train"])]
    has_head = model.needs_labels
    clip_format = _get_inference_clip_format(datamodule)
    if clip_format is None:
        raise InputError(
            f"An export cannot describe the clip format {type(datamodule.clip_format).__name__}. "
            "Use the run's checkpoint instead."
        )
    return ExportDescription(
        task=model.export_task,
        backbone=_build_backbone_spec(model, model_arguments["backbone"]),
        head=_build_head_spec(model, model_arguments["head"]) if has_head else None,
        class_names=model.class_names if has_head else [],
        vote=model_arguments.get("vote", "probabilities"),
        typical_frame_count=int(np.median(training_lengths)),
        datamodule=_remove_private_arguments(resolved_config["data"]) if has_head else None,
        training_video_hashes=[],
        clip_format=clip_format,
        reader_config=datamodule.reader_config,
    )


def _restore_training_values(
    description: ExportDescription, metadata: CheckpointMetadata
) -> ExportDescription:
    """Replace what `description` inferred from the current files with the values in `metadata`."""
    if metadata.export_record:
        saved_description = ExportDescription.from_dict(metadata.export_record)
        description = replace(
            description, typical_frame_count=saved_description.typical_frame_count
        )
    if description.reader_config.joint_count is None:
        return description
    reader_config = replace(description.reader_config, joint_names=metadata.joint_names)
    return replace(description, reader_config=reader_config)


def _build_backbone_spec(model: Task, configured_spec: str | ClassSpec) -> ClassSpec:
    spec = _normalize_spec(configured_spec)
    if isinstance(model.backbone, SkeletonBackbone):  # A config omits the linked arguments.
        sizes = {name: getattr(model.backbone, name) for name in LINKED_BACKBONE_ARGUMENTS}
        spec["init_args"] = spec.get("init_args", {}) | sizes
    return spec


def _build_head_spec(model: Task, configured_spec: str | ClassSpec | None) -> ClassSpec:
    head_class = type(model.head)
    return _normalize_spec(configured_spec or f"{head_class.__module__}.{head_class.__name__}")


def _normalize_spec(spec: str | ClassSpec) -> ClassSpec:
    return {"class_path": spec} if isinstance(spec, str) else dict(spec)


def _remove_private_arguments(spec: ClassSpec) -> ClassSpec:
    init_args = {
        name: value
        for name, value in spec.get("init_args", {}).items()
        if name not in _PRIVATE_DATA_ARGUMENTS
    }
    return {**spec, "init_args": init_args}


def _get_inference_clip_format(
    datamodule: VideoDataModule,
) -> PointClipFormat | SkeletonClipFormat | None:
    clip_format = datamodule.clip_format
    if isinstance(clip_format, PointClipFormat | SkeletonClipFormat):
        return clip_format
    if not isinstance(clip_format, WholeVideoFormat):
        return None
    return PointClipFormat(
        frames=clip_format.frames,
        frame_stride=1,
        points=clip_format.points,
        clip_step=clip_format.frames,
        normalization="fixed",
    )
