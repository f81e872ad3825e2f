"""Reading of a run's checkpoints and their metadata, without Lightning."""

import logging
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import torch

from motionfold.errors import InputError
from motionfold.runs.directory import get_backup_checkpoint_path, get_last_checkpoint_path
from motionfold.runs.identity import IDENTITY_KEY, RunIdentity
from motionfold.utils.hashing import compute_digest
from motionfold.utils.versioning import check_format_version
from motionfold.utils.yaml_format import parse_stored_yaml

logger = logging.getLogger("motionfold")

CHECKPOINT_FORMAT_VERSION = 1
METADATA_KEY = "motionfold"
RESULTS_STATE_KEY = "Scores"  # Lightning state key of the callback that writes metrics.json.


class CorruptCheckpointError(InputError):
    """A file cannot be loaded as a motionfold checkpoint."""


@dataclass(frozen=True)
class PretrainingOrigin:
    """The source of the backbone weights that a fine-tuning run started from.

    Attributes:
        path: the run directory, checkpoint or export that was loaded.
        experiment_hash: equal for sources that differ only in seed or fold.
        geometry: the fine-tuned backbone's arguments that define point neighborhoods.
        tensor_count: number of tensors loaded.
        video_hashes: hashes of all videos that the source was trained on.
        weights_hash: hash of the loaded tensors.
        input_hash: hash of the source's dataset and custom classes, if the source records them.
    """

    path: str
    experiment_hash: str
    geometry: dict[str, Any]
    tensor_count: int
    video_hashes: list[str]
    weights_hash: str
    input_hash: str | None = None

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create an instance from the stored `record`."""
        summary = record["summary"]
        return cls(
            path=summary["path"],
            experiment_hash=summary["experiment"],
            geometry=summary["geometry"],
            tensor_count=summary["tensors"],
            video_hashes=record["fingerprints"],
            weights_hash=record["mark"],
            input_hash=summary.get("inputs"),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the record that a checkpoint stores."""
        return {
            "summary": self.to_summary_dict(),
            "fingerprints": self.video_hashes,
            "mark": self.weights_hash,
        }

    def to_summary_dict(self) -> dict[str, Any]:
        """Return the record that metrics.json stores under "pretrained"."""
        summary = {
            "path": self.path,
            "experiment": self.experiment_hash,
            "geometry": self.geometry,
            "tensors": self.tensor_count,
        }
        if self.input_hash:
            summary["inputs"] = self.input_hash
        return summary


@dataclass(frozen=True)
class CheckpointMetadata:
    """The description of a run that each of its checkpoints stores under `METADATA_KEY`.

    Attributes:
        config_yaml: the resolved config, as YAML text.
        training_video_names: names of the videos in the training split.
        joint_names: names of the skeleton joints, if the dataset has them.
        training_video_hashes: hash of the name or files of each training video. None in early
            checkpoints, as are the next value and the last three.
        label_hash: hash of the training labels.
        pretraining_origin: source of the initial backbone weights, if they were pre-trained.
        training_content_hashes: hash of the decoded frames of each training video.
        identity: hashes of the run's data and custom classes.
        export_record: the model.json of the run's export, without the video hashes.
    """

    config_yaml: str
    training_video_names: list[str]
    joint_names: tuple[str, ...] | None = None
    training_video_hashes: list[str] | None = None
    label_hash: str | None = None
    pretraining_origin: PretrainingOrigin | None = None
    training_content_hashes: list[str] | None = None
    identity: RunIdentity | None = None
    export_record: dict[str, Any] | None = None

    @classmethod
    def from_checkpoint(cls, checkpoint: Mapping[str, Any]) -> Self:
        """Return the metadata of the loaded `checkpoint`."""
        return cls.from_dict(checkpoint[METADATA_KEY])

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create an instance from the stored `record`."""
        origin = record.get("pretrained")
        return cls(
            config_yaml=record["config"],
            training_video_names=record["training_videos"],
            joint_names=record.get("joint_names"),
            training_video_hashes=record.get("fingerprints"),
            label_hash=record.get("labels"),
            pretraining_origin=PretrainingOrigin.from_dict(origin) if origin else None,
            training_content_hashes=record.get("video_hashes"),
            identity=RunIdentity.find_in(record),
            export_record=record.get("export"),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the record that a checkpoint stores, including the format version."""
        record: dict[str, Any] = {
            "format": CHECKPOINT_FORMAT_VERSION,
            "config": self.config_yaml,
            "training_videos": self.training_video_names,
            "joint_names": self.joint_names,
        }
        optional_fields = {
            "fingerprints": self.training_video_hashes,
            "labels": self.label_hash,
            "video_hashes": self.training_content_hashes,
            IDENTITY_KEY: self.identity.to_dict() if self.identity else None,
            "export": self.export_record,
        }
        # The format represents an unknown value by a missing key.
        record |= {key: value for key, value in optional_fields.items() if value is not None}
        origin = self.pretraining_origin
        record["pretrained"] = origin.to_dict() if origin else None
        return record

    def parse_config(self) -> dict[str, Any]:
        """Parse `config_yaml` into a new dictionary."""
        return parse_stored_yaml(self.config_yaml, "The checkpoint's config")

    def get_seen_video_hashes(self) -> list[str]:
        """Return the sorted hashes of all videos used in training, including pre-training.

        For a checkpoint without `training_video_hashes`, the video names are hashed instead.
        """
        if self.training_video_hashes is None:
            video_hashes = {compute_digest(name) for name in self.training_video_names}
        else:
            video_hashes = set(self.training_video_hashes)
        video_hashes.update(self.training_content_hashes or ())
        if self.pretraining_origin:
            video_hashes.update(self.pretraining_origin.video_hashes)
        return sorted(video_hashes)


