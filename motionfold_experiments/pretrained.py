"""Initialize a backbone with the weights of another run or of an export."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from motionfold.errors import InputError
from motionfold.inference.builder import ClassSpec
from motionfold.inference.export_format import is_export_directory, read_export
from motionfold.runs.checkpoints import (
    CheckpointMetadata,
    PretrainingOrigin,
    is_training_complete,
    read_checkpoint,
)
from motionfold.runs.configs import (
    find_differing_keys,
    flatten_config,
    get_experiment_hyperparameters,
)
from motionfold.utils import state_dict
from motionfold.utils.hashing import compute_digest
from motionfold_experiments.experiment import Experiment
from motionfold_experiments.parser import LINKED_BACKBONE_ARGUMENTS
from motionfold_experiments.validation import check_no_pretraining_overlap

logger = logging.getLogger("motionfold")

# Backbone arguments that change which points a weight is applied to, but not its shape.
_GEOMETRY_ARGUMENTS = (
    "radius",
    "neighbours",
    "strides",
    "spatial_stride",
    "temporal_kernel",
    "temporal_stride",
    "temporal_padding",
    "lstm_neighbours",
    "sampled_points",
    "centres",
    "squared_limits",
)
_UNCONSTRAINED_ARGUMENTS = ("dropout", *LINKED_BACKBONE_ARGUMENTS)


@dataclass(frozen=True)
class _PretrainedBackbone:
    spec: ClassSpec
    weights: dict[str, Tensor]
    video_hashes: list[str]
    experiment_hash: str  # Equal for runs that differ only in seed or fold.
    is_training_complete: bool
    input_hash: str | None = None


def load_pretrained_backbone(experiment: Experiment) -> PretrainingOrigin:
    """Load the weights that `pretrained` names into `experiment`, and return their origin."""
    path = Path(experiment.options["pretrained"])
    pretrained = _read_backbone(path)
    backbone = experiment.model.backbone
    spec = experiment.resolved_config["model"]["init_args"]["backbone"]
    _check_same_class(path, pretrained.spec, spec)
    saved_arguments = flatten_config(pretrained.spec.get("init_args", {}))
    arguments = flatten_config(spec.get("init_args", {}))
    _check_same_arguments(path, saved_arguments, arguments, experiment.options["new_geometry"])
    if mismatch := state_dict.find_state_dict_mismatch(pretrained.weights, backbone):
        raise InputError(
            f"The weights of {path} do not match the backbone at {mismatch}. Use data with the "
            "same shape as in pre-training."
        )
    for split in ("val", "test"):
        check_no_pretraining_overlap(pretrained.video_hashes, experiment.datamodule, split)

    backbone.load_state_dict(pretrained.weights)
    geometry = {name: arguments[name] for name in _GEOMETRY_ARGUMENTS if name in arguments}
    value_count = sum(tensor.numel() for tensor in pretrained.weights.values())
    logger.info(
        "Loaded the backbone, %d tensors of %s values, from %s. All other weights are new.",
        len(pretrained.weights),
        f"{value_count:,}",
        path,
    )
    logger.info("Geometry: %s.", _describe_geometry(geometry, saved_arguments))
    if not pretrained.is_training_complete:
        logger.warning("The training of %s is incomplete.", path)
    return PretrainingOrigin(
        path=str(path),
        experiment_hash=pretrained.experiment_hash,
        geometry=geometry,
        tensor_count=len(pretrained.weights),
        video_hashes=pretrained.video_hashes,
        weights_hash=state_dict.compute_weights_hash(pretrained.weights),
        input_hash=pretrained.input_hash,
    )


def compute_weights_hash(path: Path) -> str:
    """Return the hash of the backbone weights in the run, checkpoint or export at `path`."""
    return state_dict.compute_weights_hash(_read_backbone(path).weights)


def check_same_weights(path: Path, origin: PretrainingOrigin, run_directory: Path) -> None:
    """Raise `InputError` unless `path` has the weights of `origin`, which `run_directory` used."""
    if compute_weights_hash(path) != origin.weights_hash:
        raise InputError(
            f"The run in {run_directory} started from other weights than {path} now contains. To "
            "start from these weights, choose another `trainer.default_root_dir`."
        )


def _read_backbone(path: Path) -> _PretrainedBackbone:
    if is_export_directory(path):
        export = read_export(path)
        return _PretrainedBackbone(
            spec=export.description.backbone,
            weights=state_dict.extract_submodule_state(export.weights, "backbone"),
            video_hashes=export.description.training_video_hashes,
            experiment_hash=export.description_hash,
            is_training_complete=True,
        )
    checkpoint = read_checkpoint(path)
    metadata = CheckpointMetadata.from_checkpoint(checkpoint)
    config = metadata.parse_config()
    is_complete = is_training_complete(checkpoint)
    hyperparameters = sorted(map(str, get_experiment_hyperparameters(config).items()))
    identity = hyperparameters if is_complete else [hyperparameters, checkpoint["global_step"]]
    return _PretrainedBackbone(
        spec=config["model"]["init_args"]["backbone"],
        weights=state_dict.extract_submodule_state(checkpoint["state_dict"], "backbone"),
        video_hashes=metadata.get_seen_video_hashes(),
        experiment_hash=compute_digest(identity),
        is_training_complete=is_complete,
        input_hash=metadata.identity.compute_input_hash() if metadata.identity else None,
    )


def _check_same_class(path: Path, saved_spec: ClassSpec, spec: ClassSpec) -> None:
    saved_name = saved_spec["class_path"].rpartition(".")[2]
    name = spec["class_path"].rpartition(".")[2]
    if saved_name != name:
        raise InputError(
            f"{path} contains a {saved_name}, not a {name}. Use a recipe with a {saved_name}."
        )


def _check_same_arguments(
    path: Path, saved_arguments: dict[str, Any], arguments: dict[str, Any], new_geometry: bool
) -> None:
    ignored_names = set(_UNCONSTRAINED_ARGUMENTS)
    if new_geometry:
        ignored_names.update(_GEOMETRY_ARGUMENTS)
    changed_keys = [
        key
        for key in find_differing_keys(saved_arguments, arguments)
        if key.rpartition(".")[2] not in ignored_names
    ]
    if not changed_keys:
        return
    # A list has no spaces, so that it can be pasted into a shell.
    hint = " ".join(
        f"`model.backbone.{key}` {saved_arguments.get(key)}".replace(", ", ",")
        for key in changed_keys
    )
    if set(changed_keys) <= set(_GEOMETRY_ARGUMENTS):
        hint += ", or `new_geometry` true to keep the recipe's values"
    raise InputError(f"The backbone arguments of {path} differ from the recipe's. Pass {hint}.")


def _describe_geometry(geometry: dict[str, Any], saved_arguments: dict[str, Any]) -> str:
    descriptions = []
    for name, value in geometry.items():
        saved_value = saved_arguments[name]
        suffix = "" if saved_value == value else f" (pre-trained at {saved_value})"
        descriptions.append(f"{name} {value}{suffix}")
    return ", ".join(descriptions) or "none"
