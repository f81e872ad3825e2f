"""Dispatch to the module of a command. Nothing heavy is imported before the command is known."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from motionfold.errors import InputError
from motionfold.utils.os_errors import convert_os_errors
from motionfold_experiments.cli.messages import FlagFormatter, render_parameters, set_command_flags
from motionfold_experiments.cli.streams import (
    CLOSED_PIPE_EXIT_CODE,
    StdoutHandler,
    allow_unencodable_output,
    flush_or_discard_stdout,
    is_closed_stdout_error,
)
from motionfold_experiments.installation import import_top_level_packages

COMMANDS = {
    "fit": "train a recipe, then evaluate it on the test split",
    "validate": "evaluate a checkpoint on the validation split",
    "test": "evaluate a checkpoint on the test split",
    "predict": "write a checkpoint's prediction for each test video",
    "prepare": "build a dataset's store before training",
    "sweep": "run a recipe, or a table of recipes, over folds and seeds",
    "report": "tabulate runs as text, Markdown, CSV, LaTeX or an HTML page",
    "study": "analyze trained runs: noise, feature response, reconstruction, efficiency and more",
    "inspect": "check a dataset against a recipe: counts, scale, background, radius",
    "export": "write a run's model as safetensors and JSON",
    "import": "convert a checkpoint of the original MotionPDE implementation to an export",
    "classify": "classify raw videos with an exported model",
    "slurm": "print the path of a batch script",
    "dashboard": "build a Weights & Biases workspace",
    "cache": "list or remove prepared stores",
    "generate": "write a small synthetic dataset in the layout of a real one",
}
_COMMANDS_WITHOUT_LIGHTNING = ("report", "classify", "slurm", "dashboard", "cache", "generate")


def main(arguments: list[str] | None = None) -> None:
    """Run the command that `arguments` names. The default is `sys.argv[1:]`."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="motionfold",
        description="Recognize motion in 3D. Try: motionfold fit --config configs/demo.yaml",
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary, add_help=False)
    command = parser.parse_args(arguments[:1]).command

    if command not in _COMMANDS_WITHOUT_LIGHTNING:
        # DDP would warn about find_unused_parameters, which exact resuming needs.
        os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
        import_top_level_packages()
    set_command_flags({})
    with report_to_terminal():
        import_module(f"motionfold_experiments.cli.commands.{command}").run_command(arguments[1:])


@contextmanager
def report_to_terminal() -> Iterator[None]:
    """Print log messages to stdout, and exit with a one-line message on an `InputError`.

    An `OSError` is reported likewise, except that a closed stdout exits without a message.
    """
    logger = logging.getLogger("motionfold")
    original_handlers = logger.handlers
    original_propagate = logger.propagate
    original_level = logger.level
    allow_unencodable_output()
    handler = StdoutHandler()
    handler.setFormatter(FlagFormatter())
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    try:
        with convert_os_errors():
            yield
            sys.stdout.flush()
    except InputError as error:
        if is_closed_stdout_error(error):
            sys.exit(CLOSED_PIPE_EXIT_CODE)
        sys.exit(f"motionfold: error: {render_parameters(str(error))}")
    finally:
        flush_or_discard_stdout()
        logger.handlers = original_handlers
        logger.propagate = original_propagate
        logger.setLevel(original_level)
