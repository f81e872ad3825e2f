"""Convert a checkpoint of the original MotionPDE implementation to an export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from motionfold.data.clips import PointClipFormat
from motionfold.datasets import msr
from motionfold.datasets.kinect import KINECT_320_240
from motionfold.datasets.reader import ReaderConfig
from motionfold.errors import InputError
from motionfold.inference.export_format import ExportDescription, ExportTask, write_export
from motionfold.inference.upstream import read_upstream_checkpoint
from motionfold.utils.os_errors import convert_os_errors


@dataclass(frozen=True)
class ImportResult:
    """The outcome of `import_upstream_checkpoint`.

    Attributes:
        output_directory: directory of the export.
        model_name: name of the model in the original implementation.
        class_count: number of classes; 0 for a backbone without a head.
        radius: the backbone's ball query radius, if it has one.
        clip_format: format of the clips that the model takes.
    """

    output_directory: Path
    model_name: str
    class_count: int
    radius: float | None
    clip_format: PointClipFormat


@convert_os_errors()
def import_upstream_checkpoint(
    checkpoint_directory: str | Path,
    output_directory: str | Path,
    *,
    radius: float | None = None,
    class_names: Sequence[str] | None = None,
    segmentation: bool = False,
) -> ImportResult:
    """Convert a checkpoint directory of the original MotionPDE implementation to an export.

    Args:
        checkpoint_directory: directory that contains config.json and pytorch_model.bin.
        output_directory: a new or empty directory.
        radius: ball query radius, which overrides the one in config.json.
        class_names: name of each class. By default those of MSR-Action3D, or the class indices.
        segmentation: treat the model as one that labels each frame.
    """
    checkpoint = read_upstream_checkpoint(Path(checkpoint_directory), radius)
    class_count = checkpoint.class_count
    is_msr = checkpoint.dataset_name == "MSRACTION3D" and class_count in (0, len(msr.CLASS_NAMES))
    if not class_names:
        if is_msr and class_count:
            class_names = msr.CLASS_NAMES
        else:
            class_names = [f"class {index}" for index in range(class_count)]
    if not len(class_names) == len(set(class_names)) == class_count:
        raise InputError(
            f"{checkpoint_directory} has {class_count} classes, so `class_names` must have "
            f"{class_count} distinct names, got {list(class_names)}."
        )

    task: ExportTask
    if not class_count:
        task = "backbone"
        head = None
    elif segmentation or checkpoint.is_segmentation:
        task = "segmentation"
        head = {"class_path": "motionfold.heads.FrameHead"}
    else:
        task = "classification"
        head = {"class_path": "motionfold.heads.ClipHead"}
    if is_msr:
        reader_config = ReaderConfig("msr", camera=KINECT_320_240)
        datamodule = {
            "class_path": "datamodules.MSRAction3D",
            "init_args": checkpoint.clip_arguments,
        }
    else:
        reader_config = ReaderConfig("unknown")
        datamodule = None
    clip_format = PointClipFormat(**checkpoint.clip_arguments)
    description = ExportDescription(
        task=task,
        backbone=checkpoint.backbone,
        head=head,
        class_names=list(class_names),
        vote="logits",  # As in the evaluator of the original implementation.
        typical_frame_count=clip_format.span,
        datamodule=datamodule,
        training_video_hashes=[],
        clip_format=clip_format,
        reader_config=reader_config,
    )
    write_export(Path(output_directory), description, checkpoint.weights)
    return ImportResult(
        output_directory=Path(output_directory),
        model_name=checkpoint.model_name,
        class_count=class_count,
        radius=checkpoint.backbone["init_args"].get("radius"),
        clip_format=clip_format,
    )
