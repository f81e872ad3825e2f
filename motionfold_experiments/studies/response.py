"""The feature response of a backbone at each input point (Figs. 9 and 10)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from numpy import ndarray
from torch import Tensor

from motionfold.backbones import Encoding
from motionfold.errors import InputError
from motionfold.ops import knn
from motionfold.ops.grouping import gather_neighbors
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.studies.context import StudyResult, check_positive, open_study
from motionfold_experiments.studies.files import write_npz
from motionfold_experiments.studies.trained_run import TrainedRun

_DEFAULT_VIDEO_COUNT = 3
_INTERPOLATION_ANCHOR_COUNT = 3
_FILENAMES = ("response.npz", "response.png", "response.gif")


@dataclass(frozen=True)
class ClipResponse:
    """The feature response of one run on one clip.

    Attributes:
        run_name: label of the run.
        video_title: name and class of the video.
        points: (T, N, 3) display coordinates.
        values: (T, N) response, from 0 to 1.
    """

    run_name: str
    video_title: str
    points: ndarray
    values: ndarray


def run_response_study(
    run_paths: Sequence[str | Path],
    config: ExperimentConfig | None = None,
    *,
    run_names: Sequence[str] | None = None,
    output_directory: str | Path | None = None,
    video_names: Sequence[str] | None = None,
    clips_per_video: int = 1,
) -> StudyResult[list[ClipResponse]]:
    """Plot and animate the feature response at each point of selected clips (Figs. 9 and 10).

    Args:
        run_paths: run directories, checkpoints or exports.
        config: recipes and overrides to apply to each run.
        run_names: label of each run in the figure. By default derived from its path.
        output_directory: by default studies/response in the runs' common directory.
        video_names: names of the videos or classes to plot. By default three videos.
        clips_per_video: number of clips plotted per video.
    """
    from motionfold.plotting.clouds import ClipPanel, save_clip_animation, save_clip_frames

    check_positive("clips_per_video", clips_per_video)
    responses: list[ClipResponse] = []
    with open_study(
        "response", run_paths, config, run_names, output_directory, filenames=_FILENAMES
    ) as study:
        for video_name in video_names or study.runs[0].sample_video_names(_DEFAULT_VIDEO_COUNT):
            responses_by_run = [
                _compute_video_responses(run, video_name, clips_per_video) for run in study.runs
            ]
            # The responses of all runs to the same clip are adjacent in the figure.
            for clip_responses in zip(*responses_by_run, strict=False):
                responses += clip_responses

    panels = [
        ClipPanel(f"{response.video_title}\n{response.run_name}", response.points, response.values)
        for response in responses
    ]
    with study.replace_files() as directory:
        write_npz(directory / "response.npz", panels, ["title", "points", "values"])
        save_clip_frames(panels, directory / "response.png", "response, scaled to each clip")
        column_count = len(study.runs) if len(study.runs) > 1 else len(panels)
        save_clip_animation(panels, directory / "response.gif", column_count)
    return StudyResult(responses, study.output_directory)


@torch.inference_mode()
def _compute_video_responses(
    run: TrainedRun, video_name: str, clips_per_video: int
) -> list[ClipResponse]:
    run.require_point_clouds()
    video_index = run.find_video_index(video_name)
    batches = run.iterate_batches(clips_per_video, [video_index])
    clips = torch.cat([batch.clips for batch in batches])
    values = compute_point_response(clips, Encoding(*run.task.backbone(clips))).cpu().numpy()
    points = run.datamodule.to_display_coordinates(clips.cpu().numpy())
    return [
        ClipResponse(
            run_name=run.name,
            video_title=run.get_video_title(video_index),
            points=clip_points,
            values=clip_values,
        )
        for clip_points, clip_values in zip(points, values, strict=True)
    ]


def compute_point_response(clips: Tensor, encoding: Encoding) -> Tensor:
    """Interpolate the mean rectified feature from the three nearest anchors to each point.

    Args:
        clips: (B, T, N, 3) coordinates.
        encoding: the backbone's output for `clips`.

    Returns:
        (B, T, N) responses, scaled to the range 0 to 1 within each clip.
    """
    features, anchors, _ = encoding
    if anchors is None or anchors.shape[2] < _INTERPOLATION_ANCHOR_COUNT:
        raise InputError(
            f"The response study requires at least {_INTERPOLATION_ANCHOR_COUNT} anchors per "
            "frame, but this backbone pools the points of each frame."
        )
    frame_count = clips.shape[1]
    frame_indices = torch.arange(frame_count, device=clips.device) * anchors.shape[1] // frame_count
    anchor_responses = features.relu().mean(dim=3, keepdim=True)[:, frame_indices]
    anchors = anchors[:, frame_indices]
    neighbor_indices = knn(anchors, clips, _INTERPOLATION_ANCHOR_COUNT)
    offsets = gather_neighbors(anchors, neighbor_indices) - clips[..., None, :]
    weights = 1 / (offsets.square().sum(dim=-1) + 1e-8)
    neighbor_responses = gather_neighbors(anchor_responses, neighbor_indices)[..., 0]
    responses = (neighbor_responses * weights).sum(dim=-1) / weights.sum(dim=-1)
    minimum = responses.amin(dim=(1, 2), keepdim=True)
    maximum = responses.amax(dim=(1, 2), keepdim=True)
    return (responses - minimum) / (maximum - minimum).clamp(min=1e-12)
