"""Training without labels (section 3.3.2 of the MotionPDE paper)."""

from collections.abc import Callable
from typing import Any, override

from torch import Tensor, nn

from lightning_modules.metrics.representation import RepresentationMetric
from lightning_modules.task import Task, compute_regularizer_losses
from motionfold.backbones import Encoding
from motionfold.data.clips import Batch
from motionfold.errors import InputError
from motionfold.utils.init_args import describe_module


class Pretraining(Task):
    """Minimize only the regularizer's loss, and track progress with probes.

    Probes are never fitted on test videos: those get only the collapse metrics.

    Args:
        regularizer: builds, from the backbone's channel count, a module that maps features to a
            loss.
    """

    primary_metric = "linear_accuracy"
    needs_labels = False

    def __init__(
        self,
        class_names: list[str],
        backbone: nn.Module,
        regularizer: Callable[[int], nn.Module] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, backbone, **kwargs)
        if regularizer is None:
            raise InputError("Pre-training needs a loss. Set `model.regularizer` to MotionPDE.")
        self.regularizer = regularizer(self.channels)
        self.init_args["regularizer"] = describe_module(self.regularizer, positional_count=1)

    def forward(self, clips: Tensor) -> Tensor:
        """Return the features (B, C) of normalized `clips`, max-pooled as in the paper's head."""
        return Encoding(*self.backbone(clips)).features.amax(dim=(1, 2))

    @override
    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        features = Encoding(*self.backbone(batch.clips.to(self.dtype))).features
        losses = compute_regularizer_losses(self.regularizer, features)
        return losses | {"loss": losses["regularizer_loss"]}

    @override
    def create_metric(self) -> RepresentationMetric:
        return RepresentationMetric()
