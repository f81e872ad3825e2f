"""The plain-text summary of runs, with a table of seeds for each experiment."""

from pathlib import Path

from motionfold.reports.statistics import MeanStd
from motionfold.reports.summary import ExperimentSummary, Summary
from motionfold.utils.text_tables import format_text_table

_HEADER = ["seed", "folds", "correct", "pooled", "mean of folds", "precision", "recall"]
_MAX_LISTED_DIFFERENCES = 6


def render_summary(summary: Summary) -> str:
    """Render the experiments and the excluded runs of `summary` as plain text."""
    blocks = [
        _format_experiment(experiment, reference=summary.experiments[0])
        for experiment in summary.experiments
    ]
    if summary.excluded_runs:
        lines = [
            f"  {_shorten_path(directory)}: {reason}"
            for directory, reason in sorted(summary.excluded_runs.items())
        ]
        blocks.append("\n".join(["Not counted:", *lines]))
    return "\n\n".join(blocks) + "\n"


def _format_experiment(experiment: ExperimentSummary, reference: ExperimentSummary) -> str:
    key = experiment.key
    lines = [
        f"{_shorten_path(experiment.directory)}: {key.get_class_name('model.backbone')} on "
        f"{key.get_class_name('data')}, {key.split} {key.unit}, in %"
    ]
    differing_keys = reference.key.find_differences(key)
    if 0 < len(differing_keys) <= _MAX_LISTED_DIFFERENCES:
        values = key.to_dict()
        differences = ", ".join(f"{name} = {values.get(name)}" for name in differing_keys)
        lines.append(f"Differs from the first experiment: {differences}")
    lines.append(_format_seed_table(experiment))
    if len(experiment.complete_seeds) < len(experiment.seeds):
        lines.append("Seeds with missing folds do not follow the protocol and are not averaged.")
    return "\n".join(lines)


def _format_seed_table(experiment: ExperimentSummary) -> str:
    rows = [
        [
            str(seed.seed),
            f"{len(seed.fold_accuracies)}/{experiment.key.fold_count}",
            f"{seed.correct_count}/{seed.sample_count}",
            _format_percent(seed.pooled_accuracy),
            _format_mean_std(seed.fold_statistics),
            _format_percent(seed.macro_precision),
            _format_percent(seed.macro_recall),
        ]
        for seed in experiment.seeds
    ]
    complete_seed_count = len(experiment.complete_seeds)
    if complete_seed_count > 1:
        means = map(_format_mean_std, experiment.compute_seed_statistics().values())
        rows.append([f"mean of {complete_seed_count}", "", "", *means])
    return format_text_table([_HEADER, *rows], ["right" for _ in _HEADER])


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.2f}"


def _format_mean_std(value: MeanStd) -> str:
    if value.std is None:
        return _format_percent(value.mean)
    return f"{_format_percent(value.mean)} ± {_format_percent(value.std)}"


def _shorten_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
