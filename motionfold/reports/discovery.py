"""Discovery of the runs and sweeps under a set of directories."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from motionfold.errors import InputError
from motionfold.runs.directory import CONFIG_FILENAME, STARTS_FILENAME
from motionfold.runs.sweeps import SWEEP_FILENAME, TABLE_FILENAME, SweepRecord


@dataclass(frozen=True)
class RunIndex:
    """The resolved paths of the runs and tables that a report covers.

    Attributes:
        started_runs: directories of the runs that have started.
        pending_runs: directories of the runs that a sweep has planned but not started.
        table_directories: directories that contain a table.json.
    """

    started_runs: list[Path]
    pending_runs: list[Path]
    table_directories: list[Path]

    def filter_runs(self, predicate: Callable[[Path], bool]) -> "RunIndex":
        """Return an index, without tables, of the runs whose directory satisfies `predicate`."""
        return RunIndex(
            started_runs=list(filter(predicate, self.started_runs)),
            pending_runs=list(filter(predicate, self.pending_runs)),
            table_directories=[],
        )


def find_runs(directories: Sequence[Path]) -> RunIndex:
    """Search `directories` recursively for runs, sweeps and tables.

    Raises:
        InputError: if one of `directories` contains neither a started nor a planned run.
    """
    started_runs: list[Path] = []
    planned_runs: list[Path] = []
    table_directories: list[Path] = []
    for root in directories:
        previous_run_count = len(started_runs) + len(planned_runs)
        for parent, subdirectory_names, filenames in os.walk(root):
            directory = Path(parent).resolve()
            subdirectory_names.sort()
            if STARTS_FILENAME in filenames and CONFIG_FILENAME in filenames:
                started_runs.append(directory)
                subdirectory_names.clear()  # Evaluations inside a run directory are not runs.
            elif SWEEP_FILENAME in filenames:
                planned_runs += [directory / name for name in SweepRecord.read(directory).run_names]
            elif TABLE_FILENAME in filenames:
                table_directories.append(directory)
        if len(started_runs) + len(planned_runs) == previous_run_count:
            raise InputError(
                f"{root} contains no run. Pass the output directory of a run or a sweep."
            )
    return RunIndex(
        started_runs=list(dict.fromkeys(started_runs)),
        pending_runs=sorted(set(planned_runs).difference(started_runs)),
        table_directories=list(dict.fromkeys(table_directories)),
    )
