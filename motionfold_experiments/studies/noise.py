"""Accuracy when a fraction of the points is replaced with noise (Eq. 20, Figs. 7 and 8)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import torch

from lightning_modules import Classification
from motionfold.data.transforms.noise import replace_with_noise
from motionfold.errors import InputError
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.studies.context import StudyResult, check_positive, open_study
from motionfold_experiments.studies.files import write_csv
from motionfold_experiments.studies.trained_run import TrainedRun

_NO_NOISE = (0.0, 0.0)
_FILENAMES = ("noise.csv", "noise.png")


@dataclass(frozen=True)
class NoiseScore:
    """The video accuracy of one run at one noise fraction and level.

    Attributes:
        run_name: label of the run.
        fraction: fraction p of the points that are replaced; 0 for the score without noise.
        level: standard deviation λ of the noise.
        correct_count: number of correctly classified videos.
        video_count: number of scored videos.
        accuracy: video accuracy, from 0 to 1.
    """

    run_name: str
    fraction: float
    level: float
    correct_count: int
    video_count: int
    accuracy: float


def run_noise_study(
    run_paths: Sequence[str | Path],
    config: ExperimentConfig | None = None,
    *,
    run_names: Sequence[str] | None = None,
    output_directory: str | Path | None = None,
    fractions: Sequence[float] = (0.1, 0.3, 0.5),
    levels: Sequence[float] = (0.01, 0.03, 0.05),
    clips_per_video: int | None = None,
) -> StudyResult[list[NoiseScore]]:
    """Measure accuracy with a fraction of the points replaced with noise (Eq. 20, Figs. 7 and 8).

    Args:
        run_paths: run directories, checkpoints or exports.
        config: recipes and overrides to apply to each run.
        run_names: label of each run in the figure. By default derived from its path.
        output_directory: by default studies/noise in the runs' common directory.
        fractions: fractions p of the points to replace.
        levels: standard deviations λ of the noise.
        clips_per_video: maximum number of clips scored per video. By default all.
    """
    from motionfold.plotting.charts import plot_curves

    check_positive("clips_per_video", clips_per_video)
    if not all(0 < fraction <= 1 for fraction in fractions):
        raise InputError(
            f"`fractions` must be greater than 0 and at most 1, got {list(fractions)}."
        )
    conditions = [_NO_NOISE, *product(fractions, levels)]
    scores = []
    curves = {}
    with open_study(
        "noise", run_paths, config, run_names, output_directory, filenames=_FILENAMES
    ) as study:
        for run in study.runs:
            run_scores = _compute_noise_scores(run, conditions, clips_per_video)
            scores += run_scores
            curves[run.name] = _group_by_level(run_scores, levels)

    rows = [
        [
            score.run_name,
            score.fraction,
            score.level,
            score.correct_count,
            score.video_count,
            f"{100 * score.accuracy:.2f}",
        ]
        for score in scores
    ]
    header = ["run", "share", "level", "correct", "videos", "accuracy"]
    with study.replace_files() as directory:
        write_csv(directory / "noise.csv", header, rows)
        figure = plot_curves(
            curves,
            x_label="fraction of points replaced, p",
            y_label="video accuracy, %",
            share_y_axis=True,
        )
        figure.savefig(directory / "noise.png", dpi=100)
    return StudyResult(scores, study.output_directory)


@torch.inference_mode()
def _compute_noise_scores(
    run: TrainedRun, conditions: Sequence[tuple[float, float]], clips_per_video: int | None
) -> list[NoiseScore]:
    """Score `run` under each (fraction, level) pair of `conditions`."""
    task = run.task
    if not isinstance(task, Classification):
        raise InputError(
            f"The noise study requires a Classification run, but the task of {run.path} is "
            f"{type(task).__name__}."
        )
    metrics = {condition: task.create_metric() for condition in conditions}
    # A fixed seed gives every run the same noise.
    generator = torch.Generator().manual_seed(0)
    for batch in run.iterate_batches(clips_per_video):
        for (fraction, level), metric in metrics.items():
            metric.update(task(replace_with_noise(batch.clips, fraction, level, generator)), batch)
    scores = []
    for (fraction, level), metric in metrics.items():
        values = metric.compute_result().compute_metrics()
        scores.append(
            NoiseScore(
                run_name=run.name,
                fraction=fraction,
                level=level,
                correct_count=int(values["correct_videos"]),
                video_count=int(values["videos"]),
                accuracy=values["video_accuracy"],
            )
        )
    return scores


def _group_by_level(
    scores: Sequence[NoiseScore], levels: Sequence[float]
) -> dict[str, dict[float, float]]:
    """Return a curve of percent accuracy by fraction for each level, starting without noise."""
    return {
        f"λ = {level}": {
            score.fraction: 100 * score.accuracy
            for score in scores
            if score.fraction == 0 or score.level == level
        }
        for level in levels
    }
