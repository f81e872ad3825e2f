"""Classification, with one label per video."""

from typing import Any, override

from torch import nn

from lightning_modules.metrics.classification import VideoVoteMetric
from lightning_modules.supervised import SupervisedTask
from motionfold.errors import InputError
from motionfold.heads import ClipHead
from motionfold.inference.voting import Vote


class Classification(SupervisedTask):
    """Train on clips, and evaluate each video by the vote of its clips.

    Args:
        vote: whether a video's prediction averages the probabilities or the logits of its clips.
    """

    default_head = ClipHead
    export_task = "classification"
    primary_metric = "video_accuracy"

    def __init__(self, vote: Vote = "probabilities", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.vote = vote
        self.init_args["vote"] = vote

    @override
    def check_training_config(self, batch_size: int) -> None:
        super().check_training_config(batch_size)
        has_batch_norm = any(isinstance(module, nn.BatchNorm1d) for module in self.head.modules())
        if has_batch_norm and batch_size < 2:
            raise InputError(
                f"`data.batch_size` must be at least 2 for the head's batch norm, got {batch_size}."
            )

    @override
    def create_metric(self) -> VideoVoteMetric:
        return VideoVoteMetric(self.vote)
