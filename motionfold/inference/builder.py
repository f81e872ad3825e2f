"""Construction of allowlisted classes from a stored `class_path` and `init_args`.

A class path is only looked up in the allowlist and never imported, so a stored file cannot select
code to execute.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from motionfold import backbones
from motionfold.errors import InputError
from motionfold.heads import ClipHead, FrameHead

# A dictionary with the key "class_path" and optionally "init_args", as in a config.
ClassSpec = dict[str, Any]

BUILTIN_CLASSES: dict[str, type] = {
    **{f"motionfold.backbones.{name}": getattr(backbones, name) for name in backbones.__all__},
    "motionfold.heads.ClipHead": ClipHead,
    "motionfold.heads.FrameHead": FrameHead,
}


class CustomClassError(InputError):
    """A stored class path is not in the allowlist.

    Attributes:
        class_path: the rejected class path.
    """

    def __init__(self, class_path: str) -> None:
        super().__init__(class_path)
        self.class_path = class_path

    def __str__(self) -> str:
        return (
            f"{self.class_path} is not a built-in class, and loading does not import custom "
            "classes. Construct it in Python and pass the instance."
        )


def find_builtin_class(class_path: str) -> type | None:
    """Return the built-in backbone or head class at `class_path`, or None if there is none.

    Both the public path of a class and the path through its defining module are accepted.
    """
    components = class_path.split(".")
    public_path = ".".join([*components[:2], components[-1]])
    return BUILTIN_CLASSES.get(public_path)


def to_class_spec(value: str | ClassSpec) -> ClassSpec:
    """Return `value`, which is a spec or only a class path, as a spec."""
    return {"class_path": value} if isinstance(value, str) else value


def create_factory(
    spec: str | ClassSpec, extra_classes: Mapping[str, Callable[..., Any]] | None = None
) -> partial[Any]:
    """Return the class that `spec` names, with its `init_args` bound.

    List arguments are converted to tuples, and nested specs to factories.

    Args:
        spec: class path and constructor arguments.
        extra_classes: classes to allow besides the built-in backbones and heads, by class path.

    Raises:
        CustomClassError: if `spec` or a nested spec names a class outside the allowlist.
    """
    spec = to_class_spec(spec)
    class_path = spec["class_path"]
    constructor = find_builtin_class(class_path) or (extra_classes or {}).get(class_path)
    if constructor is None:
        raise CustomClassError(class_path)

    def convert_argument(value: Any) -> Any:
        if isinstance(value, dict):
            return create_factory(value, extra_classes)
        return tuple(value) if isinstance(value, list) else value

    kwargs = {name: convert_argument(value) for name, value in spec.get("init_args", {}).items()}
    return partial(constructor, **kwargs)
