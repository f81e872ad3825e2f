"""Tests of the parsers that are built from signatures, and of flag rendering in messages."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pytest

from motionfold.errors import InputError
from motionfold_experiments.cli.arguments import parse_arguments
from motionfold_experiments.cli.main import report_to_terminal
from motionfold_experiments.cli.messages import render_parameters
from motionfold_experiments.config import ExperimentConfig, load_config
from motionfold_experiments.parser import create_parser


def process_runs(
    runs: list[Path],
    config: ExperimentConfig | None = None,
    seeds: Sequence[int] = (),
    names: list[str] | None = None,
    center: tuple[float, float] | None = None,
    output_directory: str | Path | None = None,
    style: Literal["text", "csv"] = "text",
    json: bool = False,
):
    """Process some runs.

    Args:
        runs: the run directories.
        config: the overrides.
        seeds: 100% of them are written to `output_directory`.
        names: one per run.
        center: x and y.
        output_directory: a new directory.
        style: the output format.
        json: whether to print JSON.
    """


def parse_command_line(command_line):
    return parse_arguments(
        "process",
        process_runs,
        command_line.split(),
        positionals={"runs": "RUN"},
        flags={"output_directory": "--output"},
    )


def test_parser_returns_signature_defaults():
    assert parse_command_line("a") == {
        "runs": [Path("a")],
        "config": ExperimentConfig(),
        "seeds": [],
        "names": None,
        "center": None,
        "output_directory": None,
        "style": "text",
        "json": False,
    }


def test_parser_separates_command_arguments_from_overrides():
    parsed = parse_command_line(
        "--data.root /data a 1 --seeds 0 1 2 --trainer.max_epochs -1 --names 1.10 null --json "
        "--center -1 2.5 -c configs/demo.yaml --output=007 --style csv --data.root=x=y"
    )
    overrides = [("data.root", "/data"), ("trainer.max_epochs", "-1"), ("data.root", "x=y")]
    assert parsed == {
        "runs": [Path("a"), Path("1")],
        "config": load_config("configs/demo.yaml", overrides),
        "seeds": [0, 1, 2],
        "names": ["1.10", "null"],
        "center": [-1.0, 2.5],
        "output_directory": Path("007"),
        "style": "csv",
        "json": True,
    }


@pytest.mark.parametrize("command_line", ["", "a --seeds x", "a --style pdf", "a --center 1"])
def test_parser_rejects_invalid_arguments(command_line):
    with pytest.raises(SystemExit) as exit_info:
        parse_command_line(command_line)
    assert exit_info.value.code == 2


def test_help_shows_docstring_with_flags(capsys):
    with pytest.raises(SystemExit):
        parse_command_line("--help")
    help_text = " ".join(capsys.readouterr().out.split())
    assert "Process some runs." in help_text
    assert "100% of them are written to --output." in help_text


def test_terminal_renders_parameters_in_logs_and_errors(capsys):
    parse_command_line("a")
    with pytest.raises(SystemExit) as exit_info, report_to_terminal():  # noqa: PT012
        logging.getLogger("motionfold.data").info("Set `%s` 8.", "data.batch_size")
        raise InputError("`runs`, `output_directory`, `window`, `motionfold cache`")
    assert capsys.readouterr().out == "Set --data.batch_size 8.\n"
    expected_message = "motionfold: error: RUN, --output, `window`, `motionfold cache`"
    assert exit_info.value.code == expected_message


def test_every_config_key_is_rendered_as_flag():
    keys = list(create_parser().get_defaults().keys())
    assert "ops_backend" in keys
    for key in set(keys) - {"model", "data"}:
        assert render_parameters(f"`{key}`") == f"--{key}"
