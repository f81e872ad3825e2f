"""Result tables: experiments with the paper's results and paired comparisons with baselines."""

import os
import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from motionfold.reports.discovery import RunIndex
from motionfold.reports.statistics import MeanStd, compute_paired_interval
from motionfold.reports.summary import ExperimentSummary, summarize_runs
from motionfold.runs.sweeps import SWEEP_FILENAME, TableCell, TableSpec

METRIC_LABELS = {
    "accuracy": "accuracy",
    "clip_accuracy": "clip accuracy",
    "macro_precision": "precision",
    "macro_recall": "recall",
    "edit": "edit",
    "f1_at_10": "F1@10",
    "f1_at_25": "F1@25",
    "f1_at_50": "F1@50",
}
_METHOD_NOTE = (
    "Scores are from the last epoch, in percent, pooled over the folds of each seed; SD is the "
    "sample standard deviation over the seeds. Differences are paired by seed, with a 95% "
    "Student's t interval. The interval covers the variation between seeds on this test set, not "
    "between test subjects."
)
# For each optional component, its key prefix and the hyperparameter that enables it.
_OPTIONAL_COMPONENTS = {
    "model.regularizer": "model.regularizer.class_path",
    "pretrained": "pretrained",
}


class ScoreRow(NamedTuple):
    """One metric of one experiment, in percent. The fields are in column order."""

    method: str
    dataset: str
    metric_label: str
    mean: float | None
    std: float | None
    seed_count: int
    denominator: str | None
    paper_score: float | None
    note_number: int | None  # One-based index into `ResultsTable.cell_notes`.
    status: str


class ComparisonRow(NamedTuple):
    """A method's paired difference from a baseline, in percent. The fields are in column order."""

    method: str
    baseline: str
    dataset: str
    metric_label: str
    mean_difference: float | None
    lower_bound: float | None
    upper_bound: float | None
    pair_count: int
    paper_difference: float | None


@dataclass(frozen=True)
class TableEntry:
    """A table cell with its results.

    Attributes:
        cell: names, paper results and baselines.
        experiment: results of the finished runs, or None if there are none.
        exclusion_reasons: the reason for each run of the cell that is not in `experiment`.
    """

    cell: TableCell
    experiment: ExperimentSummary | None
    exclusion_reasons: list[str]

    @property
    def name(self) -> str:
        """The row and column names, joined."""
        return ", ".join(filter(None, [self.cell.row, self.cell.column]))

    def get_seed_scores(self, metric_name: str) -> dict[int, float]:
        """Return the metric `metric_name` in percent, for each complete seed that has it."""
        seeds = self.experiment.complete_seeds if self.experiment else []
        return {
            seed.seed: 100 * seed.metrics[metric_name]
            for seed in seeds
            if metric_name in seed.metrics
        }

    def describe_denominator(self, metric_name: str) -> str | None:
        """Return what the metric `metric_name` was computed on, such as "290 test videos"."""
        if not (self.experiment and self.get_seed_scores(metric_name)):
            return None
        key = self.experiment.key
        unit = {"clip_accuracy": "clips", "accuracy": key.unit}.get(metric_name, "videos")
        seed = self.experiment.complete_seeds[0]
        return f"{seed.unit_counts.get(unit, seed.sample_count)} {key.split} {unit}"

    def describe_status(self) -> str:
        """Return "complete", "missing", or the number of excluded runs for each reason."""
        # The reason of a duplicate run ends in a path, which is removed so that they are grouped.
        counts = Counter(reason.partition(" the seed")[0] for reason in self.exclusion_reasons)
        if self.experiment:
            incomplete_count = len(self.experiment.seeds) - len(self.experiment.complete_seeds)
            if incomplete_count:
                counts["seeds lack folds"] = incomplete_count
        if counts:
            return ", ".join(f"{count} {reason}" for reason, count in counts.items())
        return "complete" if self.experiment else "missing"


@dataclass(frozen=True)
class ResultsTable:
    """A table of experiments.

    Attributes:
        title: title of the table.
        note: footnote on the entire table.
        metric_names: keys of `METRIC_LABELS` to report for each entry.
        entries: the experiments.
    """

    title: str
    note: str
    metric_names: list[str]
    entries: list[TableEntry]

    @property
    def cell_notes(self) -> list[str]:
        """The distinct notes on the paper's results, in order of first use."""
        return list(dict.fromkeys(entry.cell.note for entry in self.entries if entry.cell.note))

    def format_footnotes(self) -> list[str]:
        """Return the method note, the table note and the numbered cell notes, each on one line."""
        numbered_notes = [
            f"Note {number}: {note}" for number, note in enumerate(self.cell_notes, start=1)
        ]
        notes = [_METHOD_NOTE, self.note, *numbered_notes]
        return [" ".join(note.split()) for note in notes if note]

    def compute_score_rows(self) -> list[ScoreRow]:
        """Return a row for each entry and metric."""
        return [
            self._compute_score_row(entry, metric_name)
            for entry in self.entries
            for metric_name in self.metric_names
        ]

    def compute_comparison_rows(self) -> list[ComparisonRow]:
        """Return a row for each entry, baseline of that entry, and metric."""
        entries = {(entry.cell.row, entry.cell.column): entry for entry in self.entries}
        return [
            _compare_entries(entry, entries[baseline_name, column], metric_name)
            for (_, column), entry in entries.items()
            for baseline_name in entry.cell.baselines
            if (baseline_name, column) in entries
            for metric_name in self.metric_names
        ]

    def _compute_score_row(self, entry: TableEntry, metric_name: str) -> ScoreRow:
        cell = entry.cell
        scores = list(entry.get_seed_scores(metric_name).values())
        seed_statistics = MeanStd.from_values(scores) if scores else None
        return ScoreRow(
            method=cell.row,
            dataset=cell.column,
            metric_label=METRIC_LABELS[metric_name],
            mean=seed_statistics.mean if seed_statistics else None,
            std=seed_statistics.std if seed_statistics else None,
            seed_count=len(scores),
            denominator=entry.describe_denominator(metric_name),
            paper_score=cell.paper_scores.get(metric_name),
            note_number=self.cell_notes.index(cell.note) + 1 if cell.note else None,
            status=entry.describe_status(),
        )


