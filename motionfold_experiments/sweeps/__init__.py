"""Run an experiment, or a table of experiments, over folds and seeds."""

from motionfold_experiments.installation import import_top_level_packages

# The fork server of the worker processes starts by importing this package, so a user's module
# named callbacks could otherwise shadow the built-in package there.
import_top_level_packages()

from motionfold_experiments.sweeps.runner import SweepResult, run_sweep  # noqa: E402

__all__ = ["SweepResult", "run_sweep"]