def read_checkpoint(path: Path, *, require_metadata: bool = True) -> dict[str, Any]:
    """Verify the checksums of a checkpoint, and load it with `weights_only`, which runs no code.

    Args:
        path: a checkpoint file, or a run directory to load the last checkpoint of.
        require_metadata: if False, also accept a Lightning checkpoint without `METADATA_KEY`,
            such as one saved by a plain Trainer.

    Raises:
        CorruptCheckpointError: if the file is not a valid motionfold checkpoint.
        InputError: if the file is missing or has a newer format version.
    """
    if path.is_dir():
        path = get_last_checkpoint_path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Pass the checkpoints/last.ckpt of a run.")
    try:
        with path.open("rb") as file:  # One handle, because a running job may replace the path.
            _verify_checksums(file)
            file.seek(0)
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        is_lightning_only = METADATA_KEY not in checkpoint and "state_dict" in checkpoint
        if is_lightning_only and not require_metadata:
            return checkpoint
        version = checkpoint[METADATA_KEY]["format"]
    except Exception as error:
        raise CorruptCheckpointError(
            f"{path} is corrupt or is not a motionfold checkpoint ({type(error).__name__}). "
            "Pass the checkpoints/last.ckpt of a run, or copy the file again."
        ) from error
    check_format_version(path, version, CHECKPOINT_FORMAT_VERSION)
    return checkpoint


def _verify_checksums(file: BinaryIO) -> None:
    """Raise `BadZipFile` if a CRC in the zip archive `file` is wrong. torch.load ignores them."""
    with zipfile.ZipFile(file) as archive:
        if member_name := archive.testzip():
            raise zipfile.BadZipFile(f"wrong checksum of {member_name}")


def find_latest_valid_checkpoint(run_directory: Path) -> tuple[Path, dict[str, Any]] | None:
    """Return the path and content of the checkpoint that the run in `run_directory` resumes from.

    Return None if the run has no checkpoint.

    Raises:
        InputError: if all of its checkpoints are corrupt.
    """
    paths = [get_last_checkpoint_path(run_directory), get_backup_checkpoint_path(run_directory)]
    existing_paths = [path for path in paths if path.exists()]
    for path in existing_paths:
        try:
            return path, read_checkpoint(path)
        except CorruptCheckpointError:
            logger.warning("%s is corrupt.", path)
    if existing_paths:
        raise InputError(
            f"{run_directory} has no valid checkpoint. Restore one, or set "
            "`trainer.default_root_dir` to another directory."
        )
    return None


def is_training_complete(checkpoint: Mapping[str, Any]) -> bool:
    """Return whether `checkpoint` was saved at the end of a training without batch limits."""
    return not checkpoint["callbacks"][RESULTS_STATE_KEY].get("partial", True)
