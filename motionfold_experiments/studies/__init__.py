"""Analyses of trained runs. Each study returns its data, and saves it with a figure."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

STUDY_NAMES = ("noise", "response", "reconstruction", "confusion", "efficiency", "embedding")


def get_study_function(study_name: str) -> Callable[..., Any]:
    """Import the module of a study, and return its `run_<name>_study` function.

    Args:
        study_name: name of the study.
    """
    return getattr(import_module(f"{__name__}.{study_name}"), f"run_{study_name}_study")
