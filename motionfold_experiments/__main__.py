"""Entry point of `python -m motionfold_experiments`."""

from motionfold_experiments.cli.main import main

if __name__ == "__main__":
    main()
