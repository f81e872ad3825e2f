"""Build the parser of a command from the signature and the docstring of a function.

It uses argparse, because importing jsonargparse would double the start-up time of light commands,
and because a path or a name must not be parsed as YAML.
"""

import inspect
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

import docstring_parser

from motionfold_experiments.cli.messages import render_parameters, set_command_flags

type Function = Callable[..., Any]

# These parameters receive --config and the flags of fit.
_CONFIG_PARAMETERS = ("config", "config_paths", "overrides")
_CONFIG_EPILOG = "It also accepts -c/--config RECIPE and the flags of fit, such as --data.root DIR."


def parse_arguments(
    command: str,
    function: Function | Sequence[Function],
    arguments: list[str],
    *,
    positionals: Mapping[str, str] = {},
    flags: Mapping[str, str | Sequence[str]] = {},
    metavars: Mapping[str, str | tuple[str, ...]] = {},
    choices: Mapping[str, Collection[Any]] = {},
    skip: Collection[str] = (),
    description: str | None = None,
) -> dict[str, Any]:
    """Parse command-line arguments into the keyword arguments of a function.

    A bool parameter is a switch, and a sequence takes space-separated values. A parameter named
    `config` receives an `ExperimentConfig` made from --config and all unknown flags. Parameters
    named `config_paths` and `overrides` receive those unprocessed.

    Args:
        command: the words after "motionfold" in the usage line.
        function: its signature and Google-style docstring define the arguments. Several functions
            define the union of their parameters; see `select_arguments`.
        arguments: the command-line arguments after `command`.
        positionals: the metavar of each positional parameter, in order.
        flags: the flag, or flags, of each parameter whose flag is not "--" and its name.
        metavars: the placeholder of a flag's value in the help text, by parameter.
        choices: the valid values, by parameter.
        skip: the parameters that have no argument.
        description: the help text. The default is the docstring of the first function.
    """
    functions = list(function) if isinstance(function, Sequence) else [function]
    owners = {  # A parameter of several functions is defined by the last one.
        name: owner
        for owner in functions
        for name in inspect.signature(owner).parameters
        if name not in skip
    }
    config_parameters = [name for name in _CONFIG_PARAMETERS if owners.pop(name, None)]
    option_strings = {
        name: _get_option_strings(name, flags) for name in owners if name not in positionals
    }
    set_command_flags(
        {
            "config_paths": "--config",
            **positionals,
            **{name: strings[0] for name, strings in option_strings.items()},
        }
    )

    parser = ArgumentParser(
        prog=f"motionfold {command}",
        description=render_parameters(description or _get_description(functions[0])),
        epilog=_CONFIG_EPILOG if config_parameters else None,
        allow_abbrev=False,
    )
    for name in [*positionals, *option_strings]:
        kwargs = _build_argument_kwargs(owners[name], name, is_positional=name in positionals)
        if name in choices:
            kwargs["choices"] = list(choices[name])
        if name in positionals:
            parser.add_argument(name, metavar=positionals[name], **kwargs)
            continue
        if name in metavars:
            kwargs["metavar"] = metavars[name]
        parser.add_argument(*option_strings[name], dest=name, **kwargs)

    if not config_parameters:
        return vars(parser.parse_args(arguments))
    # These import the YAML reader, which a command without a config does not need.
    from motionfold_experiments.cli.config_flags import split_arguments
    from motionfold_experiments.config import load_config

    command_flags = [flag for strings in option_strings.values() for flag in strings]
    split = split_arguments(arguments, ["--help", *command_flags])
    parsed = vars(parser.parse_args(split.command_arguments))
    if "config" in config_parameters:
        parsed["config"] = load_config(split.config_paths, split.overrides)
    if "config_paths" in config_parameters:
        if not split.config_paths:
            parser.error("the following arguments are required: -c/--config")
        parsed["config_paths"] = split.config_paths
    if "overrides" in config_parameters:
        parsed["overrides"] = split.overrides
    return parsed


def select_arguments(function: Function, parsed: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `parsed` that are parameters of `function`."""
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in parsed.items() if name in parameters}


def _get_option_strings(name: str, flags: Mapping[str, str | Sequence[str]]) -> list[str]:
    strings = flags.get(name, f"--{name}")
    return [strings] if isinstance(strings, str) else list(strings)


def _parse_docstring(function: Function) -> docstring_parser.Docstring:
    return docstring_parser.parse(function.__doc__ or "", docstring_parser.DocstringStyle.GOOGLE)


def _get_description(function: Function) -> str:
    docstring = _parse_docstring(function)
    return " ".join(filter(None, [docstring.short_description, docstring.long_description]))


def _build_argument_kwargs(function: Function, name: str, is_positional: bool) -> dict[str, Any]:
    """Return the keyword arguments of `add_argument` for the parameter `name` of `function`."""
    parameter = inspect.signature(function).parameters[name]
    descriptions = {item.arg_name: item.description for item in _parse_docstring(function).params}
    help_text = render_parameters(descriptions.get(name) or "").replace("%", "%%")
    value_type = _simplify_type(_resolve_annotation(function, parameter))
    if value_type is bool:
        return {"action": "store_true", "help": help_text}

    kwargs: dict[str, Any] = {"help": help_text}
    if parameter.default is not parameter.empty:
        default = parameter.default
        kwargs["default"] = list(default) if isinstance(default, tuple) else default
        if default not in (None, (), ""):
            kwargs["help"] = f"{help_text} (default: %(default)s)"
    elif not is_positional:
        kwargs["required"] = True
    container_type = get_origin(value_type)
    if container_type in (list, tuple, Sequence, Collection):
        item_types = get_args(value_type)
        has_fixed_length = container_type is tuple and Ellipsis not in item_types
        kwargs["nargs"] = len(item_types) if has_fixed_length else "+"
        value_type = _simplify_type(item_types[0])
    if get_origin(value_type) is Literal:
        kwargs["choices"] = list(get_args(value_type))
    else:
        kwargs["type"] = value_type
    return kwargs


def _resolve_annotation(function: Function, parameter: inspect.Parameter) -> Any:
    # The annotations of other parameters may name types that are imported only for type checking.
    annotated = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    return get_type_hints(annotated, vars(sys.modules[function.__module__]))[parameter.name]


def _simplify_type(annotation: Any) -> Any:
    """Return the member of the union `annotation` that the command line parses values as."""
    if isinstance(annotation, TypeAliasType):
        return _simplify_type(annotation.__value__)
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    members = [_simplify_type(member) for member in get_args(annotation) if member is not NoneType]
    sequence_types = [member for member in members if get_origin(member) not in (None, Literal)]
    if sequence_types:
        return sequence_types[0]
    return Path if Path in members else members[0]
