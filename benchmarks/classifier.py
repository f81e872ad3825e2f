"""A minimal training loop around a backbone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.model_cases import ModelCase
from lightning_modules.acceleration import enable_fused_step
from motionfold import MotionPDE
from motionfold.backbones import Backbone
from motionfold.backbones.skeleton import SkeletonBackbone
from motionfold.heads import ClipHead
from motionfold.ops.precision import use_tf32
from motionfold.utils.cuda_graph import GraphedLoss

# "published" is PyTorch's default, which the published code keeps: TF32 in convolutions only.
Precision = Literal["float32", "published", "tf32", "bf16"]
_CLASS_COUNT = 20


class Classifier(nn.Module):
    """A backbone, a head and an optimizer, bound to one batch.

    Args:
        backbone: the model under test.
        clips: the batch (B, T, N, 3); the model moves to its device.
        use_regularizer: if True, the loss includes MotionPDE.

    Attributes:
        precision: of all passes.
    """

    def __init__(self, backbone: Backbone, clips: Tensor, use_regularizer: bool = False) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = ClipHead(backbone.summary_channels or backbone.channels, _CLASS_COUNT)
        self.regularizer = MotionPDE(backbone.channels) if use_regularizer else None
        self.to(clips.device)
        self.clips = clips
        self.labels = torch.arange(len(clips), device=clips.device) % _CLASS_COUNT
        # With lr=0 the update costs the same, and every round times the same weights.
        self.optimizer = torch.optim.SGD(self.parameters(), lr=0, momentum=0.9, weight_decay=1e-4)
        if clips.is_cuda:
            enable_fused_step(self.optimizer)
        self.precision: Precision = "float32"
        self.graphed_loss: GraphedLoss | None = None

    def use_cuda_graph(self) -> None:
        """Capture a new CUDA graph at the next training step, at the current `precision`."""
        self.graphed_loss = GraphedLoss(self)

    def compute_loss(self) -> Tensor:
        """Return the loss of the batch, computed eagerly."""
        with self._use_precision(), self._use_autocast():
            return self._compute_losses(self.clips)["loss"]

    def compute_gradients(self) -> Tensor:
        """Add the gradients of the batch to the parameters, and return the loss."""
        with self._use_precision():
            with self._use_autocast():
                if self.graphed_loss is None:
                    losses = self._compute_losses(self.clips)
                else:
                    losses = self.graphed_loss(self._compute_losses, self.clips)
            losses["loss"].backward()
        return losses["loss"].detach()

    def run_training_step(self) -> None:
        """Run the forward pass, the backward pass and the optimizer."""
        if not self.training:
            self.train()
        self.compute_gradients()
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.inference_mode()
    def run_inference(self) -> None:
        """Run the forward pass in evaluation mode."""
        self.eval().compute_loss()

    def _compute_losses(self, clips: Tensor) -> dict[str, Tensor]:
        encoding = self.backbone(clips)
        loss = functional.cross_entropy(self.head(encoding.for_head), self.labels)
        return {"loss": loss + self.regularizer(encoding.features) if self.regularizer else loss}

    def _use_autocast(self) -> torch.autocast:
        is_enabled = self.precision == "bf16"
        return torch.autocast(self.clips.device.type, torch.bfloat16, enabled=is_enabled)

    @contextmanager
    def _use_precision(self) -> Iterator[None]:
        with (
            use_tf32(self.precision in ("tf32", "bf16")),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=self.precision != "float32"),
        ):
            yield


def create_classifier_pair(case: ModelCase, clips: Tensor) -> tuple[Classifier, Classifier]:
    """Return the optimized and the literal classifier of `case` on `clips`, with equal weights."""
    optimized = Classifier(case.create_optimized(), clips)
    literal = Classifier(case.create_literal(), clips)
    literal.load_state_dict(optimized.state_dict())
    return optimized, literal


def get_default_precision(model: Classifier) -> Precision:
    """Return the precision at which `fit` trains `model` on its device by default."""
    is_reduced = model.clips.is_cuda and not isinstance(model.backbone, SkeletonBackbone)
    return "tf32" if is_reduced else "float32"
