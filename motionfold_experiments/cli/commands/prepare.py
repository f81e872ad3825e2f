"""The `prepare` command."""

from motionfold_experiments.cli.config_flags import parse_experiment_arguments
from motionfold_experiments.experiment import build_experiment


def run_command(arguments: list[str]) -> None:
    """Build the store of the dataset that `arguments` configure, and print its splits and path."""
    datamodule = build_experiment(parse_experiment_arguments("prepare", arguments)).datamodule
    datamodule.enable_full_file_check()
    print(datamodule.describe_splits())
    print(f"The store is {datamodule.store.directory}")
