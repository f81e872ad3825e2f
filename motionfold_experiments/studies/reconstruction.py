"""Clips reconstructed from the features of frozen backbones (Figs. 1 and 11)."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from lightning import Trainer
from numpy import ndarray
from torch import Tensor

from callbacks.progress import EpochSummaryPrinter
from lightning_modules.reconstruction import Reconstruction
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.studies.context import StudyResult, check_positive, open_study
from motionfold_experiments.studies.files import write_csv, write_npz
from motionfold_experiments.studies.trained_run import TrainedRun

_DECODER_LEARNING_RATE = 0.003
_FILENAMES = ("reconstruction.csv", "reconstruction.npz", "reconstruction.png")


@dataclass(frozen=True)
class ReconstructedClip:
    """The `original` and the `reconstruction` of a clip, as (T, N, 3) display coordinates."""

    video_title: str
    original: ndarray
    reconstruction: ndarray


@dataclass(frozen=True)
class RunReconstruction:
    """The reconstruction quality of one run.

    Attributes:
        run_name: label of the run.
        chamfer_distance: mean Chamfer distance over the held-out clips.
        clip_count: number of held-out clips.
        examples: one clip of each requested video, by the requested name.
    """

    run_name: str
    chamfer_distance: float
    clip_count: int
    examples: dict[str, ReconstructedClip]


def run_reconstruction_study(
    run_paths: Sequence[str | Path],
    config: ExperimentConfig | None = None,
    *,
    run_names: Sequence[str] | None = None,
    output_directory: str | Path | None = None,
    video_names: Sequence[str] | None = None,
    epoch_count: int = 5,
    clips_per_video: int = 2,
) -> StudyResult[list[RunReconstruction]]:
    """Train a decoder on each frozen backbone, and plot its reconstructions (Figs. 1 and 11).

    Args:
        run_paths: run directories, checkpoints or exports.
        config: recipes and overrides to apply to each run.
        run_names: label of each run in the figure. By default derived from its path.
        output_directory: by default studies/reconstruction in the runs' common directory.
        video_names: names of the videos or classes to plot. By default one video.
        epoch_count: number of training epochs of the decoder.
        clips_per_video: number of clips scored per held-out video.
    """
    from motionfold.plotting.clouds import ClipPanel, save_clip_frames

    check_positive("epoch_count", epoch_count)
    check_positive("clips_per_video", clips_per_video)
    with open_study(
        "reconstruction", run_paths, config, run_names, output_directory, filenames=_FILENAMES
    ) as study:
        video_names = video_names or study.runs[0].sample_video_names(1)
        results = [
            _evaluate_reconstruction(run, video_names, epoch_count, clips_per_video)
            for run in study.runs
        ]

    panels = []
    for video_name, example in results[0].examples.items():
        panels.append(ClipPanel(f"{example.video_title}\nground truth", example.original))
        for result in results:
            title = f"{result.run_name}\nChamfer {result.chamfer_distance:.4f}"
            panels.append(ClipPanel(title, result.examples[video_name].reconstruction))
    with study.replace_files() as directory:
        write_csv(
            directory / "reconstruction.csv",
            header=["run", "chamfer", "held-out clips"],
            rows=[
                [result.run_name, result.chamfer_distance, result.clip_count] for result in results
            ],
        )
        write_npz(directory / "reconstruction.npz", panels, ["title", "points"])
        save_clip_frames(panels, directory / "reconstruction.png", "proximity")
    return StudyResult(results, study.output_directory)


def _evaluate_reconstruction(
    run: TrainedRun, video_names: Sequence[str], epoch_count: int, clips_per_video: int
) -> RunReconstruction:
    run.require_point_clouds()
    video_indices = [run.find_video_index(name) for name in video_names]
    clips = [next(run.iterate_batches(1, [index])).clips for index in video_indices]
    task = _train_decoder(run, clips[0], epoch_count)
    to_display_coordinates = run.datamodule.to_display_coordinates
    with torch.inference_mode():
        metric = task.create_metric()
        for batch in run.iterate_batches(clips_per_video):
            metric.update(task.compute_outputs(batch), batch)
        values = metric.compute_result().compute_metrics()
        examples = {
            name: ReconstructedClip(
                video_title=run.get_video_title(video_index),
                original=to_display_coordinates(clip[0].cpu().numpy()),
                reconstruction=to_display_coordinates(task(clip)[0].cpu().numpy()),
            )
            for name, video_index, clip in zip(video_names, video_indices, clips, strict=True)
        }
    return RunReconstruction(
        run_name=run.name,
        chamfer_distance=values["chamfer"],
        clip_count=int(values["clips"]),
        examples=examples,
    )


def _train_decoder(run: TrainedRun, example_clips: Tensor, epoch_count: int) -> Reconstruction:
    torch.manual_seed(0)
    optimizer = partial(torch.optim.AdamW, lr=_DECODER_LEARNING_RATE)
    task = Reconstruction(run.task.backbone, example_clips, optimizer=optimizer)
    trainer = Trainer(
        accelerator=run.device.type,
        devices=1,
        max_epochs=epoch_count,
        limit_val_batches=0,
        logger=False,
        callbacks=[EpochSummaryPrinter()],
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )
    with warnings.catch_warnings():
        # The backbone is frozen, so it is in evaluation mode on purpose.
        warnings.filterwarnings("ignore", ".*in eval mode at the start of training")
        trainer.fit(task, datamodule=run.datamodule)
    return task.to(run.device).eval()
