"""Aggregation of runs: metrics are pooled over the folds of a seed, then averaged over seeds."""

import os
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from motionfold.confusion import compute_macro_metrics
from motionfold.reports.discovery import RunIndex
from motionfold.reports.statistics import MeanStd
from motionfold.runs.configs import find_differing_keys, get_experiment_hyperparameters
from motionfold.runs.directory import (
    Run,
    SplitResults,
    find_split_results,
    get_run_status,
    read_store_version,
)
from motionfold.runs.identity import RunIdentity
from motionfold.runs.sweeps import SWEEP_FILENAME


@dataclass(frozen=True)
class SeedSummary:
    """The results of one seed of an experiment. Metrics are fractions between 0 and 1.

    Attributes:
        seed: the random seed.
        fold_accuracies: accuracy by fold index.
        correct_count: trace of the sum of the folds' confusion matrices.
        sample_count: total of that matrix, which counts videos or frames.
        metrics: every metric that a table can show, by name. Accuracy, precision and recall are
            computed from the summed confusion matrix.
        unit_counts: number of evaluated "videos", "clips" and "frames", where recorded.
    """

    seed: int
    fold_accuracies: dict[int, float]
    correct_count: int
    sample_count: int
    metrics: dict[str, float]
    unit_counts: dict[str, int]

    @classmethod
    def from_folds(cls, seed: int, results_by_fold: Mapping[int, SplitResults]) -> Self:
        """Pool `results_by_fold`, the results of the runs with `seed` by fold index."""
        confusions = {fold: results.confusion for fold, results in results_by_fold.items()}
        fold_accuracies = {
            fold: float(confusion.trace() / confusion.sum())
            for fold, confusion in confusions.items()
        }
        pooled_confusion = np.sum(list(confusions.values()), axis=0)
        correct_count = int(pooled_confusion.trace())
        sample_count = int(pooled_confusion.sum())

        fold_metrics = [results.metrics for results in results_by_fold.values()]
        unit_counts: dict[str, int] = {
            unit: sum(fold[unit] for fold in fold_metrics)
            for unit in ("videos", "clips", "frames")
            if unit in fold_metrics[0]
        }
        metrics = {"accuracy": correct_count / sample_count}
        metrics |= compute_macro_metrics(pooled_confusion)
        if "clips" in unit_counts:
            correct_clip_count = sum(fold["correct_clips"] for fold in fold_metrics)
            metrics["clip_accuracy"] = correct_clip_count / unit_counts["clips"]
        for name in fold_metrics[0]:
            if name.startswith(("edit", "f1_at_")):
                metrics[name] = statistics.fmean(fold[name] for fold in fold_metrics)
        return cls(seed, fold_accuracies, correct_count, sample_count, metrics, unit_counts)

    @property
    def pooled_accuracy(self) -> float:
        """The accuracy over the samples of all folds."""
        return self.metrics["accuracy"]

    @property
    def macro_precision(self) -> float:
        """The precision over the samples of all folds, averaged over the classes."""
        return self.metrics["macro_precision"]

    @property
    def macro_recall(self) -> float:
        """The recall over the samples of all folds, averaged over the classes."""
        return self.metrics["macro_recall"]

    @property
    def fold_statistics(self) -> MeanStd:
        """The mean and standard deviation of the fold accuracies."""
        return MeanStd.from_values(list(self.fold_accuracies.values()))

    def to_dict(self) -> dict[str, Any]:
        """Return the record of the JSON report."""
        return {
            "seed": self.seed,
            "folds": self.fold_accuracies,
            "correct": self.correct_count,
            "videos": self.sample_count,
            "pooled": self.pooled_accuracy,
            "over_folds": self.fold_statistics.to_dict(),
            "macro_precision": self.macro_precision,
            "macro_recall": self.macro_recall,
            "shares": self.metrics,
            "counts": self.unit_counts,
        }


