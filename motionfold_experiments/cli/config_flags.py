"""Convert `--config` and the flags of `fit` into an `ExperimentConfig`."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from motionfold.errors import InputError
from motionfold_experiments.config import ExperimentConfig, load_config


@dataclass(frozen=True)
class SplitArguments:
    """The arguments of a command, separated by their destination.

    Attributes:
        config_paths: the value of each -c or --config.
        overrides: the (key, value) of each flag that is a config key.
        command_arguments: the command's flags, their values and the positional arguments.
    """

    config_paths: list[str] = field(default_factory=list)
    overrides: list[tuple[str, str]] = field(default_factory=list)
    command_arguments: list[str] = field(default_factory=list)


def split_arguments(arguments: list[str], command_flags: Collection[str] = ()) -> SplitArguments:
    """Separate `arguments`. Each long flag that is not in `command_flags` is a config key."""
    result = SplitArguments()
    remaining = list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if argument.startswith("-c"):  # -c PATH, -c=PATH or -cPATH.
            attached_path = argument.removeprefix("-c").removeprefix("=")
            argument = f"--config={attached_path}" if attached_path else "--config"
        flag, separator, value = argument.partition("=")
        if not flag.startswith("--") or flag in command_flags:
            result.command_arguments.append(argument)
            continue
        key = flag.removeprefix("--")
        if not separator:
            if remaining and not remaining[0].startswith(("--", "-c")):
                value = remaining.pop(0)
            elif not _is_information_request(key):
                raise InputError(f"{flag} expects a value.")
        if key == "config":
            result.config_paths.append(value)
        else:
            result.overrides.append((key, value))
    return result


def parse_experiment_arguments(command: str, arguments: list[str]) -> ExperimentConfig:
    """Return the config in the `arguments` of a `command` that has only the flags of `fit`."""
    split = split_arguments(["--help" if argument == "-h" else argument for argument in arguments])
    if split.command_arguments:
        raise InputError(
            f"Unrecognized arguments: {' '.join(split.command_arguments)} "
            f"(see `motionfold {command} --help`)"
        )
    config = load_config(split.config_paths, split.overrides)
    requests = [key for key in config.override_keys if _is_information_request(key)]
    # With a checkpoint, --print_config is handled later, when its saved config has been added.
    if "help" in requests or (requests and not config.ckpt_path):
        _print_information(command, config)
    return config


def require_ckpt_path(command: str, config: ExperimentConfig) -> Path:
    """Return the `ckpt_path` of `config`, or raise `InputError` because `command` needs it."""
    if config.ckpt_path is None:
        raise InputError(f"{command} needs `ckpt_path`, such as RUN/checkpoints/last.ckpt.")
    return config.ckpt_path


def _is_information_request(key: str) -> bool:
    """Return whether the flag `key` makes the config parser print and exit."""
    return key.rpartition(".")[2] in ("help", "print_config")


def _print_information(command: str, config: ExperimentConfig) -> None:
    from motionfold_experiments.cli.main import COMMANDS
    from motionfold_experiments.parser import create_parser, parse_config

    parse_config(create_parser(prog=f"motionfold {command}", description=COMMANDS[command]), config)
