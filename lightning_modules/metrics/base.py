"""Base classes of the evaluation metrics and of their results."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, override

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from motionfold.data.clips import Batch

# Merging synchronizes with the host, so it waits until this many values are buffered.
MIN_BUFFERED_VALUE_COUNT = 2**22


class SummaryRow(NamedTuple):
    """One row of the summary table of a run.

    Attributes:
        name: display name of the metric.
        value: the metric as a fraction from 0 to 1.
        detail: the counts that the value was computed from, as text.
    """

    name: str
    value: float
    detail: str


class EvaluationResult(ABC):
    """The result of evaluating a model on one split, combined over all ranks."""

    @abstractmethod
    def compute_metrics(self) -> dict[str, float]:
        """Return the metrics and their counts, keyed by name without a split prefix."""

    def create_summary_rows(self) -> list[SummaryRow]:
        """Return the rows that this result adds to the summary table of a run."""
        return []


class Predictions(EvaluationResult):
    """An evaluation result that has a predicted class for each video or frame."""

    sample_unit: ClassVar[str]  # What the confusion matrix counts: "videos" or "frames".

    @abstractmethod
    def compute_confusion_matrix(self) -> Tensor:
        """Return the (classes, classes) sample counts, with true classes in rows."""

    @abstractmethod
    def write_file(
        self, output_directory: Path, video_names: list[str], class_names: list[str]
    ) -> Path:
        """Write the predictions to a file, and return its path.

        Args:
            output_directory: existing directory for the file.
            video_names: name of each video of the store, by video index.
            class_names: name of each class, by class index.
        """

    def save_figures(
        self, output_directory: Path, video_names: list[str], class_names: list[str]
    ) -> None:
        """Save confusion.png, and any figures that are specific to the task.

        Args:
            output_directory: directory for the figures.
            video_names: name of each video of the store, by video index.
            class_names: name of each class, by class index.
        """
        from motionfold.plotting.predictions import save_confusion_matrix

        save_confusion_matrix(
            self.compute_confusion_matrix().numpy(),
            class_names,
            self.sample_unit,
            output_directory / "confusion.png",
        )

    def compute_per_class_metrics(self, class_names: list[str]) -> dict[str, dict[str, float]]:
        """Return the accuracy and counts of each class in `class_names` that has samples."""
        confusion_matrix = self.compute_confusion_matrix()
        correct_counts = confusion_matrix.diagonal().tolist()
        total_counts = confusion_matrix.sum(dim=1).tolist()
        return {
            name: {"accuracy": correct / total, "correct": correct, self.sample_unit: total}
            for name, correct, total in zip(class_names, correct_counts, total_counts, strict=True)
            if total
        }


class GroupTotals(NamedTuple):
    """Sums over the rows of each of G groups, in ascending order of the groups' keys.

    Attributes:
        keys: (G,) key of each group.
        row_counts: (G,) number of rows in each group.
        value_sums: (G, V) sums of the floating-point columns.
        integer_sums: (G, I) sums of the integer columns.
    """

    keys: Tensor
    row_counts: Tensor
    value_sums: Tensor
    integer_sums: Tensor


class GroupedSumMetric(Metric):
    """A metric that sums rows by an integer key, such as a video index, over steps and ranks.

    The keys need not be known in advance. Rows are buffered on their device, and merged by key
    only when the buffer exceeds both `MIN_BUFFERED_VALUE_COUNT` and the size of the merged table.
    Memory is therefore proportional to the number of keys, not to the number of clips. Rows are
    added in the order of arrival, so the sums do not depend on when a merge occurs.
    """

    full_state_update = False
    keys: list[Tensor]
    values: list[Tensor]
    integers: list[Tensor]  # Column 0 is the row count.

    def __init__(self) -> None:
        super().__init__()
        for name in ("keys", "values", "integers"):
            self.add_state(name, default=[], dist_reduce_fx="cat")
        self._merged_value_count = 0
        self._buffered_value_count = 0

    @abstractmethod
    def update(self, outputs: Tensor, batch: Batch) -> None:
        """Add the model's `outputs` for the clips of `batch`."""

    @abstractmethod
    def compute_result(self) -> EvaluationResult:
        """Return the result over all ranks. Every rank must call this method."""

    def add_rows(self, keys: Tensor, values: Tensor, integer_columns: Sequence[Tensor]) -> None:
        """Buffer R rows.

        Args:
            keys: (R,) group of each row.
            values: (R, V) floating-point columns.
            integer_columns: integer or boolean columns, each of shape (R,).
        """
        self.keys.append(keys)
        self.values.append(values.detach())
        self.integers.append(torch.stack([torch.ones_like(keys), *integer_columns], dim=1))
        self._buffered_value_count += values.numel()
        if self._buffered_value_count > max(MIN_BUFFERED_VALUE_COUNT, self._merged_value_count):
            self._merge_rows()

    def compute_totals(self) -> GroupTotals:
        """Return the sums over all ranks, on the CPU. Every rank must call this method."""
        self._merge_rows()  # Reduces the data that the ranks exchange.
        keys, values, integers = self.compute()
        # torchmetrics squeezes any tensor that has a single element.
        keys = keys.view(-1)
        values = values.view(len(keys), -1)
        integers = integers.view(len(keys), -1)
        return GroupTotals(keys, integers[:, 0], values, integers[:, 1:])

    @override
    def compute(self) -> tuple[Tensor, ...]:
        return tuple(tensor.cpu() for tensor in self._sum_by_key())

    def _merge_rows(self) -> None:
        keys, values, integers = self._sum_by_key()
        self.keys = [keys]
        self.values = [values]
        self.integers = [integers]
        self._merged_value_count = values.numel()
        self._buffered_value_count = 0

    def _sum_by_key(self) -> tuple[Tensor, Tensor, Tensor]:
        keys, group_indices = dim_zero_cat(self.keys).unique(return_inverse=True)

        def sum_groups(rows: Tensor) -> Tensor:
            return rows.new_zeros(len(keys), rows.shape[1]).index_add_(0, group_indices, rows)

        return keys, sum_groups(dim_zero_cat(self.values)), sum_groups(dim_zero_cat(self.integers))
