"""A t-SNE embedding of the pooled features of held-out videos."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy import ndarray

from motionfold.errors import InputError
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.studies.context import StudyResult, check_positive, open_study
from motionfold_experiments.studies.files import write_csv
from motionfold_experiments.studies.trained_run import TrainedRun

_MIN_VIDEO_COUNT = 4
_MAX_VIDEO_COUNT = 3000
_MAX_PERPLEXITY = 30
_FILENAMES = ("embedding.csv", "embedding.png")


@dataclass(frozen=True)
class RunEmbedding:
    """The embedding of one run.

    Attributes:
        run_name: label of the run.
        video_names: name of each video.
        class_names: class of each video.
        coordinates: (videos, 2) t-SNE coordinates.
    """

    run_name: str
    video_names: list[str]
    class_names: list[str]
    coordinates: ndarray


def run_embedding_study(
    run_paths: Sequence[str | Path],
    config: ExperimentConfig | None = None,
    *,
    run_names: Sequence[str] | None = None,
    output_directory: str | Path | None = None,
    clips_per_video: int = 4,
) -> StudyResult[list[RunEmbedding]]:
    """Plot a t-SNE embedding of the pooled features of the held-out videos.

    Args:
        run_paths: run directories, checkpoints or exports.
        config: recipes and overrides to apply to each run.
        run_names: label of each run in the figure. By default derived from its path.
        output_directory: by default studies/embedding in the runs' common directory.
        clips_per_video: number of clips whose features are summed for each video.
    """
    from motionfold.plotting.charts import plot_embeddings

    check_positive("clips_per_video", clips_per_video)
    with open_study(
        "embedding", run_paths, config, run_names, output_directory, filenames=_FILENAMES
    ) as study:
        embeddings = [_compute_embedding(run, clips_per_video) for run in study.runs]

    rows = [
        [embedding.run_name, video_name, class_name, x, y]
        for embedding in embeddings
        for video_name, class_name, (x, y) in zip(
            embedding.video_names,
            embedding.class_names,
            embedding.coordinates.tolist(),
            strict=True,
        )
    ]
    with study.replace_files() as directory:
        write_csv(directory / "embedding.csv", ["run", "video", "class", "x", "y"], rows)
        figure = plot_embeddings(
            {
                embedding.run_name: (embedding.coordinates, np.array(embedding.class_names))
                for embedding in embeddings
            }
        )
        figure.savefig(directory / "embedding.png", dpi=100)
    return StudyResult(embeddings, study.output_directory)


@torch.inference_mode()
def _compute_embedding(run: TrainedRun, clips_per_video: int) -> RunEmbedding:
    from sklearn.manifold import TSNE

    datamodule = run.datamodule
    video_indices = run.sample_video_indices(_MAX_VIDEO_COUNT)
    if len(video_indices) < _MIN_VIDEO_COUNT:
        raise InputError(
            f"The embedding study requires at least {_MIN_VIDEO_COUNT} {run.split} videos, but "
            f"{run.path} has {len(video_indices)}."
        )
    if not isinstance(datamodule.splits[run.split][video_indices[0]], int):
        raise InputError(
            f"The embedding study requires one label per video, but {run.path} has frame labels."
        )
    feature_sums = torch.zeros(len(datamodule.store.videos), run.task.channels, device=run.device)
    for batch in run.iterate_batches(clips_per_video, video_indices):
        clip_features = run.task.backbone(batch.clips)[0].amax(dim=(1, 2))
        feature_sums.index_add_(0, batch.video_indices, clip_features)
    features = torch.nn.functional.normalize(feature_sums[video_indices]).cpu().numpy()
    perplexity = min(_MAX_PERPLEXITY, (len(video_indices) - 1) / 3)
    videos = [datamodule.store.videos[index] for index in video_indices]
    return RunEmbedding(
        run_name=run.name,
        video_names=[video.name for video in videos],
        class_names=[datamodule.get_class_name(video) for video in videos],
        coordinates=TSNE(perplexity=perplexity, random_state=0).fit_transform(features),
    )