def _compare_entries(entry: TableEntry, baseline: TableEntry, metric_name: str) -> ComparisonRow:
    baseline_scores = baseline.get_seed_scores(metric_name)
    differences = [
        score - baseline_scores[seed]
        for seed, score in entry.get_seed_scores(metric_name).items()
        if seed in baseline_scores
    ]
    lower_bound, upper_bound = compute_paired_interval(differences) or (None, None)
    paper_score = entry.cell.paper_scores.get(metric_name)
    paper_baseline = baseline.cell.paper_scores.get(metric_name)
    return ComparisonRow(
        method=entry.cell.row,
        baseline=baseline.cell.row,
        dataset=entry.cell.column,
        metric_label=METRIC_LABELS[metric_name],
        mean_difference=statistics.fmean(differences) if differences else None,
        lower_bound=lower_bound,
        upper_bound=upper_bound,
        pair_count=len(differences),
        paper_difference=paper_score - paper_baseline if paper_score and paper_baseline else None,
    )


def build_tables(run_index: RunIndex) -> list[ResultsTable]:
    """Return a table for each table.json in `run_index`, and one for all other runs."""
    table_directories = run_index.table_directories
    tables = [_build_sweep_table(directory, run_index) for directory in table_directories]
    standalone_runs = run_index.filter_runs(
        lambda path: not any(path.is_relative_to(directory) for directory in table_directories)
    )
    if standalone_runs.started_runs or standalone_runs.pending_runs:
        tables.append(_build_standalone_table(standalone_runs))
    return tables


def _build_sweep_table(directory: Path, run_index: RunIndex) -> ResultsTable:
    spec = TableSpec.read(directory)
    entries = [
        _build_sweep_entry(cell, directory / cell.directory, run_index) for cell in spec.cells
    ]
    return ResultsTable(spec.title, spec.note, spec.metric_names, entries)


def _build_sweep_entry(cell: TableCell, sweep_directory: Path, run_index: RunIndex) -> TableEntry:
    summary = summarize_runs(run_index.filter_runs(lambda path: path.parent == sweep_directory))
    reasons = list(summary.excluded_runs.values())
    for experiment in summary.experiments[1:]:
        reasons += ["with other settings" for _ in experiment.run_directories]
    return TableEntry(cell, summary.experiments[0] if summary.experiments else None, reasons)


def _build_standalone_table(run_index: RunIndex) -> ResultsTable:
    summary = summarize_runs(run_index)
    run_directories = run_index.started_runs + run_index.pending_runs
    root = Path(os.path.commonpath([path.parent for path in run_directories]))
    names = _get_experiment_names(summary.experiments, root)
    named_experiments = list(zip(names, summary.experiments, strict=True))
    unassigned_runs = dict(summary.excluded_runs)
    entries = []
    for name, experiment in named_experiments:
        baselines = [
            candidate_name
            for candidate_name, candidate in named_experiments
            if _is_baseline(candidate, experiment)
        ]
        reasons = []
        if (experiment.directory / SWEEP_FILENAME).exists():
            sweep_runs = [path for path in unassigned_runs if path.parent == experiment.directory]
            reasons = [unassigned_runs.pop(path) for path in sweep_runs]
        dataset_name = experiment.key.get_class_name("data") or ""
        cell = TableCell(row=name, column=dataset_name, directory="", baselines=baselines)
        entries.append(TableEntry(cell, experiment, reasons))
    for path, reason in sorted(unassigned_runs.items()):
        cell = TableCell(row=str(path.relative_to(root)), column="", directory="")
        entries.append(TableEntry(cell, experiment=None, exclusion_reasons=[reason]))
    return ResultsTable(title="Runs", note="", metric_names=["accuracy"], entries=entries)


def _get_experiment_names(experiments: list[ExperimentSummary], root: Path) -> list[str]:
    """Name each experiment by its path relative to `root`.

    Experiments that have the same directory are named by their first runs.
    """
    directory_counts = Counter(experiment.directory for experiment in experiments)
    names = []
    for experiment in experiments:
        is_unique = directory_counts[experiment.directory] == 1
        path = experiment.directory if is_unique else experiment.run_directories[0]
        names.append(root.name if path == root else str(path.relative_to(root)))
    return names


def _is_baseline(candidate: ExperimentSummary, experiment: ExperimentSummary) -> bool:
    """Return whether `experiment` only adds a regularizer or pre-training to `candidate`."""
    disabled_prefixes = tuple(
        prefix
        for prefix, enabling_key in _OPTIONAL_COMPONENTS.items()
        if not candidate.key.hyperparameters.get(enabling_key)
    )
    differing_keys = candidate.key.find_differences(experiment.key)
    return bool(differing_keys) and all(key.startswith(disabled_prefixes) for key in differing_keys)
