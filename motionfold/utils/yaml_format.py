"""Write a run's config as YAML, and read the configs that any release wrote.

Both use PyYAML, as every release has. What is written has the same meaning in YAML 1.2, so it is
also a recipe.
"""

import re
from enum import Enum
from pathlib import Path
from typing import Any, override

import yaml

from motionfold.errors import InputError
from motionfold.utils.yaml_nodes import (
    CORE_TAG_PREFIX,
    FLOAT_PATTERN,
    UNQUOTED_TAG,
    check_yaml_size,
    construct_document,
    make_depth_error,
)


def parse_stored_yaml(content: str | bytes, source: str | Path) -> dict[str, Any]:
    """Return the mapping in the stored config `content`. Error messages name `source`."""
    message = f"{source} is not a YAML mapping. Restore the file."
    if not isinstance(content, str | bytes):
        raise InputError(message)
    check_yaml_size(len(content), source)
    try:
        root = yaml.compose(content, _Loader)
    except RecursionError:
        raise make_depth_error(source) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(message) from error
    # Earlier releases did not quote a string such as 1e3.
    record = construct_document(root, source, key="", portable_floats=True)
    if not isinstance(record, dict):
        raise InputError(message)
    return record


def dump_yaml(data: Any) -> str:
    """Return `data` as a document that has the same meaning in YAML 1.1 and 1.2."""
    return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False)


class _Loader(yaml.SafeLoader):
    """Tags unquoted scalars for `construct_document`."""

    @override
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            return UNQUOTED_TAG
        return super().resolve(kind, value, implicit)


class _Dumper(yaml.SafeDumper):
    """Quotes the strings that are numbers in YAML 1.2, besides those of YAML 1.1."""

    @override
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        has_special_characters = not value.isprintable()  # The versions differ in line breaks.
        return super().represent_scalar(tag, value, '"' if has_special_characters else style)


# Such as the default interval of Lightning's Timer.
_Dumper.add_multi_representer(Enum, lambda dumper, member: dumper.represent_data(member.value))
_Dumper.add_implicit_resolver(
    f"{CORE_TAG_PREFIX}float",
    re.compile(rf"({FLOAT_PATTERN.pattern}|[-+]?[0-9]+|0o[0-7]+)$"),
    list("-+.0123456789"),
)
