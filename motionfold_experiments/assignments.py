"""List the values that a config assigns, in order, without importing the classes that it names."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning import Trainer

from motionfold.errors import InputError
from motionfold.runs.configs import flatten_config
from motionfold_experiments.class_allowlist import find_allowlisted_class, is_same_class
from motionfold_experiments.config import ExperimentConfig, parse_flag_value
from motionfold_experiments.installation import INSTALL_DIRECTORY
from motionfold_experiments.parameter_types import classify_annotation, get_parameter_types
from motionfold_experiments.parser import get_option_types

logger = logging.getLogger("motionfold")

_ARGUMENT_SECTIONS = ("init_args", "dict_kwargs")


@dataclass(frozen=True)
class Assignment:
    """One value in a recipe or a flag.

    Attributes:
        key: the dotted key, without "init_args". A class has the key of the argument that it is
            the value of, such as "model.backbone". An appended value has a key that ends in "+".
        value: a scalar or a list.
        path: the recipe, checkpoint or export that has the value. None for a flag.
    """

    key: str
    value: Any
    path: Path | None


def list_assignments(config: ExperimentConfig) -> list[Assignment]:
    """Return the assignments of `config`, in the order they apply."""
    assignments: list[Assignment] = []
    for source in config.sources:
        assignments += _iterate_assignments([], source.parse_values(), source.path)
    for key, text in config.overrides:
        assignments += _iterate_assignments(key.split("."), parse_flag_value(key, text), None)
    return assignments


def _iterate_assignments(names: list[str], value: Any, path: Path | None) -> Iterator[Assignment]:
    if not isinstance(value, dict):
        key = ".".join(name for name in names if name not in (*_ARGUMENT_SECTIONS, "class_path"))
        yield Assignment(key, value, path)
        return
    for name in sorted(value, key=lambda name: name != "class_path"):
        yield from _iterate_assignments([*names, *name.split(".")], value[name], path)


def check_null_values(config: ExperimentConfig, resolved_config: Mapping[str, Any]) -> None:
    """Raise `InputError` for a null value of a parameter that is not optional.

    The parser would pass it to the constructor.

    Args:
        config: the recipes and flags.
        resolved_config: the result of parsing `config`.
    """
    resolved_values = flatten_config(resolved_config)

    def find_annotation(key: str) -> Any:
        parent_key, _, name = key.rpartition(".")
        if not parent_key:
            return get_option_types().get(name, Any)
        if parent_key == "trainer":
            owners: Sequence[Any] = [Trainer]
        elif class_path := resolved_values.get(f"{parent_key}.class_path"):
            owners = [find_allowlisted_class(class_path)]
        else:
            owners = classify_annotation(find_annotation(parent_key)).dataclass_types
        return get_parameter_types(owners[0]).get(name, Any) if owners else Any

    for key, assignment in {item.key: item for item in list_assignments(config)}.items():
        is_null = assignment.value is None and resolved_values.get(key, "") is None
        if is_null and not classify_annotation(find_annotation(key)).has_null:
            location = f"{assignment.path}: " if assignment.path else ""
            raise InputError(f"{location}`{key}` cannot be empty or null. Set it, or remove it.")


def log_replaced_classes(config: ExperimentConfig, resolved_config: Mapping[str, Any]) -> None:
    """Log the arguments that each class inherits from a class that it replaces.

    Args:
        config: the recipes and flags.
        resolved_config: the result of parsing `config`.
    """
    assignments = list_assignments(config)
    resolved_values = flatten_config(resolved_config)
    for resolved_key, class_path in resolved_values.items():
        key, _, name = resolved_key.rpartition(".")
        if name == "class_path":
            earlier_keys = _find_earlier_keys(assignments, key, class_path)
            log_inherited_arguments(
                class_path, {key: resolved_values.get(key) for key in earlier_keys}
            )


def log_inherited_arguments(class_path: str, values: Mapping[str, Any]) -> None:
    """Log that `class_path` inherits those of the `values`, by config key, that are not None."""
    arguments = [f"`{key}` {value}" for key, value in values.items() if value is not None]
    if arguments:
        logger.warning(
            "%s inherits these arguments from the class that it replaces: %s.",
            class_path,
            ", ".join(arguments),
        )


def _find_earlier_keys(assignments: list[Assignment], key: str, class_path: str) -> list[str]:
    """Return the keys under `key` that were last set for a class other than `class_path`."""
    is_inherited: dict[str, bool] = {}
    is_other_class = False
    for assignment in assignments:
        if assignment.key == key and isinstance(assignment.value, str):
            is_other_class = not is_same_class(assignment.value, class_path)
            if assignment.path and assignment.path.is_relative_to(INSTALL_DIRECTORY / "configs"):
                is_inherited.clear()  # A bundled recipe is written for what it inherits.
        elif assignment.key == key:
            is_inherited.clear()
        elif assignment.key.startswith(f"{key}."):
            is_inherited[assignment.key] = is_other_class
    return [argument_key for argument_key in is_inherited if is_inherited[argument_key]]
