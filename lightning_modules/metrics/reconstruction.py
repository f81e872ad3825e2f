"""The mean Chamfer distance between clips and their reconstructions."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor

from lightning_modules.metrics.base import EvaluationResult, GroupedSumMetric
from motionfold.data.clips import Batch
from motionfold.layers.reconstruction import compute_chamfer_distance


@dataclass(frozen=True)
class ChamferResult(EvaluationResult):
    """The sum of the Chamfer distances of `clip_count` clips."""

    distance_sum: float
    clip_count: int

    @override
    def compute_metrics(self) -> dict[str, float]:
        return {"chamfer": self.distance_sum / self.clip_count, "clips": self.clip_count}


class ChamferMetric(GroupedSumMetric):
    """Sum the Chamfer distances of reconstructed clips (B, T, N, 3), averaged over frames."""

    @override
    def update(self, outputs: Tensor, batch: Batch) -> None:
        if len(outputs):
            distances = compute_chamfer_distance(outputs, batch.clips).mean(dim=1)
        else:  # This rank has no clip of the batch, and the neighbor search needs one.
            distances = outputs.new_zeros(0)
        self.add_rows(
            keys=torch.zeros_like(batch.video_indices),
            values=distances.double()[:, None],
            integer_columns=[],
        )

    @override
    def compute_result(self) -> ChamferResult:
        totals = self.compute_totals()
        return ChamferResult(float(totals.value_sums), int(totals.row_counts))
