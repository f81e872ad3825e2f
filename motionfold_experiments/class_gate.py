"""Check the classes that a stored config names, before the config parser sees it.

The parser imports a class while it validates a value, and has many spellings for one: a
`class_path`, a string, a short name, YAML within a string, or the path of another config file. So
this check does not search for known spellings. It follows the parameter types, and wherever a
class is possible it accepts only the spellings that motionfold writes.
"""

import pkgutil
import re
from pathlib import Path
from typing import Any, TypeGuard

from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from motionfold.errors import InputError
from motionfold_experiments.assignments import Assignment, log_inherited_arguments
from motionfold_experiments.class_allowlist import find_allowlisted_class
from motionfold_experiments.config import parse_flag_value
from motionfold_experiments.parameter_types import classify_annotation, get_parameter_types
from motionfold_experiments.parser import get_option_types

TRUST_OPTION = "trust_classes"

_CLASS_PATH_PATTERN = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
_KEYWORD_PATTERN = re.compile(r"[a-z0-9_ -]*|#\w+")  # Such as "relu", or a color.
# Lightning maps these strings to classes, some of which import other packages.
_TRAINER_KEYWORD_PATTERNS = {
    "trainer.accelerator": re.compile(r"auto|cpu|cuda|gpu|mps"),
    "trainer.strategy": re.compile(r"auto|ddp(_find_unused_parameters_(true|false))?"),
    "trainer.precision": re.compile(r"(64|32|16|bf16)(-true|-mixed)?"),
}
# Text, and fields such as {epoch} or {val/video_accuracy:.2f}.
_CHECKPOINT_FILENAME_PATTERN = re.compile(r"([\w=.-]|\{\w+(/\w+)*(:[\d.]*[defg])?\})*")
_SPEC_KEYS = {"class_path", "init_args", "dict_kwargs"}
_OMITTED = object()


class _Component:
    """The type of a value that must be a class."""


def check_stored_classes(
    values: dict[str, Any], path: Path, assignments: list[Assignment]
) -> dict[str, Any]:
    """Return the stored config `values` in a form that names only allowed classes.

    A class is allowed if it is allowlisted, or if `assignments` names it. Any other class is
    omitted if `assignments` replaces it.

    Args:
        values: the config in a checkpoint or an export.
        path: that checkpoint or export, for error messages.
        assignments: the recipes and flags of the user's command.

    Raises:
        InputError: if `values` names any other class, or has a form that motionfold never writes.
    """
    gate = _ClassGate(path, assignments)
    option_types = get_option_types() | {
        "trainer": Trainer,
        "model": _Component,
        "data": _Component,
    }
    checked_values = gate.check_arguments(values, option_types, "")
    gate.raise_for_rejected_classes()
    return checked_values


