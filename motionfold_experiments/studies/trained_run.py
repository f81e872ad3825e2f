"""The model and the held-out videos of a run that a study analyzes."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import torch

from motionfold.data.clips import Batch, create_clip_loader, preprocess_batch, sample_evenly
from motionfold.data.sources import Split
from motionfold.errors import InputError
from motionfold_experiments.config import ExperimentConfig, load_config
from motionfold_experiments.experiment import build_experiment, load_trained_experiment
from motionfold_experiments.validation import check_no_leakage


def is_recipe_path(path: Path) -> bool:
    """Return whether `path` names a recipe rather than a run, a checkpoint or an export."""
    return path.suffix == ".yaml"


class TrainedRun:
    """A model in evaluation mode on its device, with its data.

    Args:
        name: label of the run in tables and figures.
        path: run directory, checkpoint or export; or a recipe, which gives untrained weights.
        config: recipes and overrides to apply on top of the run's config.
    """

    def __init__(self, name: str, path: Path, config: ExperimentConfig | None = None) -> None:
        self.name = name
        self.path = path
        if is_recipe_path(path):
            self.experiment = build_experiment(load_config(path).merge(config or load_config()))
        else:
            self.experiment = load_trained_experiment(path, config)
        self.experiment.load_weights()
        is_on_cpu = self.experiment.trainer_kwargs["accelerator"] == "cpu"
        self.device = torch.device("cpu" if is_on_cpu else "cuda")
        self.task = self.experiment.model.to(self.device).eval()
        self.datamodule = self.experiment.datamodule.primary_datamodule

    @cached_property
    def split(self) -> Split:
        """The test split, or the validation split if the run did not or cannot score the former."""
        is_tested = self.experiment.options["test_after_fit"] and self.datamodule.has_test_labels
        split: Split = "val" if not is_tested and self.datamodule.splits["val"] else "test"
        check_no_leakage(self.experiment, split)
        return split

    def require_point_clouds(self) -> None:
        """Raise `InputError` if the model takes skeletons."""
        if self.datamodule.reader_config.joint_count:
            raise InputError(
                f"This study requires a point cloud model, but {self.path} is a skeleton model."
            )

    def iterate_batches(
        self, clips_per_video: int | None, video_indices: Sequence[int] = ()
    ) -> Iterator[Batch]:
        """Yield preprocessed evaluation batches on the device.

        Args:
            clips_per_video: maximum number of clips of each video, or None for all.
            video_indices: store indices of videos in the split. By default the entire split.
        """
        datamodule = self.datamodule
        dataset = datamodule.create_evaluation_clip_dataset(
            self.split, video_indices or list(datamodule.splits[self.split]), clips_per_video
        )
        for batch in create_clip_loader(dataset, datamodule.batch_size):
            yield preprocess_batch(datamodule.transfer_batch_to_device(batch, self.device, 0))

    def sample_video_indices(self, max_count: int) -> list[int]:
        """Return the store indices of at most `max_count` evenly spaced videos of the split."""
        return sample_evenly(list(self.datamodule.splits[self.split]), max_count).tolist()

    def sample_video_names(self, max_count: int) -> list[str]:
        """Return the names of at most `max_count` evenly spaced videos of the split."""
        videos = self.datamodule.store.videos
        return [videos[index].name for index in self.sample_video_indices(max_count)]

    def find_video_index(self, name: str) -> int:
        """Return the store index of the split's first video whose name or class is `name`."""
        for video_index in self.datamodule.splits[self.split]:
            video = self.datamodule.store.videos[video_index]
            class_name = self.datamodule.get_class_name(video)
            if name.casefold() in (video.name.casefold(), class_name.casefold()):
                return video_index
        raise InputError(
            f"{self.path} has no {self.split} video or class named {name!r}. Change `video_names`."
        )

    def get_video_title(self, video_index: int) -> str:
        """Return the name of the video at `video_index`, with its class if it has exactly one."""
        video = self.datamodule.store.videos[video_index]
        if video.label and isinstance(self.datamodule.splits[self.split][video_index], int):
            return f"{self.datamodule.get_class_name(video)} ({video.name})"
        return video.name
