"""Time operators, loading, training steps and inference against their baselines."""

import argparse
from pathlib import Path

import torch

from benchmarks.config import create_benchmark_config, describe_machine
from benchmarks.suite import SECTIONS


def main() -> None:
    """Run the sections that the command line selects, and print one line per comparison."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument(
        "--msr", type=Path, help="MSR-Action3D directory (default: generated videos)"
    )
    parser.add_argument("--models", default="", help="regular expression that selects models")
    parser.add_argument("--device", choices=["cpu", "cuda"])
    parser.add_argument("--batch", type=int, help="batch size (default: 2, or 8 on a large GPU)")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="smoke test with tiny inputs")
    options = parser.parse_args()
    with create_benchmark_config(
        device=options.device or ("cuda" if torch.cuda.is_available() else "cpu"),
        msr_directory=options.msr,
        smoke_test=options.quick,
        round_count=options.rounds,
        batch_size=options.batch,
        model_pattern=options.models,
    ) as config:
        print(describe_machine(config))
        for section in options.only:
            for comparison in SECTIONS[section](config):
                print(comparison, flush=True)


if __name__ == "__main__":
    main()
