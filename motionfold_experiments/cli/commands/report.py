"""The `motionfold report` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from motionfold.errors import InputError
from motionfold.reports.report import load_report
from motionfold_experiments.cli.arguments import parse_arguments


def run_command(arguments: list[str]) -> None:
    """Print or write the report of the runs that `arguments` name."""
    kwargs = parse_arguments(
        "report",
        print_report,
        arguments,
        positionals={"directories": "RUN"},
        flags={"as_json": "--json", "table_format": "--format", "output_directory": "--output"},
        metavars={"output_directory": "DIR"},
    )
    print_report(**kwargs)


def print_report(
    directories: Sequence[Path],
    as_json: bool = False,
    table_format: Literal["markdown", "csv", "latex"] | None = None,
    output_directory: Path | None = None,
) -> None:
    """Summarize runs over folds and seeds. Runs with equal hyperparameters form one experiment.

    Args:
        directories: run directories, or directories that contain runs.
        as_json: print JSON, with scores from 0 to 1.
        table_format: print the tables in this format.
        output_directory: directory in which to write report.md, .csv, .tex and .html.
    """
    if sum(map(bool, [as_json, table_format, output_directory])) > 1:
        raise InputError("`as_json`, `table_format` and `output_directory` are mutually exclusive.")
    report = load_report(directories)
    if output_directory:
        file_names = [path.name for path in report.write(output_directory)]
        print(f"Wrote {', '.join(file_names)} in {output_directory}\n")
    print(report.render("json" if as_json else table_format or "text"), end="")
