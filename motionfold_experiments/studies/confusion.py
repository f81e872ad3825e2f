"""The confusion matrices of multiple runs in one figure (Fig. 12)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import ndarray

from motionfold.errors import InputError
from motionfold.runs.directory import find_split_results, read_metrics
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.studies.context import StudyResult, open_study
from motionfold_experiments.studies.files import write_csv
from motionfold_experiments.studies.trained_run import TrainedRun

_FILENAMES = ("confusion.csv", "confusion.png")


@dataclass(frozen=True)
class RunConfusion:
    """The confusion matrix of one run.

    Attributes:
        run_name: label of the run.
        counts: (true class, predicted class) counts.
        class_names: name of each class index.
        unit: what is counted, "videos" or "frames".
    """

    run_name: str
    counts: ndarray
    class_names: list[str]
    unit: str


def run_confusion_study(
    run_paths: Sequence[str | Path],
    config: ExperimentConfig | None = None,
    *,
    run_names: Sequence[str] | None = None,
    output_directory: str | Path | None = None,
) -> StudyResult[list[RunConfusion]]:
    """Plot the final confusion matrices of the runs in one figure (Fig. 12).

    Args:
        run_paths: directories of finished runs.
        config: recipes and overrides to apply to each run.
        run_names: label of each run in the figure. By default derived from its path.
        output_directory: by default studies/confusion in the runs' common directory.
    """
    from motionfold.plotting.predictions import save_confusion_matrices

    with open_study(
        "confusion", run_paths, config, run_names, output_directory, filenames=_FILENAMES
    ) as study:
        confusions = [_read_confusion(run) for run in study.runs]

    matrices = {}
    rows = []
    for confusion in confusions:
        counts = confusion.counts
        class_names = confusion.class_names
        title = f"{confusion.run_name}: {counts.trace()} of {counts.sum()} {confusion.unit}"
        matrices[title] = (counts, class_names)
        for label, prediction in np.argwhere(counts):
            count = counts[label, prediction]
            rows.append([confusion.run_name, class_names[label], class_names[prediction], count])
    with study.replace_files() as directory:
        write_csv(directory / "confusion.csv", ["run", "true", "predicted", "count"], rows)
        save_confusion_matrices(matrices, directory / "confusion.png")
    return StudyResult(confusions, study.output_directory)


def _read_confusion(run: TrainedRun) -> RunConfusion:
    metrics = read_metrics(run.path) or {}
    results = find_split_results(metrics)
    if results is None or metrics["partial"]:
        raise InputError(
            f"{run.path} has no final test or validation metrics. Pass the directory of a finished "
            "run."
        )
    return RunConfusion(
        run_name=run.name,
        counts=results.confusion,
        class_names=run.task.class_names,
        unit=results.unit,
    )
