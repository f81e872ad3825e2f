"""The export format: a trained model as a directory of two files, neither of which contains code.

Format 1:
    model.safetensors  the weights of the backbone and the head
    model.json         the architecture, the preprocessing and the class names
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from motionfold import __version__
from motionfold.data.clips import PointClipFormat, SkeletonClipFormat
from motionfold.datasets.reader import ReaderConfig
from motionfold.errors import InputError
from motionfold.inference.builder import ClassSpec
from motionfold.inference.voting import Vote
from motionfold.utils.hashing import compute_digest
from motionfold.utils.outputs import fill_empty_directory
from motionfold.utils.versioning import check_format_version

EXPORT_FORMAT_VERSION = 1
DESCRIPTION_FILENAME = "model.json"
WEIGHTS_FILENAME = "model.safetensors"

ExportTask = Literal["classification", "segmentation", "backbone"]


@dataclass(frozen=True)
class ExportDescription:
    """The content of model.json.

    Attributes:
        task: what the model outputs. A pre-trained model has the task "backbone".
        backbone: class and arguments of the backbone.
        head: class and arguments of the head, or None if the task is "backbone".
        class_names: name of each class, in the order of the logits.
        vote: how clip logits are aggregated for a video.
        typical_frame_count: median length of the training videos.
        datamodule: class and arguments of the DataModule to evaluate with, if known.
        training_video_hashes: hashes of all videos used in training, including pre-training.
        clip_format: how clips are sampled from a video and normalized.
        reader_config: how files are decoded into frames.
        library_version: version of motionfold that wrote the export.
    """

    task: ExportTask
    backbone: ClassSpec
    head: ClassSpec | None
    class_names: list[str]
    vote: Vote
    typical_frame_count: int
    datamodule: ClassSpec | None
    training_video_hashes: list[str]
    clip_format: PointClipFormat | SkeletonClipFormat
    reader_config: ReaderConfig
    library_version: str = __version__

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create an instance from the stored `record`."""
        reader_config = ReaderConfig.from_dict(record["reading"])
        clip_format_class = SkeletonClipFormat if reader_config.joint_count else PointClipFormat
        return cls(
            task=record["task"],
            backbone=record["backbone"],
            head=record["head"],
            class_names=record["class_names"],
            vote=record["vote"],
            typical_frame_count=record["typical_frames"],
            datamodule=record["data"],
            training_video_hashes=record["fingerprints"],
            clip_format=clip_format_class.from_dict(record["clips"]),
            reader_config=reader_config,
            library_version=record["motionfold"],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the record that model.json stores, including the format version."""
        return {
            "format": EXPORT_FORMAT_VERSION,
            "motionfold": self.library_version,
            "task": self.task,
            "backbone": self.backbone,
            "head": self.head,
            "class_names": self.class_names,
            "vote": self.vote,
            "typical_frames": self.typical_frame_count,
            "data": self.datamodule,
            "fingerprints": self.training_video_hashes,
            "clips": self.clip_format.to_dict(),
            "reading": self.reader_config.to_dict(),
        }


@dataclass(frozen=True)
class Export:
    """The content of an export directory.

    Attributes:
        description: content of model.json.
        weights: state dict of the backbone and the head.
        description_hash: digest of model.json as stored, so it is the same in every release.
    """

    description: ExportDescription
    weights: dict[str, Tensor]
    description_hash: str


def is_export_directory(path: Path) -> bool:
    """Return whether `path` is a directory that contains model.json."""
    return (path / DESCRIPTION_FILENAME).is_file()


def make_corrupt_export_error(directory: Path, cause: Exception) -> InputError:
    """Return the error for the export in `directory`, which failed to load with `cause`."""
    return InputError(
        f"The export {directory} is corrupt ({type(cause).__name__}: {cause}). "
        "Export the run again."
    )


def read_export(directory: Path) -> Export:
    """Read the description and the weights of the export in `directory`.

    Raises:
        InputError: if the export is missing or corrupt, or has a newer format version.
    """
    if not is_export_directory(directory):
        raise InputError(
            f"{directory} has no {DESCRIPTION_FILENAME}. Create an export with "
            "`motionfold export RUN DIRECTORY`."
        )
    try:
        record = json.loads((directory / DESCRIPTION_FILENAME).read_bytes())
        check_format_version(directory, record["format"], EXPORT_FORMAT_VERSION)
        description = ExportDescription.from_dict(record)
        weights = load_file(directory / WEIGHTS_FILENAME)
    except InputError:  # A subclass of ValueError that already has a specific message.
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError) as error:
        raise make_corrupt_export_error(directory, error) from error
    return Export(description, weights, compute_digest(record))


def write_export(
    directory: Path, description: ExportDescription, state_dict: Mapping[str, Tensor]
) -> None:
    """Write an export.

    Args:
        directory: output directory, which must be new or empty.
        description: content of model.json.
        state_dict: weights of the model. Only those of the backbone and the head are written.
    """
    weights = {
        key: tensor.contiguous().clone()
        for key, tensor in state_dict.items()
        if key.startswith(("backbone.", "head."))
    }
    description_json = json.dumps(description.to_dict(), indent=1)
    with fill_empty_directory(directory) as staging_directory:
        (staging_directory / WEIGHTS_FILENAME).write_bytes(save(weights))
        (staging_directory / DESCRIPTION_FILENAME).write_text(description_json, encoding="utf-8")