class _ClassGate:
    """Copies a stored config, and collects the classes in it that are not allowed."""

    def __init__(self, path: Path, assignments: list[Assignment]) -> None:
        self._path = path
        self._assignments = assignments
        self._last_values = {assignment.key: assignment.value for assignment in assignments}
        self._trusted_paths = [
            class_path.strip()
            for names in _list_class_paths(self._last_values.get(TRUST_OPTION))
            for class_path in names.split(",")
        ]
        self._rejections: dict[str, str] = {}  # The description of each rejected class path.

    def check_arguments(
        self, arguments: Any, types: dict[str, Any], prefix: str, default_type: Any = None
    ) -> dict[str, Any]:
        """Return the checked `arguments`, whose keys are `prefix` and the names in `types`.

        Other names have `default_type`, or are rejected if it is None.
        """
        if not isinstance(arguments, dict):
            raise self._make_format_error(prefix.rstrip("."), "is not a mapping")
        checked_arguments = {}
        for name, value in arguments.items():
            annotation = types.get(name, default_type)
            if annotation is None:
                raise self._make_format_error(prefix + name, "is not an option")
            checked_value = self._check_value(value, annotation, prefix + name)
            if checked_value is not _OMITTED:
                checked_arguments[name] = checked_value
        return checked_arguments

    def raise_for_rejected_classes(self) -> None:
        """Raise one `InputError` that lists all classes that were rejected, if any were."""
        if self._rejections:
            class_paths = ",".join([*self._trusted_paths, *self._rejections])
            raise InputError(
                f"{self._path} names {', '.join(self._rejections.values())}, which only you can "
                f"allow. If you trust the file, set `{TRUST_OPTION}` {class_paths}"
            )

    def _check_value(self, value: Any, annotation: Any, key: str) -> Any:
        if annotation is Trainer:
            return self.check_arguments(value, get_parameter_types(Trainer), f"{key}.")
        kinds = classify_annotation(annotation)
        if isinstance(value, str):
            return self._check_string(value, annotation, key)
        if isinstance(value, list):
            items = [self._check_value(item, annotation, key) for item in value]
            return [item for item in items if item is not _OMITTED]
        if not isinstance(value, dict):
            return value
        if "class_path" in value:
            return self._check_class(value, key)
        if kinds.dataclass_types:
            field_types: dict[str, Any] = {}
            for dataclass_type in kinds.dataclass_types:
                field_types |= get_parameter_types(dataclass_type)
            return self.check_arguments(value, field_types, f"{key}.")
        if kinds.has_mappings:
            return self.check_arguments(value, {}, f"{key}.", default_type=annotation)
        raise self._make_format_error(key, "is a mapping without a class_path")

    def _check_string(self, text: str, annotation: Any, key: str) -> Any:
        kinds = classify_annotation(annotation)
        if key in _TRAINER_KEYWORD_PATTERNS:
            if _TRAINER_KEYWORD_PATTERNS[key].fullmatch(text) or self._is_named(text, key):
                return text
            return self._reject(text, key, pattern=_KEYWORD_PATTERN)
        if kinds.has_classes:
            # A parameter such as `str | nn.Module` also has keywords.
            if kinds.has_text and _KEYWORD_PATTERN.fullmatch(text) and not Path(text).is_file():
                return text
            spec = self._check_class({"class_path": text}, key)
            # The parser would read a file of this name, if there is one, instead of the class.
            return text if spec == {"class_path": text} and not Path(text).exists() else spec
        if kinds.has_mappings and isinstance(value := parse_flag_value(key, text), dict | list):
            checked_value = self._check_value(value, annotation, key)  # YAML within the string.
            return text if checked_value == value else checked_value
        return text

    def _check_class(self, spec: dict[str, Any], key: str) -> Any:
        class_path = spec["class_path"]
        if not isinstance(class_path, str) or spec.keys() - _SPEC_KEYS:
            raise self._make_format_error(key, "is not a class_path with init_args")
        if not (find_allowlisted_class(class_path) or self._is_named(class_path, key)):
            return self._check_custom_class(spec, key)
        component = self._import_class(class_path)
        types = get_parameter_types(component)
        checked_spec: dict[str, Any] = {"class_path": class_path}
        for section, default_type in [("init_args", None), ("dict_kwargs", Any)]:
            if section in spec:
                checked_spec[section] = self.check_arguments(
                    spec[section], types, f"{key}.", default_type
                )
        if component is ModelCheckpoint and class_path not in self._trusted_paths:
            arguments = spec.get("init_args", {}) | spec.get("dict_kwargs", {})
            if location := _find_external_location(arguments):
                return self._reject(class_path, key, detail=f" with {location}")
        return checked_spec

    def _check_custom_class(self, spec: dict[str, Any], key: str) -> Any:
        """Return what replaces `spec`, whose class is not allowed and must not be imported."""
        replacement = self._last_values.get(key)
        arguments = spec.get("init_args", {})
        if not isinstance(arguments, dict):
            raise self._make_format_error(key, "is not a class_path with init_args")
        if not key.startswith("trainer.") and _is_dotted_class_path(replacement):
            # As between recipes, the new class inherits the arguments that it has parameters for.
            types = get_parameter_types(self._import_class(replacement))
            arguments = {name: value for name, value in arguments.items() if name in types}
            inherited_values = {
                f"{key}.{name}": value
                for name, value in arguments.items()
                if f"{key}.{name}" not in self._last_values
            }
            log_inherited_arguments(replacement, inherited_values)
            return self._check_class({"class_path": replacement, "init_args": arguments}, key)
        if self._reject(spec["class_path"], key) is _OMITTED:
            return _OMITTED
        # The error also lists the classes in the arguments.
        return self.check_arguments(arguments, {}, f"{key}.", default_type=Any)

    def _is_named(self, class_path: str, key: str) -> bool:
        """Return whether the user's command trusts `class_path`, or names it for `key`."""
        return class_path in self._trusted_paths or any(
            class_path in _list_class_paths(assignment.value)
            for assignment in self._assignments
            if assignment.key.removesuffix("+") == key
            or (isinstance(assignment.value, list) and key.startswith(f"{assignment.key}."))
        )

    def _reject(
        self, name: str, key: str, detail: str = "", pattern: re.Pattern[str] = _CLASS_PATH_PATTERN
    ) -> Any:
        """Return `_OMITTED` if the user's command replaces all of `key`, or else record `name`."""
        if key in self._last_values and (
            key.startswith("trainer.") or not isinstance(self._last_values[key], str)
        ):
            return _OMITTED
        if not pattern.fullmatch(name):
            raise self._make_format_error(key, f"is {name[:80]!r}, which is not a class")
        self._rejections[name] = f"{name}{detail} in `{key}`"
        return name

    def _import_class(self, class_path: str) -> Any:
        try:
            component = find_allowlisted_class(class_path) or pkgutil.resolve_name(class_path)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"{class_path}, which {self._path} needs, cannot be imported ({error}). Add the "
                "directory of its module to PYTHONPATH."
            ) from error
        return component

    def _make_format_error(self, key: str, problem: str) -> InputError:
        return InputError(
            f"The config in {self._path} is invalid: {key!r} {problem}. Use an unmodified "
            "checkpoint or export, and a version of motionfold that is at least as new."
        )


def _list_class_paths(value: Any) -> list[str]:
    """Return the names in the assigned `value`: itself, or its strings at any depth."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list):
        return [name for item in value for name in _list_class_paths(item)]
    if isinstance(value, dict):
        return _list_class_paths(list(value.values()))
    return []


def _is_dotted_class_path(value: Any) -> TypeGuard[str]:
    """Return whether `value` is a class path, rather than a short name or a config file."""
    if not isinstance(value, str) or not _CLASS_PATH_PATTERN.fullmatch(value):
        return False
    return "." in value and not Path(value).exists()


def _find_external_location(arguments: dict[str, Any]) -> str | None:
    """Describe the argument of a ModelCheckpoint that can point outside the run directory."""
    if arguments.get("dirpath") is not None:
        return f"dirpath {arguments['dirpath']!r}"
    if not _CHECKPOINT_FILENAME_PATTERN.fullmatch(str(arguments.get("filename") or "")):
        return f"filename {arguments['filename']!r}"
    return None
