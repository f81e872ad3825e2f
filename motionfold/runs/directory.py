"""The layout of a run directory, and the status and results that its files record."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from motionfold.runs.records import read_record
from motionfold.utils.hashing import DIGEST_LENGTH

CONFIG_FILENAME = "config.yaml"
METRICS_FILENAME = "metrics.json"
STARTS_FILENAME = "starts.jsonl"
FAILURE_FILENAME = "failed.txt"  # A sweep writes it, and removes it when it retries the run.

RunStatus = Literal["finished", "partial", "unfinished", "failed"]


def get_last_checkpoint_path(run_directory: Path) -> Path:
    """Return the path of the most recent checkpoint in `run_directory`."""
    return run_directory / "checkpoints" / "last.ckpt"


def get_backup_checkpoint_path(run_directory: Path) -> Path:
    """Return the path of the checkpoint in `run_directory` to use if the last one is corrupt.

    A finished run has no backup checkpoint.
    """
    return run_directory / "checkpoints" / "previous.ckpt"


def read_config(run_directory: Path) -> dict[str, Any]:
    """Read the resolved config of the run in `run_directory`."""
    return read_record(run_directory / CONFIG_FILENAME)


def read_metrics(run_directory: Path) -> dict[str, Any] | None:
    """Read the metrics of the run in `run_directory`, or return None if it has written none."""
    path = run_directory / METRICS_FILENAME
    return read_record(path) if path.exists() else None


def read_store_version(run_directory: Path) -> str | None:
    """Return the version of the store that the run in `run_directory` last used, if recorded."""
    try:
        last_line = (run_directory / STARTS_FILENAME).read_bytes().splitlines()[-1]
        store_path = json.loads(last_line)["store"]
    except (OSError, ValueError, LookupError):
        return None
    # The name of a cached or staged store ends with its version.
    match = re.search(rf"-([0-9a-f]{{{DIGEST_LENGTH}}})$", store_path)
    return match[1] if match else None


def get_run_status(run_directory: Path) -> RunStatus:
    """Return the status of the run in `run_directory`, which does not have to exist."""
    metrics = read_metrics(run_directory)
    if metrics is None:
        return "failed" if (run_directory / FAILURE_FILENAME).exists() else "unfinished"
    return "partial" if metrics["partial"] else "finished"


@dataclass(frozen=True)
class SplitResults:
    """The results of a run on one split.

    Attributes:
        split: "test" or "val".
        metrics: the metrics of that split, without the split prefix in their keys.
    """

    split: str
    metrics: dict[str, Any]

    @property
    def confusion(self) -> np.ndarray:
        """The confusion matrix (classes, classes), with a row for each true class."""
        return np.array(self.metrics["confusion"])

    @property
    def unit(self) -> str:
        """The unit that the confusion matrix counts: "frames" or "videos"."""
        return "frames" if "frames" in self.metrics else "videos"


def find_split_results(metrics: dict[str, Any]) -> SplitResults | None:
    """Return the test results in `metrics`, or else the validation results.

    Return None if neither split has a confusion matrix.
    """
    for split in ("test", "val"):
        prefix = f"{split}/"
        if f"{prefix}confusion" in metrics:
            split_metrics = {
                key.removeprefix(prefix): value
                for key, value in metrics.items()
                if key.startswith(prefix)
            }
            return SplitResults(split, split_metrics)
    return None


@dataclass(frozen=True)
class Run:
    """A run that has started.

    Attributes:
        directory: the run directory.
        config: content of config.yaml.
        metrics: content of metrics.json, or None if the run has not written it.
    """

    directory: Path
    config: dict[str, Any]
    metrics: dict[str, Any] | None

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the config and the metrics of the run in `directory`."""
        return cls(directory, read_config(directory), read_metrics(directory))

    @property
    def seed(self) -> int:
        """The random seed of the run."""
        return self.config["seed_everything"]

    @property
    def fold(self) -> int:
        """The index of the run's fold."""
        return self.config["data"]["init_args"].get("fold", 0)

    @property
    def status(self) -> RunStatus:
        """The current status of the run."""
        return get_run_status(self.directory)

    @property
    def pretraining_hash(self) -> str | None:
        """The experiment hash of the pre-training that the finished run started from, if any."""
        return (self.metrics or {}).get("pretrained", {}).get("experiment")
