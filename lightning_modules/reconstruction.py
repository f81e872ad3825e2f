"""Training of a decoder on a frozen backbone."""

from typing import Any, Self, override

import torch
from torch import Tensor, nn

from lightning_modules.metrics.reconstruction import ChamferMetric
from lightning_modules.task import Task
from motionfold.data.clips import Batch
from motionfold.layers.reconstruction import ReconstructionDecoder, compute_chamfer_distance


class Reconstruction(Task):
    """Minimize the Chamfer distance between each frame and its reconstruction.

    Args:
        example: a clip (1, T, N, 3), whose shape determines the sizes of the decoder.
    """

    primary_metric = "chamfer"
    needs_labels = False

    def __init__(self, backbone: nn.Module, example: Tensor, **kwargs: Any) -> None:
        super().__init__([], backbone.requires_grad_(False).eval(), **kwargs)
        self.decoder = ReconstructionDecoder(
            feature_shape=tuple(backbone(example)[0].shape[1:]),
            clip_shape=(example.shape[1], example.shape[2]),
        )
        del self.init_args["class_names"]
        # Only the shape matters, and a checkpoint should not contain data.
        self.init_args["example"] = torch.zeros(example.shape)

    @override
    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, clips: Tensor) -> Tensor:
        """Return the reconstruction (B, T, N, 3) of normalized `clips`."""
        return self.decoder(self.backbone(clips)[0])

    @override
    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        distances = compute_chamfer_distance(self.compute_outputs(batch), batch.clips)
        return {"loss": distances.mean(dim=1).mean()}

    @override
    def create_metric(self) -> ChamferMetric:
        return ChamferMetric()
