"""Confusion matrices, with true classes in rows, and the metrics derived from them."""

from typing import TYPE_CHECKING

from numpy import ndarray

if TYPE_CHECKING:
    from torch import Tensor


def compute_confusion_matrix(labels: "Tensor", predictions: "Tensor", num_classes: int) -> "Tensor":
    """Return the (num_classes, num_classes) counts of equally shaped `labels` and `predictions`."""
    flat_indices = (labels * num_classes + predictions).flatten()
    return flat_indices.bincount(minlength=num_classes**2).view(num_classes, num_classes)


def compute_macro_metrics(confusion_matrix: ndarray) -> dict[str, float]:
    """Return precision and recall, averaged over the classes with samples in `confusion_matrix`.

    A class that is never predicted has a precision of 0.
    """
    label_counts = confusion_matrix.sum(axis=1)
    has_samples = label_counts > 0
    prediction_counts = confusion_matrix.sum(axis=0)[has_samples]
    true_positives = confusion_matrix.diagonal()[has_samples]
    return {
        "macro_precision": float((true_positives / prediction_counts.clip(min=1)).mean()),
        "macro_recall": float((true_positives / label_counts[has_samples]).mean()),
    }
