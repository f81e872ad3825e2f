"""Select and lock the output directory of a run, and record each start in it."""

import hashlib
import json
import os
import platform
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from glob import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import SoftFileLease

from motionfold import __version__
from motionfold.errors import InputError
from motionfold.runs.checkpoints import CheckpointMetadata
from motionfold.runs.configs import find_differing_keys, get_run_hyperparameters
from motionfold.runs.directory import (
    CONFIG_FILENAME,
    METRICS_FILENAME,
    STARTS_FILENAME,
    get_backup_checkpoint_path,
    get_last_checkpoint_path,
    read_config,
)
from motionfold.utils.atomic import write_bytes_atomically
from motionfold.utils.locks import lock_directory
from motionfold.utils.outputs import stage_files
from motionfold_experiments.installation import INSTALL_DIRECTORY, TOP_LEVEL_PACKAGES

DIRECTORY_PARAMETER = "trainer.default_root_dir"
_DIRECTORY_HINT = f"Choose another `{DIRECTORY_PARAMETER}`."
_RECORDED_PACKAGES = ("torch", "lightning", "numba", "numpy")
_EARLIER_METRICS_FILENAME = "earlier_metrics.json"
# The files that a run can replace, except its checkpoints.
_OUTPUT_FILENAMES = (
    CONFIG_FILENAME,
    METRICS_FILENAME,
    _EARLIER_METRICS_FILENAME,
    "predictions.csv",
    "pred.npy",
    "validation_pred.npy",
    "figures/confusion.png",
    "figures/timelines.png",
)


@dataclass(frozen=True)
class DirectoryState:
    """A `directory`, and the size and modification time of each run file in it, by path."""

    directory: Path
    file_signatures: dict[Path, tuple[int, int]]


def get_parent_run_directory(ckpt_path: str | None) -> Path | None:
    """Return the run directory that contains `ckpt_path`, or None if it is not in one."""
    if ckpt_path and Path(ckpt_path).parent.name == "checkpoints":
        return Path(ckpt_path).parents[1]
    return None


def select_training_directory(
    requested_directory: str | None, ckpt_path: str | None, name: str, config: dict[str, Any]
) -> Path:
    """Return the directory of a training run.

    Args:
        requested_directory: value of `trainer.default_root_dir`.
        ckpt_path: the checkpoint to resume. Its run directory is the default.
        name: prefix of the name of a directory under runs/.
        config: the resolved config. An interrupted run with this config is resumed.
    """
    parent_run_directory = get_parent_run_directory(ckpt_path)
    runs_directory = Path.cwd() / "runs"
    if requested_directory:
        directory = Path(requested_directory).expanduser().resolve()
    else:
        directory = (
            parent_run_directory
            or _find_interrupted_run(runs_directory, name, config)
            or runs_directory / make_unique_name(name)
        )
    return directory


def select_evaluation_directory(
    requested_directory: str | None, ckpt_path: str | None, name: str
) -> Path:
    """Return an output directory for an evaluation.

    Args:
        requested_directory: value of `trainer.default_root_dir`.
        ckpt_path: the evaluated checkpoint. The default is under evaluations/ in its run.
        name: prefix of the name of the default directory.
    """
    if requested_directory:
        directory = Path(requested_directory).expanduser().resolve()
    elif parent_run_directory := get_parent_run_directory(ckpt_path):
        directory = parent_run_directory / "evaluations" / make_unique_name(name)
    else:
        directory = Path.cwd() / "runs" / make_unique_name(name)
    return directory


def make_unique_name(prefix: str) -> str:
    """Return `prefix`, followed by a timestamp and a random suffix."""
    # The random module is seeded by the run, so it would repeat the suffix.
    return f"{prefix}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def read_directory_state(directory: Path) -> DirectoryState:
    """Return the state of `directory`. Read it before the checks that depend on its files."""
    paths = [directory / filename for filename in (STARTS_FILENAME, *_OUTPUT_FILENAMES)]
    file_signatures = {}
    for path in [*paths, get_last_checkpoint_path(directory)]:
        with suppress(FileNotFoundError, NotADirectoryError):
            file_status = path.stat()
            file_signatures[path] = (file_status.st_size, file_status.st_mtime_ns)
    return DirectoryState(directory, file_signatures)


