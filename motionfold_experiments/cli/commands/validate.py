"""The `validate` command."""

from motionfold_experiments.cli.config_flags import parse_experiment_arguments, require_ckpt_path
from motionfold_experiments.runner import evaluate_run


def run_command(arguments: list[str]) -> None:
    """Evaluate the checkpoint in `arguments` on the validation split, and print its metrics."""
    config = parse_experiment_arguments("validate", arguments)
    result = evaluate_run(require_ckpt_path("validate", config), config, split="val")
    if result.summary:
        print(result.summary)
