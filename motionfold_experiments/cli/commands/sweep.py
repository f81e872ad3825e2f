"""The `motionfold sweep` command."""

import re
import sys
from collections.abc import Sequence
from typing import Any

from motionfold.errors import InputError
from motionfold_experiments.cli.arguments import parse_arguments, select_arguments
from motionfold_experiments.cli.commands.fit import fit_and_print
from motionfold_experiments.config import Overrides, load_config
from motionfold_experiments.sweeps import run_sweep
from motionfold_experiments.sweeps.executor import SweepInterrupted
from motionfold_experiments.sweeps.sweep_file import is_sweep_file

_DESCRIPTION = (
    "Train a recipe, or the table of a sweep file, for each fold and seed, then print the report. "
    "The first --config is the recipe or the sweep file. With the same --output, a sweep skips its "
    "finished runs and resumes the others."
)


def run_command(arguments: list[str]) -> None:
    """Run the sweep that `arguments` configure, and print its report."""
    parsed = parse_arguments(
        "sweep",
        (run_sweep, _convert_arguments),
        arguments,
        flags={"output_directory": "--output", "max_concurrency": "--jobs", "shard": "--part"},
        metavars={
            "folds": "FOLD",
            "seeds": "SEED",
            "output_directory": "DIR",
            "max_concurrency": "N",
            "roots": "DATA=DIR",
            "rows": "NAME",
            "columns": "NAME",
            "shard": "K/N",
        },
        skip=["config", "sweep_path", "shard_index", "shard_count", "fit_function"],
        description=_DESCRIPTION,
    )
    kwargs = select_arguments(run_sweep, parsed)
    kwargs |= _convert_arguments(**select_arguments(_convert_arguments, parsed))
    try:
        result = run_sweep(**kwargs, fit_function=fit_and_print)
    except SweepInterrupted:
        print(
            "Interrupted. To resume, run the same command with the same --output.", file=sys.stderr
        )
        raise
    print(result.report.render(), end="")
    if result.failed_run_directories:
        raise InputError(
            f"{len(result.failed_run_directories)} of {len(result.run_directories)} runs failed. "
            f"To retry them, add --output {result.output_directory}."
        )


def _convert_arguments(
    config_paths: list[str], overrides: Overrides, roots: Sequence[str] = (), shard: str = "0/1"
) -> dict[str, Any]:
    """Return the arguments of `run_sweep` that have another form on the command line.

    Args:
        config_paths: a recipe or a sweep file, followed by any number of recipes.
        overrides: config overrides for every run.
        roots: root directory of each dataset that the sweep file names.
        shard: execute only shard K of N, where K is zero-based.
    """
    shard_match = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not shard_match or int(shard_match[1]) >= int(shard_match[2]):
        raise InputError(f"`shard` must be K/N with K from 0 to N - 1, got {shard}.")
    for pair in roots:
        if "=" not in pair:
            raise InputError(f"`roots` takes DATA=DIR pairs such as msr=/data/msr, got {pair}.")
    sweep_path = config_paths[0] if is_sweep_file(config_paths[0]) else None
    return {
        "config": load_config(config_paths[1:] if sweep_path else config_paths, overrides),
        "sweep_path": sweep_path,
        "roots": dict(pair.split("=", 1) for pair in roots),
        "shard_index": int(shard_match[1]),
        "shard_count": int(shard_match[2]),
    }
