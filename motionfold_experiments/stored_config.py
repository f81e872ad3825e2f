"""Combine the config in a checkpoint or an export with the user's recipes and flags.

A stored config may come from anyone. It selects neither the code that runs, nor where a command
writes or logs.
"""

from copy import deepcopy
from pathlib import Path
from typing import Any

from motionfold.errors import InputError
from motionfold.inference.export_format import ExportDescription
from motionfold_experiments.assignments import list_assignments
from motionfold_experiments.class_allowlist import is_same_class
from motionfold_experiments.class_gate import TRUST_OPTION, check_stored_classes
from motionfold_experiments.config import ConfigSource, ExperimentConfig
from motionfold_experiments.parser import LINKED_BACKBONE_ARGUMENTS

_OUTPUT_TRAINER_KEYS = ("logger", "profiler", "default_root_dir", "model_registry")
_HARDWARE_TRAINER_KEYS = ("accelerator", "devices", "num_nodes", "strategy")
_MODEL_CHECKPOINT_PATH = "lightning.pytorch.callbacks.ModelCheckpoint"


def prepend_stored_config(
    config: ExperimentConfig, path: Path, values: dict[str, Any], *, is_training: bool
) -> ExperimentConfig:
    """Return `config`, with what it may inherit from a stored config as its first source.

    Args:
        config: the user's recipes and flags.
        path: the checkpoint or export.
        values: its config.
        is_training: whether the training is resumed, rather than the model evaluated.

    Raises:
        InputError: if `values` names a class that is neither allowlisted nor named by `config`.
    """
    values = {
        key: deepcopy(value)
        for key, value in values.items()
        if key not in ("ckpt_path", TRUST_OPTION) and not key.startswith("wandb")
    }
    if isinstance(trainer_values := values.get("trainer"), dict):
        for key in _OUTPUT_TRAINER_KEYS:
            trainer_values.pop(key, None)
        if not is_training:
            _remove_training_options(trainer_values)
    if not is_training:
        values.pop("ops_backend", None)
    _remove_store_directories(values.get("data"))
    values = check_stored_classes(values, path, list_assignments(config))
    return ExperimentConfig((ConfigSource.from_values(path, values),)).merge(config)


def convert_export_to_recipe(description: ExportDescription) -> dict[str, Any]:
    """Return the config of the export that has this `description`."""
    if not description.head:
        raise InputError(
            "The export is a backbone with no head, so it cannot be evaluated. Fine-tune it with "
            "`pretrained`."
        )
    backbone = deepcopy(description.backbone)
    if isinstance(backbone, dict) and isinstance(backbone.get("init_args"), dict):
        for name in LINKED_BACKBONE_ARGUMENTS:  # The DataModule supplies them.
            backbone["init_args"].pop(name, None)
    init_args: dict[str, Any] = {"backbone": backbone, "head": description.head}
    if description.task == "segmentation":
        class_path = "lightning_modules.Segmentation"
    else:
        class_path = "lightning_modules.Classification"
        init_args["vote"] = description.vote
    recipe = {"model": {"class_path": class_path, "init_args": init_args}}
    if description.datamodule:
        recipe["data"] = description.datamodule
    return recipe


def _remove_training_options(trainer_values: dict[str, Any]) -> None:
    for key in _HARDWARE_TRAINER_KEYS:  # A run from a cluster is evaluated on the local hardware.
        trainer_values.pop(key, None)
    if callbacks := trainer_values.get("callbacks"):  # An evaluation saves no checkpoints.
        trainer_values["callbacks"] = [
            spec
            for spec in (callbacks if isinstance(callbacks, list) else [callbacks])
            if not isinstance(spec, dict)
            or not is_same_class(str(spec.get("class_path")), _MODEL_CHECKPOINT_PATH)
        ]


def _remove_store_directories(data_spec: Any) -> None:
    """Remove the directories that `data_spec` would copy the user's data to.

    A cache directory that already contains a store is kept, so that the store is reused.
    """
    if not isinstance(data_spec, dict):
        return
    for arguments in (data_spec.get("init_args"), data_spec.get("dict_kwargs")):
        if isinstance(arguments, dict):
            arguments.pop("stage_dir", None)
            if not any(Path(str(arguments.get("cache_dir"))).glob("*/points.bin")):
                arguments.pop("cache_dir", None)
