"""The Python API for experiments. Each command of the `motionfold` program calls one function.

The functions are imported on first use, so that `motionfold --help` does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from motionfold_experiments.installation import import_top_level_packages

if TYPE_CHECKING:
    from motionfold_experiments.config import load_config
    from motionfold_experiments.export import export_run
    from motionfold_experiments.runner import evaluate_run, fit_model, predict_split
    from motionfold_experiments.sweeps import run_sweep

__all__ = ["evaluate_run", "export_run", "fit_model", "load_config", "predict_split", "run_sweep"]
_MODULE_NAMES = {
    "evaluate_run": "runner",
    "export_run": "export",
    "fit_model": "runner",
    "load_config": "config",
    "predict_split": "runner",
    "run_sweep": "sweeps",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name != "load_config":  # The only function that does not need Lightning.
        import_top_level_packages()
    return getattr(import_module(f"{__name__}.{_MODULE_NAMES[name]}"), name)
