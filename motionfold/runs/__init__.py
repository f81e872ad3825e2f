"""The files that runs and sweeps write. Only the `checkpoints` module imports torch."""
