"""Probe accuracies and collapse metrics of a backbone's features."""

import logging
import warnings
from dataclasses import dataclass
from typing import override

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from lightning_modules.metrics.base import EvaluationResult, GroupedSumMetric, SummaryRow
from motionfold.data.clips import Batch

logger = logging.getLogger("motionfold")

MAX_PROBE_FOLDS = 3
MAX_PROBE_NEIGHBORS = 5
# Features count as collapsed below either threshold, given enough videos to tell.
MIN_SPREAD = 1e-3
MIN_EFFECTIVE_RANK = 2
MIN_VIDEOS_FOR_COLLAPSE_CHECK = 4


def compute_collapse_metrics(features: ndarray) -> dict[str, float]:
    """Return two metrics that decrease as `features` (V, C) collapse.

    "spread" is the root mean square distance of the unit-length features from their mean, from 0
    to 1. "effective_rank" is the exponential of the entropy of their singular values after
    centering.
    """
    unit_features = features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-12)
    singular_values = np.linalg.svd(unit_features - unit_features.mean(axis=0), compute_uv=False)
    weights = singular_values[singular_values > 1e-6] / singular_values.sum()
    return {
        "spread": float(np.sqrt(np.square(singular_values).sum() / len(features))),
        "effective_rank": float(np.exp(-(weights * np.log(weights)).sum())),
    }


def compute_probe_accuracies(
    features: ndarray, labels: ndarray, subjects: ndarray
) -> dict[str, float]:
    """Return the cross-validated accuracies of a linear and a kNN classifier.

    Args:
        features: (V, C) features of the videos.
        labels: (V,) classes.
        subjects: (V,) groups of the cross-validation, so that each video is predicted by a
            classifier fitted on other subjects. With a single subject, each video is a group.
    """
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    groups = subjects if len(set(subjects)) > 1 else np.arange(len(labels))
    folds = list(GroupKFold(min(MAX_PROBE_FOLDS, len(set(groups)))).split(features, groups=groups))
    min_training_size = min(len(training_indices) for training_indices, _ in folds)
    num_neighbors = min(MAX_PROBE_NEIGHBORS, min_training_size)
    probes = {
        "linear": RidgeClassifier(),
        "knn": KNeighborsClassifier(num_neighbors, weights="distance", metric="cosine"),
    }
    accuracies = {}
    # scikit-learn warns about classes with few videos and about collapsed features.
    with warnings.catch_warnings(action="ignore"):
        for name, probe in probes.items():
            pipeline = make_pipeline(StandardScaler(), probe)
            predictions = cross_val_predict(pipeline, features, labels, cv=folds)
            accuracies[f"{name}_accuracy"] = float((predictions == labels).mean())
    return accuracies


@dataclass(frozen=True)
class RepresentationResult(EvaluationResult):
    """The collapse metrics of a split and, if probes were fitted, their accuracies."""

    metrics: dict[str, float]

    @override
    def compute_metrics(self) -> dict[str, float]:
        return self.metrics

    @override
    def create_summary_rows(self) -> list[SummaryRow]:
        metrics = self.metrics
        video_detail = f"{metrics['videos']} training videos"
        rows = [
            SummaryRow(f"accuracy, {name}", metrics[f"{name}_accuracy"], video_detail)
            for name in ("linear", "knn")
            if f"{name}_accuracy" in metrics
        ]
        rank_detail = f"effective rank {metrics['effective_rank']:.1f}"
        if metrics["collapsed"]:
            rank_detail += ", collapsed"
        return [*rows, SummaryRow("spread of the features", metrics["spread"], rank_detail)]


class RepresentationMetric(GroupedSumMetric):
    """Average clip features (B, C) per video, then measure collapse and fit the probes.

    The probes use only videos that have one label and are not in the test split.
    """

    @override
    def update(self, outputs: Tensor, batch: Batch) -> None:
        can_probe = batch.labels.ndim == 1 and batch.split != "test"
        labels = batch.labels if can_probe else torch.full_like(batch.video_indices, -1)
        self.add_rows(
            keys=batch.video_indices,
            values=outputs.double(),
            integer_columns=[labels, batch.subject_indices],
        )

    @override
    def compute_result(self) -> RepresentationResult:
        totals = self.compute_totals()
        clip_counts = totals.row_counts[:, None]
        features = (totals.value_sums / clip_counts).numpy()
        labels, subjects = (totals.integer_sums // clip_counts).numpy().T
        metrics = {"videos": len(features), **compute_collapse_metrics(features)}
        is_labeled = labels >= 0
        if len(set(labels[is_labeled])) > 1:
            metrics |= compute_probe_accuracies(
                features[is_labeled], labels[is_labeled], subjects[is_labeled]
            )
        metrics["collapsed"] = len(features) >= MIN_VIDEOS_FOR_COLLAPSE_CHECK and (
            metrics["spread"] < MIN_SPREAD or metrics["effective_rank"] < MIN_EFFECTIVE_RANK
        )
        if metrics["collapsed"]:
            logger.warning(
                "The features have collapsed (spread %.2g, effective rank %.1f). "
                "Try a lower `model.optimizer.lr`.",
                metrics["spread"],
                metrics["effective_rank"],
            )
        return RepresentationResult(metrics)
