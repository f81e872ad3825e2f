"""The `motionfold generate` command."""

from motionfold.datasets.synthetic import WRITERS
from motionfold_experiments.cli.arguments import parse_arguments
from motionfold_experiments.generation import generate_dataset


def run_command(arguments: list[str]) -> None:
    """Write the synthetic dataset that `arguments` name, and print how to use it."""
    kwargs = parse_arguments(
        "generate",
        generate_dataset,
        arguments,
        positionals={"dataset_name": "DATASET", "output_directory": "DIR"},
        flags={"num_repetitions": "--takes"},
        metavars={"num_repetitions": "N"},
        choices={"dataset_name": list(WRITERS)},
    )
    generate_dataset(**kwargs)
    print(f"Wrote synthetic data. Use it with --data.root {kwargs['output_directory']}")
