"""The `fit` command."""

from motionfold_experiments.cli.config_flags import parse_experiment_arguments
from motionfold_experiments.cli.main import report_to_terminal
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.runner import fit_model


def run_command(arguments: list[str]) -> None:
    """Train the experiment that `arguments` configure, and print its metrics."""
    fit_and_print(parse_experiment_arguments("fit", arguments))


def fit_and_print(config: ExperimentConfig) -> None:
    """Train `config` with the output of the `fit` command, also in a sweep's worker process."""
    with report_to_terminal():
        if summary := fit_model(config).summary:
            print(summary)
