"""The `motionfold dashboard` command."""

from motionfold_experiments.cli.arguments import parse_arguments
from motionfold_experiments.dashboard import save_dashboard


def run_command(arguments: list[str]) -> None:
    """Save the wandb workspace that `arguments` describe, and print its URL."""
    url = save_dashboard(**parse_arguments("dashboard", save_dashboard, arguments))
    print(f"The dashboard is at {url}")
