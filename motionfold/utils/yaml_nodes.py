"""Convert the nodes of a YAML document to data, within limits on its size.

An unquoted scalar is null, true, false, a decimal number, or else a string: 010, no, 1:30 and
2024-01-01 are strings. The config parser later converts a string to the type of its parameter.
"""

import re
from pathlib import Path
from typing import Any

from motionfold.errors import InputError

type Node = Any  # Those of ruamel.yaml and PyYAML have the same attributes.

# The limits apply to a document with its aliases expanded.
MAX_YAML_SIZE = 2**18  # Characters.
MAX_YAML_DEPTH = 32
MAX_YAML_VALUE_COUNT = 20_000

CORE_TAG_PREFIX = "tag:yaml.org,2002:"
UNQUOTED_TAG = "unquoted"
_MERGE_KEY = "<<"
_CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]{0,99}")
_NONFINITE_PATTERN = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
# The floats of both YAML 1.1 and 1.2, and those of YAML 1.2.
_PORTABLE_FLOAT_PATTERN = re.compile(r"([-+]?[0-9]+\.[0-9]*|\.[0-9]+)([eE][-+][0-9]+)?")
FLOAT_PATTERN = re.compile(
    r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)"
)
_NAME_KEY_PATTERN = re.compile(r"(\w+_subjects|class_names)\+?")


def construct_document(root: Node, source: str | Path, key: str, portable_floats: bool) -> Any:
    """Return the data of a document. The keys of its mappings are strings.

    Args:
        root: the root node, in which unquoted scalars have `UNQUOTED_TAG`. None if there is none.
        source: the file or parameter that error messages name.
        key: the config key that the document is the value of, or "". See `is_name_key`.
        portable_floats: read a float only if YAML 1.1 also does, so that 1e-3 stays a string.
    """
    float_pattern = _PORTABLE_FLOAT_PATTERN if portable_floats else FLOAT_PATTERN
    return root and _Constructor(source, float_pattern).construct_value(root, key, ())


def check_yaml_size(character_count: int, source: str | Path) -> None:
    """Raise `InputError` if `character_count`, the size of `source`, exceeds the limit."""
    if character_count > MAX_YAML_SIZE:
        raise _make_limit_error(source, f"{MAX_YAML_SIZE:,} characters")


def make_depth_error(source: str | Path) -> InputError:
    """Return the error for a document from `source` that is nested too deeply."""
    return _make_limit_error(source, f"{MAX_YAML_DEPTH} levels of nesting")


def is_name_key(key: str) -> bool:
    """Return whether the dotted config `key` lists subjects or classes.

    Such a name is read as it is written: 1.10, 1e3 and true are strings. A subject such as 12 is an
    integer, which loses nothing.
    """
    return bool(_NAME_KEY_PATTERN.fullmatch(key.rpartition(".")[2]))


class _Constructor:
    """Converts the nodes of one document to data, and enforces the limits as it expands aliases."""

    def __init__(self, source: str | Path, float_pattern: re.Pattern[str]) -> None:
        self._source = source
        self._float_pattern = float_pattern
        self._value_count = 0
        self._character_count = 0

    def construct_value(self, node: Node, key: str, ancestors: tuple[Node, ...]) -> Any:
        """Return the data of `node`, which is under the mapping key `key` within `ancestors`."""
        self._check_limits(node, ancestors)
        ancestors = (*ancestors, node)
        tag = str(node.tag).removeprefix(CORE_TAG_PREFIX)
        if node.id == "mapping" and tag == "map":
            return self._construct_mapping(node, ancestors)
        if node.id == "sequence" and tag == "seq":
            return [self.construct_value(item, key, ancestors) for item in node.value]
        if node.id == "scalar" and tag == "str":
            return node.value
        if node.id == "scalar" and tag in (UNQUOTED_TAG, "null", "bool", "int", "float"):
            return self._convert_scalar(node.value, key)
        raise self._make_error(node, f"the tag {node.tag} is not supported. Remove it.")

    def _check_limits(self, node: Node, ancestors: tuple[Node, ...]) -> None:
        if any(node is ancestor for ancestor in ancestors):
            raise self._make_error(node, "an anchor contains its own alias. Remove the alias.")
        self._value_count += 1
        if node.id == "scalar":
            self._character_count += len(node.value)
        if len(ancestors) >= MAX_YAML_DEPTH:
            raise make_depth_error(self._source)
        if self._value_count > MAX_YAML_VALUE_COUNT:
            raise _make_limit_error(self._source, f"{MAX_YAML_VALUE_COUNT:,} keys and values")
        check_yaml_size(self._character_count, self._source)

    def _construct_mapping(self, node: Node, ancestors: tuple[Node, ...]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        line_numbers: dict[str, int] = {}
        merged_mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = self._construct_key(key_node, ancestors)
            if key in line_numbers:
                raise self._make_error(
                    key_node,
                    f"the key {key!r} duplicates line {line_numbers[key]}. Merge the two entries, "
                    "or rename one.",
                )
            line_numbers[key] = key_node.start_mark.line + 1
            value = self.construct_value(value_node, key, ancestors)
            if key != _MERGE_KEY or str(key_node.tag) != UNQUOTED_TAG:
                mapping[key] = value
                continue
            for base in reversed(value if isinstance(value, list) else [value]):
                if not isinstance(base, dict):
                    raise self._make_error(key_node, "<< must be a mapping or a list of mappings.")
                merged_mapping |= base
        return merged_mapping | mapping

    def _construct_key(self, node: Node, ancestors: tuple[Node, ...]) -> str:
        if node.id != "scalar":
            raise self._make_error(node, "a key must be a string, got a list or a mapping.")
        key = self.construct_value(node, "", ancestors)
        # A number has the spelling that a value which refers to this key has.
        return str(key) if isinstance(key, float) else node.value

    def _convert_scalar(self, text: str, key: str) -> Any:
        if _INTEGER_PATTERN.fullmatch(text) and not key.endswith("class_names"):
            return int(text)
        if is_name_key(key):
            return None if _CONSTANTS.get(text, text) is None else text
        if _NONFINITE_PATTERN.fullmatch(text):
            return float(text.replace(".", ""))
        if self._float_pattern.fullmatch(text):
            return float(text)
        return _CONSTANTS.get(text, text)

    def _make_error(self, node: Node, message: str) -> InputError:
        return InputError(f"{self._source}, line {node.start_mark.line + 1}: {message}")


def _make_limit_error(source: str | Path, limit: str) -> InputError:
    return InputError(
        f"{source} exceeds the limit of {limit}, with its aliases expanded. Simplify or split it."
    )
