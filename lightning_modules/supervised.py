"""The base class of the tasks that train on labels."""

from collections.abc import Callable
from typing import Any, override

from torch import Tensor, nn
from torch.nn import functional

from lightning_modules.task import Task, compute_regularizer_losses
from motionfold.backbones import Encoding
from motionfold.data.clips import Batch
from motionfold.errors import InputError
from motionfold.utils.init_args import describe_module

HeadFactory = Callable[[int, int], nn.Module]


class SupervisedTask(Task):
    """Minimize the cross-entropy of a head, plus a regularizer's loss on the backbone's features.

    Args:
        head: builds the head from the backbone's channel count and the number of classes.
        regularizer: builds, from the backbone's channel count, a module that maps features to a
            training loss.
        label_smoothing: label smoothing of the cross-entropy, from 0 to 1.
    """

    default_head: HeadFactory

    def __init__(
        self,
        class_names: list[str],
        backbone: nn.Module,
        head: HeadFactory | None = None,
        regularizer: Callable[[int], nn.Module] | None = None,
        label_smoothing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, backbone, **kwargs)
        if not 0 <= label_smoothing <= 1:
            raise InputError(
                f"`model.label_smoothing` must be between 0 and 1, got {label_smoothing}."
            )
        if not class_names:
            raise InputError("The data has no labels. Add labels, or use a pre-training recipe.")
        create_head = head or type(self).default_head
        head_channels = getattr(backbone, "summary_channels", None) or self.channels
        self.head = create_head(head_channels, len(class_names))
        self.regularizer = regularizer(self.channels) if regularizer else None
        self.label_smoothing = label_smoothing
        self.init_args["head"] = describe_module(self.head, positional_count=2)
        self.init_args["label_smoothing"] = float(label_smoothing)
        if self.regularizer is not None:
            self.init_args["regularizer"] = describe_module(self.regularizer, positional_count=1)

    def forward(self, clips: Tensor) -> Tensor:
        """Return the logits of normalized `clips` (B, T, N, 3)."""
        return self.head(Encoding(*self.backbone(clips)).for_head)

    @override
    def compute_outputs(self, batch: Batch) -> Tensor:
        logits = super().compute_outputs(batch)
        _check_logits_shape(logits, batch.labels)
        return logits

    @override
    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        encoding = Encoding(*self.backbone(batch.clips.to(self.dtype)))
        logits = self.head(encoding.for_head)
        _check_logits_shape(logits, batch.labels)
        logits = logits.flatten(0, -2)
        labels = batch.labels.flatten()
        loss = functional.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)
        losses = {"task_loss": loss, "accuracy": (logits.argmax(1) == labels).float().mean()}
        if self.regularizer is not None:
            losses |= compute_regularizer_losses(self.regularizer, encoding.features)
            loss = loss + losses["regularizer_loss"]
        return losses | {"loss": loss}


def _check_logits_shape(logits: Tensor, labels: Tensor) -> None:
    if logits.shape[:-1] != labels.shape:
        raise InputError(
            f"The model returned logits of shape {tuple(logits.shape)} for labels of shape "
            f"{tuple(labels.shape)}. Use a task and a head that match the labels. Per-frame labels "
            "need a backbone that keeps every frame (temporal stride 1)."
        )
