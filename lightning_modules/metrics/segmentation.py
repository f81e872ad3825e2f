"""Action segmentation metrics as the HOI4D benchmark computes them, as fractions from 0 to 1.

A segment is a maximal run of frames of one class. No class is treated as background.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, override

import numpy as np
import torch
from numpy import ndarray
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchmetrics import Metric

from lightning_modules.metrics.base import GroupedSumMetric, Predictions, SummaryRow
from motionfold.confusion import compute_confusion_matrix
from motionfold.data.clips import Batch
from motionfold.data.sources import Split

OVERLAP_PERCENTAGES = (10, 25, 50)
MAX_PLOTTED_VIDEOS = 10
# The key of a frame is video_index * MAX_VIDEO_FRAMES + frame_index.
MAX_VIDEO_FRAMES = 2**32


class Segments(NamedTuple):
    """The class, first frame and exclusive last frame of each segment of one video."""

    classes: ndarray
    starts: ndarray
    ends: ndarray


def find_segments(frame_classes: ndarray) -> Segments:
    """Return the segments of `frame_classes`. As in the benchmark, the last ends a frame early."""
    starts = np.flatnonzero(np.diff(frame_classes, prepend=frame_classes[0] + 1))
    return Segments(frame_classes[starts], starts, np.append(starts[1:], len(frame_classes) - 1))


class _RatioMetric(Metric):
    """The ratio of two sums over videos. `update` takes one (frames,) tensor per video."""

    full_state_update = False
    higher_is_better = True
    sums: Tensor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("sums", torch.zeros(2, dtype=torch.float64), dist_reduce_fx="sum")

    @abstractmethod
    def compute_terms(self, predictions: ndarray, labels: ndarray) -> tuple[float, float]:
        """Return the numerator and denominator for the `predictions` and `labels` of one video."""

    @override
    def update(self, preds: Sequence[Tensor], target: Sequence[Tensor]) -> None:
        terms = [
            self.compute_terms(predictions.cpu().numpy(), labels.cpu().numpy())
            for predictions, labels in zip(preds, target, strict=True)
        ]
        self.sums += self.sums.new_tensor(terms).sum(dim=0)

    @override
    def compute(self) -> Tensor:
        return self.sums[0] / self.sums[1]


class FrameAccuracy(_RatioMetric):
    """The fraction of correctly classified frames over all videos."""

    @override
    def compute_terms(self, predictions: ndarray, labels: ndarray) -> tuple[float, float]:
        return int((predictions == labels).sum()), len(labels)


class EditScore(_RatioMetric):
    """The mean over videos of 1 − d / m.

    d is the edit distance between the predicted and the true sequence of segment classes, and m is
    the length of the longer sequence.
    """

    @override
    def compute_terms(self, predictions: ndarray, labels: ndarray) -> tuple[float, float]:
        similarity = Levenshtein.normalized_similarity(
            find_segments(predictions).classes.tolist(), find_segments(labels).classes.tolist()
        )
        return similarity, 1


class SegmentalF1(_RatioMetric):
    """2 TP / (2 TP + FP + FN) over the segments of all videos.

    A predicted segment is compared only with the true segment of its class that has the highest
    IoU with it. Each true segment can be matched once.

    Args:
        overlap: minimum IoU of a true positive.
    """

    def __init__(self, overlap: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.overlap = overlap

    @override
    def compute_terms(self, predictions: ndarray, labels: ndarray) -> tuple[float, float]:
        classes, starts, ends = (column[:, None] for column in find_segments(predictions))
        true_classes, true_starts, true_ends = find_segments(labels)
        intersection = np.minimum(ends, true_ends) - np.maximum(starts, true_starts)
        union = np.maximum(ends, true_ends) - np.minimum(starts, true_starts)
        iou = intersection / union.clip(min=1) * (classes == true_classes)
        matched_indices = np.unique(iou.argmax(axis=1)[iou.max(axis=1) >= self.overlap])
        return 2 * len(matched_indices), len(classes) + len(true_classes)


@dataclass(frozen=True)
class FramePredictions(Predictions):
    """Predictions for the evaluated frames of V videos.

    Attributes:
        video_indices: (V,) indices in the store, ascending.
        labels: true classes (frames,) of each video.
        predictions: predicted classes (frames,) of each video.
        num_classes: number of classes.
        split: the split of the videos. The test split's predictions go to pred.npy, the int64
            (videos, frames) array that the leaderboard takes, with shorter videos padded by −1.
    """

    sample_unit = "frames"

    video_indices: Tensor
    labels: list[Tensor]
    predictions: list[Tensor]
    num_classes: int
    split: Split | None

    @override
    def compute_confusion_matrix(self) -> Tensor:
        return compute_confusion_matrix(
            torch.cat(self.labels), torch.cat(self.predictions), self.num_classes
        )

    @override
    def compute_metrics(self) -> dict[str, float]:
        confusion_matrix = self.compute_confusion_matrix()
        return self._benchmark_metrics | {
            "correct_frames": int(confusion_matrix.trace()),
            "frames": int(confusion_matrix.sum()),
            "videos": len(self.video_indices),
        }

    @cached_property
    def _benchmark_metrics(self) -> dict[str, float]:
        # Every rank already has every video, so the metrics must not synchronize again.
        metrics: dict[str, Metric] = {
            "frame_accuracy": FrameAccuracy(sync_on_compute=False),
            "edit": EditScore(sync_on_compute=False),
        }
        for percentage in OVERLAP_PERCENTAGES:
            metrics[f"f1_at_{percentage}"] = SegmentalF1(percentage / 100, sync_on_compute=False)
        for metric in metrics.values():
            metric.update(self.predictions, self.labels)
        return {name: float(metric.compute()) for name, metric in metrics.items()}

    @override
    def create_summary_rows(self) -> list[SummaryRow]:
        metrics = self.compute_metrics()
        video_detail = f"{metrics['videos']} videos"
        frame_detail = f"{metrics['correct_frames']} of {metrics['frames']} frames"
        f1_rows = [
            SummaryRow(f"F1@{percentage}", metrics[f"f1_at_{percentage}"], video_detail)
            for percentage in OVERLAP_PERCENTAGES
        ]
        return [
            SummaryRow("edit score", metrics["edit"], video_detail),
            *f1_rows,
            SummaryRow("frame accuracy", metrics["frame_accuracy"], frame_detail),
        ]

    @override
    def write_file(
        self, output_directory: Path, video_names: list[str], class_names: list[str]
    ) -> Path:
        path = output_directory / ("pred.npy" if self.split == "test" else "validation_pred.npy")
        np.save(path, pad_sequence(self.predictions, batch_first=True, padding_value=-1).numpy())
        return path

    @override
    def save_figures(
        self, output_directory: Path, video_names: list[str], class_names: list[str]
    ) -> None:
        from motionfold.plotting.predictions import save_timelines

        super().save_figures(output_directory, video_names, class_names)
        step = math.ceil(len(self.video_indices) / MAX_PLOTTED_VIDEOS)
        save_timelines(
            [labels.numpy() for labels in self.labels[::step]],
            [predictions.numpy() for predictions in self.predictions[::step]],
            [video_names[index] for index in self.video_indices[::step].tolist()],
            class_names,
            output_directory / "timelines.png",
        )


class FrameVoteMetric(GroupedSumMetric):
    """Sum each frame's probabilities over its clips, from logits (B, T, classes)."""

    def __init__(self) -> None:
        super().__init__()
        self._split: Split | None = None

    @override
    def update(self, outputs: Tensor, batch: Batch) -> None:
        self._split = batch.split
        frame_offsets = torch.arange(outputs.shape[1], device=outputs.device)
        frame_indices = batch.start_indices[:, None] + frame_offsets
        # Padding repeats the last frame of the video.
        frame_indices = frame_indices.minimum(batch.video_lengths[:, None] - 1)
        self.add_rows(
            keys=(batch.video_indices[:, None] * MAX_VIDEO_FRAMES + frame_indices).flatten(),
            values=outputs.float().softmax(dim=2).flatten(0, 1),
            integer_columns=[batch.labels.flatten()],
        )

    @override
    def compute_result(self) -> FramePredictions:
        totals = self.compute_totals()
        video_indices, frame_counts = (totals.keys // MAX_VIDEO_FRAMES).unique(return_counts=True)
        labels = totals.integer_sums[:, 0] // totals.row_counts
        predictions = totals.value_sums.argmax(dim=1)
        return FramePredictions(
            video_indices=video_indices,
            labels=list(labels.split(frame_counts.tolist())),
            predictions=list(predictions.split(frame_counts.tolist())),
            num_classes=totals.value_sums.shape[1],
            split=self._split,
        )
