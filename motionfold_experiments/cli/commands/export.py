"""The `export` command."""

from motionfold_experiments.cli.arguments import parse_arguments
from motionfold_experiments.export import export_run


def run_command(arguments: list[str]) -> None:
    """Export the run that `arguments` name, and print the output directory."""
    positionals = {"run": "RUN", "output_directory": "DIR"}
    result = export_run(**parse_arguments("export", export_run, arguments, positionals=positionals))
    subject = " an unfinished run" if result.is_run_unfinished else ""
    print(f"Exported{subject} to {result.output_directory}")
