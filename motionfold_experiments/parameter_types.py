"""Find the values that the config parser accepts for the parameters of a class."""

from collections import abc
from dataclasses import dataclass, is_dataclass
from enum import Enum
from functools import cache
from inspect import Parameter
from os import PathLike
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from jsonargparse._parameter_resolvers import get_signature_parameters
from jsonargparse.typing import get_registered_type

_SCALAR_TYPES = (str, int, float, NoneType, Enum, PathLike)
_COLLECTION_TYPES = (list, tuple, set, frozenset, abc.Sequence, abc.Collection, abc.Iterable)
_MAPPING_TYPES = (dict, abc.Mapping, abc.MutableMapping)


@dataclass(frozen=True)
class ValueKinds:
    """What the parser accepts for a type annotation, at any depth of lists and mappings."""

    has_text: bool
    has_null: bool
    has_classes: bool
    has_mappings: bool
    dataclass_types: tuple[type, ...]


def get_parameter_types(component: Any) -> dict[str, Any]:
    """Return the annotation of each parameter of `component`, as the config parser resolves it."""
    if not callable(component):  # An importable instance, such as torch.float32.
        return {}
    return dict(_resolve_annotations(component))


def classify_annotation(annotation: Any) -> ValueKinds:
    """Return the kinds of values that a parameter with this `annotation` accepts."""
    leaf_types = _list_leaf_types(annotation)
    data_types = (Any, object, *_MAPPING_TYPES)
    return ValueKinds(
        has_text=str in leaf_types,
        has_null=any(leaf in (NoneType, Any, object) for leaf in leaf_types),
        has_classes=not all(leaf in data_types or _is_scalar_type(leaf) for leaf in leaf_types),
        has_mappings=any(leaf in data_types for leaf in leaf_types),
        dataclass_types=tuple(
            leaf for leaf in leaf_types if isinstance(leaf, type) and is_dataclass(leaf)
        ),
    )


def _is_scalar_type(leaf_type: Any) -> bool:
    """Return whether the parser converts text to `leaf_type` without importing anything."""
    return isinstance(leaf_type, type) and (
        issubclass(leaf_type, _SCALAR_TYPES) or get_registered_type(leaf_type) is not None
    )


def _list_leaf_types(annotation: Any) -> list[Any]:
    """Return the types in `annotation`, with aliases, unions and containers expanded."""
    if isinstance(annotation, TypeAliasType):
        return _list_leaf_types(annotation.__value__)
    origin = get_origin(annotation) or annotation
    members = [member for member in get_args(annotation) if member is not Ellipsis] or [Any]
    if origin is Literal:
        return [type(member) for member in members]
    if origin is Annotated:
        return _list_leaf_types(members[0])
    if origin in _MAPPING_TYPES:
        return [origin, *_list_leaf_types(members[-1])]
    if origin in (Union, UnionType, *_COLLECTION_TYPES):
        return [leaf for member in members for leaf in _list_leaf_types(member)]
    return [origin]


@cache
def _resolve_annotations(component: Any) -> dict[str, Any]:
    annotations = {}
    for parameter in get_signature_parameters(component, logger=False):
        annotation = Any if parameter.annotation is Parameter.empty else parameter.annotation
        if parameter.default is None:
            annotation = Union[annotation, None]  # noqa: UP007 (not every annotation supports |)
        annotations[parameter.name] = annotation
    return annotations
