"""The `predict` command."""

from motionfold_experiments.cli.config_flags import parse_experiment_arguments, require_ckpt_path
from motionfold_experiments.runner import predict_split


def run_command(arguments: list[str]) -> None:
    """Write the predictions of the checkpoint in `arguments`, and print their path."""
    config = parse_experiment_arguments("predict", arguments)
    result = predict_split(require_ckpt_path("predict", config), config)
    if result.predictions_path:
        print(f"Predictions are in {result.predictions_path}")