@dataclass(frozen=True)
class ExperimentKey:
    """The properties that all runs of an experiment have in common.

    Attributes:
        hyperparameters: the config entries that define the experiment, by dotted key.
        split: the evaluated split, "test" or "val".
        fold_count: number of folds in the protocol.
        video_count: number of videos in the dataset.
        unit: what accuracy counts, "videos" or "frames".
        pretraining_hash: experiment hash of the pre-training, if there was one.
        input_hashes: hashes of the dataset, the custom classes and the pre-training's inputs, by
            their keys in `to_dict`. The runs of earlier releases do not record them.
    """

    hyperparameters: dict[str, Any]
    split: str
    fold_count: int
    video_count: int
    unit: str
    pretraining_hash: str | None
    input_hashes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_run(cls, run: Run, results: SplitResults) -> Self:
        """Return the key of the finished `run`, whose reported split has `results`."""
        metrics = run.metrics or {}
        return cls(
            hyperparameters=get_experiment_hyperparameters(run.config),
            split=results.split,
            fold_count=metrics["data/folds"],
            video_count=metrics["data/videos"],
            unit=results.unit,
            pretraining_hash=run.pretraining_hash,
            input_hashes=_collect_input_hashes(run),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return all properties as the flat record of the JSON report."""
        return self.hyperparameters | {
            "split": self.split,
            "folds": self.fold_count,
            "videos": self.video_count,
            "unit": self.unit,
            "pretrained from": self.pretraining_hash,
            **self.input_hashes,
        }

    def find_differences(self, other: "ExperimentKey") -> list[str]:
        """Return the sorted keys of `to_dict` whose values differ in `other`.

        A hash is compared only if both have it.
        """
        unknown_keys = self.input_hashes.keys() ^ other.input_hashes.keys()
        keys = find_differing_keys(self.to_dict(), other.to_dict())
        return [key for key in keys if key not in unknown_keys]

    def get_class_name(self, config_key: str) -> str | None:
        """Return the name of the class that the config has at `config_key`, if it has one."""
        class_path = self.hyperparameters.get(f"{config_key}.class_path")
        return None if class_path is None else str(class_path).rpartition(".")[2]


def _collect_input_hashes(run: Run) -> dict[str, str]:
    metrics = run.metrics or {}
    hashes = {}
    if identity := RunIdentity.find_in(metrics):
        hashes["dataset"] = identity.dataset_hash
        hashes |= {f"source of {name}": value for name, value in identity.source_hashes.items()}
    if input_hash := metrics.get("pretrained", {}).get("inputs"):
        hashes["pre-training inputs"] = input_hash
    return hashes


@dataclass(frozen=True)
class ExperimentSummary:
    """The results of the finished runs that differ only in fold and seed.

    Attributes:
        directory: the sweep directory, or else the common path of the runs.
        key: the properties that the runs have in common.
        seeds: results of each seed, in ascending order of the seed.
        run_directories: directories of the runs, ordered by seed and fold.
    """

    directory: Path
    key: ExperimentKey
    seeds: list[SeedSummary]
    run_directories: list[Path]

    @property
    def complete_seeds(self) -> list[SeedSummary]:
        """The seeds that have a run for every fold of the protocol."""
        return [seed for seed in self.seeds if len(seed.fold_accuracies) == self.key.fold_count]

    def compute_seed_statistics(self) -> dict[str, MeanStd]:
        """Return statistics over the complete seeds by metric name, or {} if there are none."""
        seeds = self.complete_seeds
        if not seeds:
            return {}
        return {
            "pooled": MeanStd.from_values([seed.pooled_accuracy for seed in seeds]),
            "mean_of_folds": MeanStd.from_values([seed.fold_statistics.mean for seed in seeds]),
            "macro_precision": MeanStd.from_values([seed.macro_precision for seed in seeds]),
            "macro_recall": MeanStd.from_values([seed.macro_recall for seed in seeds]),
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the record of the JSON report."""
        seed_statistics = self.compute_seed_statistics()
        return {
            "folder": str(self.directory),
            "settings": self.key.to_dict(),
            "split": self.key.split,
            "folds": self.key.fold_count,
            "seeds": [seed.to_dict() for seed in self.seeds],
            "runs": [str(directory) for directory in self.run_directories],
            "over_seeds": {name: value.to_dict() for name, value in seed_statistics.items()},
        }


@dataclass(frozen=True)
class Summary:
    """The results of a set of runs.

    Attributes:
        experiments: the experiments, in the order of their first runs.
        excluded_runs: for the directory of each run that is in no experiment, the reason.
    """

    experiments: list[ExperimentSummary]
    excluded_runs: dict[Path, str]

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the JSON report."""
        return {
            "experiments": [experiment.to_dict() for experiment in self.experiments],
            "not_counted": {str(path): reason for path, reason in self.excluded_runs.items()},
        }


@dataclass
class _RunGroup:
    key: ExperimentKey
    # By seed and fold.
    runs: dict[tuple[int, int], tuple[Path, SplitResults]] = field(default_factory=dict)


def summarize_runs(run_index: RunIndex) -> Summary:
    """Group the finished runs in `run_index` into experiments, and aggregate their metrics."""
    groups: list[_RunGroup] = []
    excluded_runs: dict[Path, str] = {}
    for directory in run_index.started_runs:
        run = Run.read(directory)
        results = find_split_results(run.metrics or {})
        if (status := run.status) != "finished":
            excluded_runs[directory] = status
            continue
        if results is None:
            excluded_runs[directory] = "not scored"
            continue
        group = _get_or_create_group(groups, ExperimentKey.from_run(run, results), directory)
        if (run.seed, run.fold) in group.runs:
            first_directory, _ = group.runs[run.seed, run.fold]
            excluded_runs[directory] = f"repeats the seed and fold of {first_directory}"
        else:
            group.runs[run.seed, run.fold] = (directory, results)
    for directory in run_index.pending_runs:
        excluded_runs[directory] = "failed" if get_run_status(directory) == "failed" else "missing"
    return Summary([_summarize_group(group) for group in groups], excluded_runs)


def _get_or_create_group(
    groups: list[_RunGroup], key: ExperimentKey, run_directory: Path
) -> _RunGroup:
    for group in groups:
        if not group.key.find_differences(key) and _has_same_data(group, key, run_directory):
            group.key = replace(group.key, input_hashes=group.key.input_hashes | key.input_hashes)
            return group
    groups.append(_RunGroup(key))
    return groups[-1]


def _has_same_data(group: _RunGroup, key: ExperimentKey, run_directory: Path) -> bool:
    """Return whether a run with a matching `key` has the data of `group`, even without hashes.

    Custom datasets are then equal if the runs have the same store, or if a sweep compared them.
    """
    has_hashes = "dataset" in key.input_hashes and "dataset" in group.key.input_hashes
    if has_hashes or key.get_class_name("data") not in ("CustomPoints", "CustomSkeletons"):
        return True
    is_in_sweep = (run_directory.parent / SWEEP_FILENAME).exists()
    store_version = read_store_version(run_directory)
    return any(
        (is_in_sweep and directory.parent == run_directory.parent)
        or read_store_version(directory) == store_version
        for directory, _ in group.runs.values()
    )


def _summarize_group(group: _RunGroup) -> ExperimentSummary:
    run_directories = []
    results_by_seed: dict[int, dict[int, SplitResults]] = {}
    for (seed, fold), (run_directory, results) in sorted(group.runs.items()):
        run_directories.append(run_directory)
        results_by_seed.setdefault(seed, {})[fold] = results
    seeds = [SeedSummary.from_folds(seed, by_fold) for seed, by_fold in results_by_seed.items()]
    directory = Path(os.path.commonpath(run_directories))
    if len(run_directories) == 1 and (directory.parent / SWEEP_FILENAME).exists():
        directory = directory.parent
    return ExperimentSummary(directory, group.key, seeds, run_directories)
