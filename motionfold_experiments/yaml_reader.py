"""Read recipes, sweep files and flag values: YAML 1.2 with merge keys."""

from pathlib import Path
from typing import Any, override

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from motionfold.errors import InputError
from motionfold.utils.yaml_nodes import (
    MAX_YAML_DEPTH,
    UNQUOTED_TAG,
    check_yaml_size,
    construct_document,
    make_depth_error,
)


class YamlSyntaxError(InputError):
    """A text is not well-formed YAML."""


def parse_yaml(
    content: str | bytes, source: str | Path, *, key: str = "", portable_floats: bool = False
) -> Any:
    """Return the data in a YAML document. The keys of its mappings are strings.

    Args:
        content: the document.
        source: the file or parameter that error messages name.
        key: the config key that the document is the value of, if any.
        portable_floats: read a float only if YAML 1.1 also does, so that 1e-3 stays a string.

    Raises:
        InputError: if the document is malformed, repeats a key or exceeds a limit.
    """
    check_yaml_size(len(content), source)
    reader = YAML(typ="safe", pure=True)
    reader.Resolver = _Resolver
    reader.max_depth = MAX_YAML_DEPTH
    reader.composer.warn_double_anchors = False
    try:
        root = reader.compose(content)
    except MaxDepthExceededError:
        raise make_depth_error(source) from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        # ruamel.yaml raises the built-in types for an invalid escape or version directive.
        raise YamlSyntaxError(f"{source} is not valid YAML: {_describe_error(error)}") from error
    return construct_document(root, source, key, portable_floats)


class _Resolver(VersionedResolver):
    """Tags unquoted scalars as such, because their type depends on their key."""

    @override
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and implicit[0]:
            return Tag(suffix=UNQUOTED_TAG)
        return super().resolve(kind, value, implicit)


def _describe_error(error: Exception) -> str:
    if isinstance(error, MarkedYAMLError) and error.problem_mark:
        cause = ", ".join(filter(None, [error.context, error.problem]))
        return f"{cause} (line {error.problem_mark.line + 1})."
    return " ".join(str(error).split())
