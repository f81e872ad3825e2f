"""Recording of constructor arguments, so that a checkpoint can describe its modules."""

import inspect
from collections.abc import Collection
from typing import Any, Self

from torch import nn


class ConfigurableModule(nn.Module):
    """A module that records the arguments of its constructor call for `describe_module`."""

    _init_args: dict[str, Any]

    # __new__ sees the outermost call, and leaves the signature of __init__ to jsonargparse.
    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Create the instance, and record `args` and `kwargs` as plain data."""
        module = super().__new__(cls)
        init_args = dict(zip(_get_parameter_names(cls), args, strict=False)) | kwargs
        module._init_args = {name: to_plain_data(value) for name, value in init_args.items()}
        return module


def get_class_path(cls: type) -> str:
    """Return the dotted import path of `cls`."""
    return f"{cls.__module__}.{cls.__qualname__}"


def to_plain_data(value: Any) -> Any:
    """Convert `value` to built-in types, which `torch.load(weights_only=True)` accepts.

    Any other object, such as a factory function, becomes a dictionary with its `class_path`.
    """
    if value is None or type(value) in (bool, int, float, str):
        return value
    if hasattr(value, "tolist") and not isinstance(value, type):  # NumPy values and tensors.
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [to_plain_data(item) for item in value]
    if isinstance(value, dict):
        return {str(key): to_plain_data(item) for key, item in value.items()}
    return {"class_path": get_class_path(type(value))}


def describe_module(module: nn.Module, positional_count: int = 0) -> dict[str, Any]:
    """Return the `class_path` and `init_args` of `module`, in the form that a config uses.

    Args:
        module: a module. Unless it is a `ConfigurableModule`, only its class is described.
        positional_count: number of leading constructor parameters to omit, because the owner of
            the module supplies them.
    """
    return _describe_module(module, _get_parameter_names(type(module))[:positional_count])


def _describe_module(module: nn.Module, omitted_names: Collection[str]) -> dict[str, Any]:
    recorded_args = module._init_args if isinstance(module, ConfigurableModule) else {}
    submodules = dict(module.named_children())
    init_args = {name: value for name, value in recorded_args.items() if name not in omitted_names}
    for name, value in init_args.items():
        # A factory is opaque, so describe the submodule that it built. The parent module passes
        # the arguments that both constructors have.
        if isinstance(value, dict) and name in submodules:
            init_args[name] = _describe_module(submodules[name], _get_parameter_names(type(module)))
    return {"class_path": get_class_path(type(module)), "init_args": init_args}


def _get_parameter_names(cls: type[nn.Module]) -> list[str]:
    return list(inspect.signature(cls.__init__).parameters)[1:]
