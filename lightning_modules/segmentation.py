"""Action segmentation, with one label per frame."""

from typing import override

from lightning_modules.metrics.segmentation import FrameVoteMetric
from lightning_modules.supervised import SupervisedTask
from motionfold.heads import FrameHead


class Segmentation(SupervisedTask):
    """Classify every frame. The backbone must output as many frames as it receives."""

    default_head = FrameHead
    export_task = "segmentation"
    primary_metric = "frame_accuracy"

    @override
    def create_metric(self) -> FrameVoteMetric:
        return FrameVoteMetric()
