"""Render the parameter names in library messages as command-line flags."""

import logging
import re
from collections.abc import Mapping
from typing import override

_PARAMETER_PATTERN = re.compile(r"`([A-Za-z_][\w.]*)`")
_CONFIG_SECTIONS = ("data.", "model.", "trainer.")
_TOP_LEVEL_KEYS = (
    "config",
    "seed_everything",
    "ckpt_path",
    "test_after_fit",
    "pretrained",
    "new_geometry",
    "checkpoint_minutes",
    "wandb",
    "wandb_group",
    "trust_classes",
    "wandb_upload_data",
    "ops_backend",
    "gpu_precision",
)
_command_flags: dict[str, str] = {}


def set_command_flags(flags: Mapping[str, str]) -> None:
    """Set `flags`, the flag or metavar of each parameter of the running command."""
    _command_flags.clear()
    _command_flags.update(flags)


def render_parameters(text: str) -> str:
    """Return `text` with each backticked config key or command parameter replaced by its flag."""
    return _PARAMETER_PATTERN.sub(_render_parameter, text)


class FlagFormatter(logging.Formatter):
    """Formats a log record with its parameter names rendered as flags."""

    @override
    def format(self, record: logging.LogRecord) -> str:
        return render_parameters(super().format(record))


def _render_parameter(match: re.Match[str]) -> str:
    name = match[1]
    if name in _command_flags:
        return _command_flags[name]
    if name.startswith(_CONFIG_SECTIONS) or name in _TOP_LEVEL_KEYS:
        return f"--{name}"
    return match[0]
