"""Rebuilding of a task from the constructor arguments that its checkpoint stores."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lightning_modules.schedule import Schedule, Stage
from motionfold.backbones.skeleton import SkeletonBackbone
from motionfold.errors import InputError
from motionfold.inference.builder import (
    BUILTIN_CLASSES,
    ClassSpec,
    CustomClassError,
    create_factory,
    find_builtin_class,
    to_class_spec,
)
from motionfold.motionpde import MotionPDE
from motionfold.optim.rmsprop import TensorFlowRMSProp
from motionfold.runs.checkpoints import METADATA_KEY, CheckpointMetadata
from motionfold.utils.init_args import get_class_path, to_plain_data
from motionfold.utils.state_dict import extract_submodule_state, find_state_dict_mismatch

MODEL_CONFIG_KEY = "model_config"
MAX_INFERRED_JOINT_COUNT = 256

_TORCH_OPTIMIZERS = {
    f"torch.optim.{name}": value
    for name, value in vars(torch.optim).items()
    if isinstance(value, type) and issubclass(value, Optimizer)
}
_OPTIMIZERS = _TORCH_OPTIMIZERS | {
    get_class_path(cls): cls for cls in [*_TORCH_OPTIMIZERS.values(), TensorFlowRMSProp]
}
# For each argument that names a class, what it may name besides built-in backbones and heads.
_EXTRA_CLASSES: dict[str, Mapping[str, Callable[..., Any]]] = {
    "backbone": {},
    "head": {},
    "regularizer": {"motionfold.MotionPDE": MotionPDE, get_class_path(MotionPDE): MotionPDE},
    "optimizer": _OPTIMIZERS,
}
# Every class that the stored arguments of a task may name.
MODEL_CLASSES = (*BUILTIN_CLASSES.values(), MotionPDE, *_OPTIMIZERS.values())


def describe_optimizer(optimizer: Optimizer) -> ClassSpec:
    """Return the `class_path` and `init_args` of `optimizer`, in the form that a config uses."""
    parameters = inspect.signature(type(optimizer)).parameters
    init_args = {name: value for name, value in optimizer.defaults.items() if name in parameters}
    return {"class_path": get_class_path(type(optimizer)), "init_args": to_plain_data(init_args)}


def build_task[T: nn.Module](
    task_class: type[T], checkpoint: dict[str, Any], path: Path, overrides: dict[str, Any]
) -> T:
    """Construct the task that a checkpoint describes, without loading its weights.

    Args:
        task_class: the class to construct.
        checkpoint: the loaded checkpoint.
        path: the checkpoint's path, for error messages.
        overrides: constructor arguments that replace the stored ones.
    """
    if MODEL_CONFIG_KEY not in checkpoint and METADATA_KEY not in checkpoint:
        raise InputError(f"{path} was not saved by a motionfold task, so it describes no model.")
    try:
        # Initializing weights must not advance the caller's random generator.
        with torch.random.fork_rng(devices=[]):
            model_config = checkpoint.get(MODEL_CONFIG_KEY) or _read_run_model_config(checkpoint)
            _check_task_class(task_class, model_config["class_path"], path)
            init_args = {
                name: _build_argument(name, value, path)
                for name, value in model_config["init_args"].items()
                if name not in overrides
            }
            return task_class(**init_args, **overrides)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"Cannot construct {task_class.__name__} from the arguments in {path} ({error!r})."
        ) from error


def _check_task_class(task_class: type, class_path: str, path: Path) -> None:
    """Reject a checkpoint of a different built-in task, whose weights may have the same shapes."""
    stored_name = class_path.rpartition(".")[2]
    base_names = [base.__name__ for base in task_class.__mro__]
    if class_path.startswith("lightning_modules.") and stored_name not in base_names:
        raise InputError(
            f"{path} is a checkpoint of {stored_name}, not of {task_class.__name__}. "
            f"Load it with {stored_name}.load_from_checkpoint."
        )


def _build_argument(name: str, value: Any, path: Path) -> Any:
    if name == "schedule":
        return _build_schedule(value)
    if name not in _EXTRA_CLASSES or value is None:
        return value
    try:
        factory = create_factory(value, _EXTRA_CLASSES[name])
    except CustomClassError as error:
        raise InputError(
            f"{path} has a custom {name}, {error.class_path}, which loading never imports. Pass "
            f"`{name}` to load_from_checkpoint, as you would to the constructor."
        ) from error
    return factory() if name == "backbone" else factory


def _build_schedule(record: dict[str, Any]) -> Schedule:
    kwargs = dict(record)
    if record.get("stages") is not None:
        kwargs["stages"] = [
            Stage(**stage | {"frozen": tuple(stage.get("frozen", ()))})
            for stage in record["stages"]
        ]
    return Schedule(**kwargs)


def _read_run_model_config(checkpoint: dict[str, Any]) -> ClassSpec:
    """Return the model config of a checkpoint that has only the config of its run.

    That config omits the arguments that the data supplied: the class names, and the sizes of a
    skeleton backbone.
    """
    config = CheckpointMetadata.from_checkpoint(checkpoint).parse_config()
    init_args = config["model"]["init_args"]
    init_args["class_names"] = checkpoint["class_names"]
    backbone_spec = to_class_spec(init_args["backbone"])
    backbone_class = find_builtin_class(backbone_spec["class_path"])
    if backbone_class and issubclass(backbone_class, SkeletonBackbone):
        data_args = config["data"]["init_args"]
        # This is the only built-in dataset with several bodies that has no argument for them.
        default_body_count = 2 if config["data"]["class_path"].endswith(".NTUSkeletons") else 1
        backbone_args = backbone_spec.setdefault("init_args", {})
        backbone_args["frames"] = data_args["frames"]
        backbone_args["bodies"] = data_args.get("bodies", default_body_count)
        backbone_args["joints"] = _infer_joint_count(
            create_factory(backbone_spec),
            extract_submodule_state(checkpoint["state_dict"], "backbone"),
        )
        init_args["backbone"] = backbone_spec
    return config["model"]


def _infer_joint_count(create_backbone: partial[Any], state_dict: dict[str, Tensor]) -> int:
    """Return the joint count for which `create_backbone` gives the shapes of `state_dict`."""
    for joint_count in range(1, MAX_INFERRED_JOINT_COUNT + 1):
        with suppress(InputError):  # The layers may be too large for this joint count.
            if find_state_dict_mismatch(state_dict, create_backbone(joints=joint_count)) is None:
                return joint_count
    # Let the constructor or the loading of the weights report the cause.
    return MAX_INFERRED_JOINT_COUNT
