"""Motion recognition in 3D, in plain PyTorch.

Public names are imported on first access, so that file readers and their worker processes do not
import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from motionfold import backbones, ops
    from motionfold.backbones.validation import check_backbone
    from motionfold.inference.model import load
    from motionfold.inference.predictor import classify, timeline
    from motionfold.motionpde import MotionPDE

__version__ = "0.3.0"
__all__ = ["MotionPDE", "backbones", "check_backbone", "classify", "load", "ops", "timeline"]

_DEFINING_MODULES = {
    "MotionPDE": "motionfold.motionpde",
    "check_backbone": "motionfold.backbones.validation",
    "classify": "motionfold.inference.predictor",
    "load": "motionfold.inference.model",
    "timeline": "motionfold.inference.predictor",
}


def __getattr__(name: str) -> Any:
    if name in _DEFINING_MODULES:
        return getattr(import_module(_DEFINING_MODULES[name]), name)
    if name in __all__:
        return import_module(f"motionfold.{name}")
    raise AttributeError(f"module 'motionfold' has no attribute {name!r}")
