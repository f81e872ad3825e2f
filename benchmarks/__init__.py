"""Speed and memory against baselines. Run `python -m benchmarks --help`."""
