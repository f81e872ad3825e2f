"""The records of a sweep directory: sweep.json and table.json."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from motionfold.errors import InputError
from motionfold.runs.configs import find_changed_keys, remove_execution_keys
from motionfold.runs.identity import describe_source_changes
from motionfold.runs.records import FORMAT_VERSION, read_record
from motionfold.utils.atomic import write_json_atomically

SWEEP_FILENAME = "sweep.json"
TABLE_FILENAME = "table.json"

# sweep.json stores these two keys together with the hyperparameters.
_DATA_VERSION_KEY = "the dataset's files"
_WEIGHTS_HASH_KEY = "the pre-trained weights"


@dataclass(frozen=True)
class SweepRecord:
    """The content of sweep.json: one experiment and its planned runs.

    Attributes:
        run_names: directory names of the planned runs.
        hyperparameters: the config entries that define the experiment, by dotted key.
        data_version: version of the store. It is compared only if `dataset_hash` is None.
        pretrained_weights_hash: hash of the backbone weights that all runs start from, if any.
        dataset_hash: as in `RunIdentity`. None in the records of earlier releases.
        source_hashes: as in `RunIdentity`.
    """

    run_names: list[str]
    hyperparameters: dict[str, Any]
    data_version: str | None
    pretrained_weights_hash: str | None = None
    dataset_hash: str | None = None
    source_hashes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create an instance from the stored `record`."""
        hyperparameters = dict(record.get("settings", {}))
        data_version = hyperparameters.pop(_DATA_VERSION_KEY, None)
        weights_hash = hyperparameters.pop(_WEIGHTS_HASH_KEY, None)
        return cls(
            run_names=_get_names(record, "runs"),
            hyperparameters=hyperparameters,
            data_version=data_version,
            pretrained_weights_hash=weights_hash,
            dataset_hash=record.get("dataset"),
            source_hashes=dict(record.get("sources", {})),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the record that sweep.json stores, including the format version."""
        settings = self.hyperparameters | {_DATA_VERSION_KEY: self.data_version}
        if self.pretrained_weights_hash is not None:
            settings[_WEIGHTS_HASH_KEY] = self.pretrained_weights_hash
        record = {"format": FORMAT_VERSION, "runs": self.run_names, "settings": settings}
        if self.dataset_hash is not None:
            record |= {"dataset": self.dataset_hash, "sources": self.source_hashes}
        return record

    @classmethod
    def read(cls, sweep_directory: Path) -> Self:
        """Read sweep.json in `sweep_directory`."""
        return _read_typed_record(sweep_directory / SWEEP_FILENAME, cls.from_dict)

    def write(self, sweep_directory: Path) -> None:
        """Write sweep.json atomically in the existing `sweep_directory`."""
        write_json_atomically(sweep_directory / SWEEP_FILENAME, self.to_dict())

    def find_changes(
        self, current: "SweepRecord", matches_store_version: Callable[[str], bool]
    ) -> list[str]:
        """Return the keys of the hyperparameters, and the other inputs, that differ in `current`.

        Args:
            current: the record of the command that resumes this sweep.
            matches_store_version: returns whether the store with a version has the current data.
        """
        # The earliest records also contain some execution keys.
        saved_hyperparameters = remove_execution_keys(self.hyperparameters)
        changes = find_changed_keys(saved_hyperparameters, current.hyperparameters)
        if self.dataset_hash is not None:
            has_same_data = self.dataset_hash == current.dataset_hash
        else:
            has_same_data = bool(self.data_version and matches_store_version(self.data_version))
        if not has_same_data:
            changes.append(_DATA_VERSION_KEY)
        if self.pretrained_weights_hash != current.pretrained_weights_hash:
            changes.append(_WEIGHTS_HASH_KEY)
        return changes + describe_source_changes(self.source_hashes, current.source_hashes)


@dataclass(frozen=True)
class TableCell:
    """One experiment of a results table.

    Attributes:
        row: name of the method.
        column: name of the dataset, or an empty string.
        directory: sweep directory of the experiment, relative to the directory of table.json.
        paper_scores: the paper's results by metric name, in percent.
        note: footnote on `paper_scores`.
        baselines: names of the rows to compare with, in the same column.
    """

    row: str
    column: str
    directory: str
    paper_scores: dict[str, float] = field(default_factory=dict)
    note: str = ""
    baselines: list[str] = field(default_factory=list)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create an instance from the stored `record`."""
        return cls(
            row=_get_field(record, "row", str),
            column=_get_field(record, "column", str),
            directory=_get_field(record, "folder", str),
            paper_scores=dict(record.get("paper", {})),
            note=record.get("note", ""),
            baselines=list(record.get("baselines", [])),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the record that table.json stores for this cell."""
        return {
            "row": self.row,
            "column": self.column,
            "folder": self.directory,
            "paper": self.paper_scores,
            "note": self.note,
            "baselines": self.baselines,
        }


@dataclass(frozen=True)
class TableSpec:
    """The content of table.json: the results table that a sweep file defines.

    Attributes:
        title: title of the table.
        note: footnote on the entire table.
        metric_names: metrics to report for each cell.
        cells: the experiments, in row-major order.
    """

    title: str
    note: str
    metric_names: list[str]
    cells: list[TableCell]

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create an instance from the stored `record`."""
        return cls(
            title=_get_field(record, "title", str),
            note=_get_field(record, "note", str),
            metric_names=_get_names(record, "scores"),
            cells=[TableCell.from_dict(cell) for cell in _get_field(record, "cells", list)],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the record that table.json stores, including the format version."""
        return {
            "format": FORMAT_VERSION,
            "title": self.title,
            "note": self.note,
            "scores": self.metric_names,
            "cells": [cell.to_dict() for cell in self.cells],
        }

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read table.json in `directory`."""
        return _read_typed_record(directory / TABLE_FILENAME, cls.from_dict)

    def write(self, directory: Path) -> None:
        """Write table.json atomically in the existing `directory`."""
        write_json_atomically(directory / TABLE_FILENAME, self.to_dict())


def _read_typed_record[Record](path: Path, from_dict: Callable[[Any], Record]) -> Record:
    """Read `path` with `from_dict`, and convert a missing or mistyped field to an `InputError`."""
    record = read_record(path)
    try:
        return from_dict(record)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is corrupt, or was not written by a sweep: {cause}. Restore the file, or "
            "move it out of the directory."
        ) from error


def _get_field[Value](record: Mapping[str, Any], key: str, value_type: type[Value]) -> Value:
    value = record[key]
    if not isinstance(value, value_type):
        raise TypeError(f"{key!r} must be a {value_type.__name__}, got {type(value).__name__}")
    return value


def _get_names(record: Mapping[str, Any], key: str) -> list[str]:
    names = _get_field(record, key, list)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{key!r} must contain only strings")
    return names
