"""The classes that a stored config may name without the user's consent."""

from lightning.pytorch import callbacks as lightning_callbacks

import datamodules
import lightning_modules
from lightning_modules.model_config import MODEL_CLASSES

# None of these writes a file or connects to a host, except ModelCheckpoint; see `stored_config`.
_CALLBACK_NAMES = (
    "EarlyStopping",
    "GradientAccumulationScheduler",
    "LearningRateMonitor",
    "ModelCheckpoint",
    "ModelSummary",
    "RichModelSummary",
    "RichProgressBar",
    "TQDMProgressBar",
    "Timer",
)


def _list_class_paths(cls: type) -> list[str]:
    """Return the path of `cls` through its defining module, and through each parent package."""
    components = cls.__module__.split(".")
    return [".".join([*components[: index + 1], cls.__name__]) for index in range(len(components))]


_CLASSES = [
    *MODEL_CLASSES,
    *(getattr(lightning_modules, name) for name in lightning_modules.__all__),
    *(getattr(datamodules, name) for name in datamodules.__all__),
    *(getattr(lightning_callbacks, name) for name in _CALLBACK_NAMES),
]
_CLASSES_BY_PATH = {path: cls for cls in _CLASSES for path in _list_class_paths(cls)}


def find_allowlisted_class(class_path: str) -> type | None:
    """Return the allowlisted class at `class_path`, or None. Nothing is imported."""
    return _CLASSES_BY_PATH.get(class_path)


def is_same_class(first_path: str, second_path: str) -> bool:
    """Return whether `first_path` and `second_path`, which may be short names, name one class."""
    if "." not in first_path or "." not in second_path:
        return first_path.rpartition(".")[2] == second_path.rpartition(".")[2]
    first_class = find_allowlisted_class(first_path) or first_path
    return first_class == (find_allowlisted_class(second_path) or second_path)
