"""The `motionfold slurm` command."""

from motionfold_experiments.batch_scripts import find_batch_scripts, get_batch_script_path
from motionfold_experiments.cli.arguments import parse_arguments

_DESCRIPTION = (
    'Print the path of an installed batch script: sbatch "$(motionfold slurm node)" --config RECIPE'
)


def run_command(arguments: list[str]) -> None:
    """Print the path of the batch script that `arguments` name."""
    kwargs = parse_arguments(
        "slurm",
        get_batch_script_path,
        arguments,
        positionals={"script_name": "NAME"},
        choices={"script_name": list(find_batch_scripts())},
        description=_DESCRIPTION,
    )
    print(get_batch_script_path(**kwargs))
