"""The config of an experiment: recipes and overrides. Imports neither torch nor Lightning."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from motionfold.errors import InputError
from motionfold.utils.os_errors import convert_os_errors
from motionfold.utils.yaml_nodes import is_name_key
from motionfold_experiments.recipes import expand_recipe, read_yaml
from motionfold_experiments.yaml_reader import YamlSyntaxError, parse_yaml

type Overrides = Mapping[str, Any] | Iterable[tuple[str, Any]]

_SECTION_KEYS = ("data", "model", "trainer")


@dataclass(frozen=True)
class ConfigSource:
    """The config values from one recipe file, checkpoint or export.

    Attributes:
        path: the file or directory that the values come from.
        json_text: the values, as a JSON object.
    """

    path: Path
    json_text: str

    @classmethod
    def from_values(cls, path: Path, values: Mapping[str, Any]) -> "ConfigSource":
        """Return the source of `values`, which were read from `path`."""
        return cls(path, json.dumps(values))

    def parse_values(self) -> dict[str, Any]:
        """Parse `json_text` into a new dictionary."""
        return json.loads(self.json_text)


@dataclass(frozen=True)
class ExperimentConfig:
    """An immutable, picklable description of an experiment. `load_config` creates it.

    Keys and values are validated when a function such as `fit_model` uses the config, because a
    checkpoint may supply the rest of them.

    Attributes:
        sources: the recipes, in the order they apply.
        overrides: (key, value) pairs that apply in order after all sources. Each value is text,
            as on the command line.
    """

    sources: tuple[ConfigSource, ...] = ()
    overrides: tuple[tuple[str, str], ...] = ()

    def with_overrides(self, overrides: Overrides) -> "ExperimentConfig":
        """Return a copy in which `overrides` apply last. See `load_config` for their format."""
        pairs = overrides.items() if isinstance(overrides, Mapping) else overrides
        serialized = tuple((key, _serialize_value(key, value)) for key, value in pairs)
        return ExperimentConfig(self.sources, self.overrides + serialized)

    def merge(self, other: "ExperimentConfig") -> "ExperimentConfig":
        """Return a copy with the sources and the overrides of `other` appended."""
        return ExperimentConfig(self.sources + other.sources, self.overrides + other.overrides)

    @property
    def override_keys(self) -> tuple[str, ...]:
        """The keys of the overrides, in order and as they were spelled."""
        return tuple(key for key, _ in self.overrides)

    @property
    def ckpt_path(self) -> Path | None:
        """The value of the last "ckpt_path" override, or None if there is none."""
        text = dict(self.overrides).get("ckpt_path", "null")
        return None if text == "null" else Path(text).expanduser()

    @property
    def name(self) -> str:
        """The stem of the last source, after its directory if it is in configs/: "msr-compact"."""
        path = self.sources[-1].path
        is_bundled = path.parent.parent.name == "configs"
        return f"{path.parent.name}-{path.stem}" if is_bundled else path.stem


@convert_os_errors()
def load_config(
    paths: str | Path | Sequence[str | Path] = (), overrides: Overrides = ()
) -> ExperimentConfig:
    """Read recipes, and the recipes that they extend, into a config.

    Args:
        paths: a recipe, or several that apply in order. A relative path that does not exist in
            the working directory refers to a bundled recipe, such as configs/demo.yaml.
        overrides: values that take precedence over the recipes, as a mapping or as pairs. The
            keys are the flags without "--", such as "data.root". A value is a path or anything
            JSON-serializable. A string is parsed like the value of a flag.
    """
    names = [paths] if isinstance(paths, str | Path) else paths
    sources = []
    for name in names:
        for path in expand_recipe(name):
            values = {key: value for key, value in read_yaml(path).items() if key != "extends"}
            _check_structure(values, path)
            sources.append(ConfigSource.from_values(path, values))
    return ExperimentConfig(tuple(sources)).with_overrides(overrides)


def parse_flag_value(key: str, text: str) -> Any:
    """Return the data in `text`, the value of the flag `key`. Text that is not YAML is a string."""
    try:
        return parse_yaml(text, f"`{key}`", key=key)
    except YamlSyntaxError:
        return text


def _check_structure(values: dict[str, Any], source: str | Path, prefix: str = "") -> None:
    """Reject the `values` from `source`, under the key `prefix`, that the parser fails on."""
    for name, value in values.items():
        key = prefix + name
        last_name = name.rpartition(".")[2]
        if key == "config":
            raise InputError(f"{source}: 'config' is not a key. List base recipes in 'extends'.")
        if key in _SECTION_KEYS or last_name in ("init_args", "dict_kwargs"):
            if value is None:
                raise InputError(f"{source}: {key!r} is empty. Add its values, or remove the key.")
            if not isinstance(value, dict | str):  # A string is a class or a file.
                raise InputError(f"{source}: {key!r} must be a mapping, got {value!r}.")
        if last_name == "class_path" and not isinstance(value, str):
            raise InputError(f"{source}: {key!r} must be the path of a class, got {value!r}.")
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                _check_structure(item, source, f"{key}.")


def _serialize_value(key: str, value: Any) -> str:
    """Return the `value` of the override `key` as the text that the parser reads."""

    def convert_to_builtin(item: Any) -> Any:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if hasattr(item, "tolist"):  # NumPy and torch scalars and arrays.
            return item.tolist()
        raise InputError(
            f"The override `{key}` must be a path or JSON-serializable, got an object of type "
            f"{type(item).__name__}. Specify a class by its import path."
        )

    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
    else:
        text = json.dumps(value, default=convert_to_builtin, ensure_ascii=False)
    parsed_value = parse_flag_value(key, text)
    _check_structure({key: parsed_value}, f"`{key}`")
    if is_name_key(key) and isinstance(parsed_value, list):
        # The parser reads a value without its key, so the names need quotes.
        return json.dumps(parsed_value, ensure_ascii=False)
    return text
