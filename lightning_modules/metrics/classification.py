"""Classification metrics of clips, and of videos by the vote of their clips."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import override

from torch import Tensor

from lightning_modules.metrics.base import GroupedSumMetric, Predictions, SummaryRow
from motionfold.confusion import compute_confusion_matrix, compute_macro_metrics
from motionfold.data.clips import Batch
from motionfold.inference.voting import Vote, compute_clip_votes, compute_video_probabilities
from motionfold.utils.spreadsheets import escape_cell


@dataclass(frozen=True)
class VideoPredictions(Predictions):
    """Predictions for the V videos that had at least one clip evaluated.

    Attributes:
        video_indices: (V,) indices in the store, ascending.
        labels: (V,) true classes.
        probabilities: (V, classes) result of each video's vote.
        is_full_length: (V,) whether the video fills a clip without padding.
        clip_count: number of evaluated clips.
        correct_clip_count: number of correctly classified clips.
    """

    sample_unit = "videos"

    video_indices: Tensor
    labels: Tensor
    probabilities: Tensor
    is_full_length: Tensor
    clip_count: int
    correct_clip_count: int

    @property
    def predictions(self) -> Tensor:
        """The predicted class of each video, (V,)."""
        return self.probabilities.argmax(dim=1)

    @override
    def compute_confusion_matrix(self) -> Tensor:
        return compute_confusion_matrix(self.labels, self.predictions, self.probabilities.shape[1])

    @override
    def compute_metrics(self) -> dict[str, float]:
        is_correct = self.predictions == self.labels
        correct_count = int(is_correct.sum())
        full_length_count = int(self.is_full_length.sum())
        correct_full_length_count = int(is_correct[self.is_full_length].sum())
        metrics = {
            "video_accuracy": correct_count / len(is_correct),
            "correct_videos": correct_count,
            "videos": len(is_correct),
            "clip_accuracy": self.correct_clip_count / self.clip_count,
            "correct_clips": self.correct_clip_count,
            "clips": self.clip_count,
            **compute_macro_metrics(self.compute_confusion_matrix().numpy()),
            "correct_full_length_videos": correct_full_length_count,
            "full_length_videos": full_length_count,
        }
        if full_length_count:
            metrics["full_length_video_accuracy"] = correct_full_length_count / full_length_count
        return metrics

    @override
    def create_summary_rows(self) -> list[SummaryRow]:
        metrics = self.compute_metrics()

        def create_row(name: str, count_key: str, unit: str) -> SummaryRow:
            correct = metrics[f"correct_{count_key}"]
            total = metrics[count_key]
            return SummaryRow(name, correct / total, f"{correct} of {total} {unit}")

        rows = [create_row("clip accuracy", "clips", "clips")]
        if 0 < metrics["full_length_videos"] < metrics["videos"]:
            rows.append(
                create_row("video accuracy, full-length only", "full_length_videos", "videos")
            )
        rows.append(create_row("video accuracy", "videos", "videos"))
        return rows

    @override
    def write_file(
        self, output_directory: Path, video_names: list[str], class_names: list[str]
    ) -> Path:
        path = output_directory / "predictions.csv"
        rows = zip(
            self.video_indices.tolist(),
            self.labels.tolist(),
            self.predictions.tolist(),
            self.probabilities.amax(dim=1).tolist(),
            strict=True,
        )
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["video", "label", "prediction", "probability"])
            for video_index, label, prediction, probability in rows:
                names = [video_names[video_index], class_names[label], class_names[prediction]]
                writer.writerow([*map(escape_cell, names), f"{probability:.6f}"])
        return path


class VideoVoteMetric(GroupedSumMetric):
    """Sum the votes of clips per video, from logits (B, classes).

    Args:
        vote: whether a video's prediction averages the probabilities or the logits of its clips.
    """

    def __init__(self, vote: Vote = "probabilities") -> None:
        super().__init__()
        self.vote = vote

    @override
    def update(self, outputs: Tensor, batch: Batch) -> None:
        logits = outputs.float()
        is_correct = logits.argmax(dim=1) == batch.labels
        self.add_rows(
            keys=batch.video_indices,
            values=compute_clip_votes(logits, self.vote),
            integer_columns=[batch.labels, batch.is_full_length, is_correct],
        )

    @override
    def compute_result(self) -> VideoPredictions:
        totals = self.compute_totals()
        label_sums, full_length_counts, correct_counts = totals.integer_sums.unbind(dim=1)
        mean_votes = totals.value_sums / totals.row_counts[:, None]
        return VideoPredictions(
            video_indices=totals.keys,
            labels=label_sums // totals.row_counts,
            probabilities=compute_video_probabilities(mean_votes, self.vote),
            is_full_length=full_length_counts > 0,
            clip_count=int(totals.row_counts.sum()),
            correct_clip_count=int(correct_counts.sum()),
        )