def check_directory_unused(directory: Path) -> None:
    """Raise `InputError` if `directory` has a checkpoint, results, or files of the user."""
    run_paths = [
        get_last_checkpoint_path(directory),
        get_backup_checkpoint_path(directory),
        directory / METRICS_FILENAME,
    ]
    if any(map(Path.exists, run_paths)):
        raise InputError(f"{directory} already contains a run. {_DIRECTORY_HINT}")
    check_no_foreign_files(directory)


def check_no_foreign_files(directory: Path, checkpoint: dict[str, Any] | None = None) -> None:
    """Raise `InputError` if a run in `directory` could replace a file that no run wrote.

    Args:
        directory: the output directory.
        checkpoint: the checkpoint in `directory` that the run resumes, if any.
    """
    if (directory / STARTS_FILENAME).exists():
        return
    config_path = directory / CONFIG_FILENAME
    if checkpoint and config_path.is_file():  # A run may have been copied without starts.jsonl.
        saved_config_yaml = CheckpointMetadata.from_checkpoint(checkpoint).config_yaml
        if config_path.read_text("utf-8", "replace") == saved_config_yaml:
            return
    for filename in _OUTPUT_FILENAMES:
        if os.path.lexists(directory / filename):
            raise InputError(f"The run would overwrite {directory / filename}. {_DIRECTORY_HINT}")


@contextmanager
def lock_run_directory(checked_state: DirectoryState) -> Iterator[SoftFileLease]:
    """Create and lock a run directory, and verify that the checks of its files still hold.

    Args:
        checked_state: the state of the directory before those checks.
    """
    directory = checked_state.directory
    with lock_directory(directory) as lock:
        if read_directory_state(directory) != checked_state:
            raise InputError(
                f"Another process wrote to {directory} while this command was starting. Run the "
                f"command again, or choose another `{DIRECTORY_PARAMETER}`."
            )
        yield lock


def record_start(directory: Path, config_yaml: str, fields: dict[str, Any]) -> None:
    """Write `config_yaml` to `directory`, and append `fields` and the versions to starts.jsonl."""
    record = {
        "time": datetime.now().astimezone().isoformat(timespec="seconds"),
        **fields,
        "threads": torch.get_num_threads(),
        "code": _get_code_version(),
        "versions": {
            "motionfold": __version__,
            "python": platform.python_version(),
            **{package: version(package) for package in _RECORDED_PACKAGES},
        },
    }
    starts_path = directory / STARTS_FILENAME
    previous_records = starts_path.read_bytes() if starts_path.exists() else b""
    write_bytes_atomically(starts_path, previous_records + f"{json.dumps(record)}\n".encode())
    with stage_files(directory) as staging_directory:  # On a full disk, the metrics stay in place.
        (staging_directory / CONFIG_FILENAME).write_text(config_yaml, encoding="utf-8")
        if (directory / METRICS_FILENAME).exists():  # A finished run is being extended.
            (directory / METRICS_FILENAME).replace(directory / _EARLIER_METRICS_FILENAME)


def _find_interrupted_run(runs_directory: Path, name: str, config: dict[str, Any]) -> Path | None:
    """Return the newest run of `config` in `runs_directory` that is unfinished and unlocked."""
    identity = _get_run_identity(config)
    for directory in sorted(runs_directory.glob(f"{escape(name)}-*"), reverse=True):
        has_checkpoint = get_last_checkpoint_path(directory).exists()
        if has_checkpoint and not (directory / METRICS_FILENAME).exists():
            with suppress(InputError, OSError):
                if not find_differing_keys(_get_run_identity(read_config(directory)), identity):
                    with lock_directory(directory):
                        return directory
    return None


def _get_run_identity(config: dict[str, Any]) -> dict[str, Any]:
    input_paths = {
        "data_root": config["data"]["init_args"]["root"],
        "pretrained_path": config.get("pretrained"),
    }
    return get_run_hyperparameters(config) | input_paths


def _get_code_version() -> dict[str, str]:
    """Return a hash of the installed source files and, in a git clone, the commit."""
    hasher = hashlib.sha256()
    for package in ("motionfold", "motionfold_experiments", *TOP_LEVEL_PACKAGES):
        for path in sorted((INSTALL_DIRECTORY / package).rglob("*.py")):
            hasher.update(path.read_bytes())
    code_version = {"digest": hasher.hexdigest()[:12]}
    if (INSTALL_DIRECTORY / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(INSTALL_DIRECTORY), "rev-parse", "HEAD"]
            code_version["commit"] = subprocess.check_output(command, text=True).strip()
    return code_version
