import numpy as np
import pytest
import torch

from lightning_modules.metrics import base
from lightning_modules.metrics.classification import VideoVoteMetric
from lightning_modules.metrics.representation import (
    RepresentationMetric,
    compute_collapse_metrics,
    compute_probe_accuracies,
)
from lightning_modules.metrics.segmentation import (
    EditScore,
    FrameAccuracy,
    FrameVoteMetric,
    SegmentalF1,
)
from tests.helpers.tasks import create_batch

# Labels, predictions, and what the benchmark's code gives: accuracy, edit, F1@10, F1@25, F1@50.
REFERENCE_VIDEOS = [
    ("0001112222", "0011111122", [70, 100, 100, 100, 66.67]),
    ("0000011112", "0000011112", [100, 100, 66.67, 66.67, 66.67]),
    ("0000111100", "0010111111", [70, 75, 57.14, 57.14, 57.14]),
]


def compute_video_predictions(vote, batch_size):
    """Video 0 has one confident wrong clip and two correct clips. Video 1 has no clip."""
    logits = torch.tensor([[0, 20, 0], [3, 0, 0], [3, 0, 0], [0, 1, 0], [0, 1, 0]]).float()
    labels = torch.tensor([0, 0, 0, 1, 2])
    video_indices = torch.tensor([0, 0, 0, 2, 3])
    metric = VideoVoteMetric(vote)
    for rows in torch.arange(5).split(batch_size):
        is_full_length = video_indices[rows] < 3
        batch = create_batch(labels[rows], video_indices[rows], is_full_length=is_full_length)
        metric.update(logits[rows], batch)
    return metric.compute_result()


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_video_vote_metric_matches_manual_computation(batch_size):
    predictions = compute_video_predictions("probabilities", batch_size)
    assert predictions.compute_metrics() == pytest.approx(
        {
            "video_accuracy": 2 / 3,
            "correct_videos": 2,
            "videos": 3,
            "clip_accuracy": 3 / 5,
            "correct_clips": 3,
            "clips": 5,
            "macro_precision": (1 + 1 / 2 + 0) / 3,
            "macro_recall": (1 + 1 + 0) / 3,
            "full_length_video_accuracy": 1,
            "correct_full_length_videos": 2,
            "full_length_videos": 2,
        }
    )


def test_logit_vote_follows_one_confident_clip():
    confusion_matrix = compute_video_predictions("logits", 5).compute_confusion_matrix()
    assert confusion_matrix.tolist() == [[0, 1, 0], [0, 1, 0], [0, 1, 0]]


def test_grouped_sum_bounds_its_buffer_without_changing_the_sums(monkeypatch):
    monkeypatch.setattr(base, "MIN_BUFFERED_VALUE_COUNT", 60)
    logits = torch.randn(400, 3)
    video_indices = torch.randint(5, (400,))
    metric = VideoVoteMetric("logits")
    for rows in torch.arange(400).split(4):
        metric.update(logits[rows], create_batch(video_indices[rows] % 3, video_indices[rows]))
        assert sum(len(values) for values in metric.values) <= 5 + 60 // 3
    expected_sums = torch.zeros(5, 3).index_add_(0, video_indices, logits)
    assert torch.equal(metric.compute_totals().value_sums, expected_sums)


@pytest.mark.parametrize("metric_class", [VideoVoteMetric, FrameVoteMetric, RepresentationMetric])
def test_metric_update_does_not_read_device_values(metric_class):
    """A meta tensor has no values, so any read raises."""
    with torch.device("meta"):
        label_shape = (2, 4) if metric_class is FrameVoteMetric else (2,)
        batch = create_batch(torch.zeros(label_shape, dtype=torch.int64), torch.arange(2))
        outputs = torch.zeros(*label_shape, 3)
    metric = metric_class()
    metric.update(outputs, batch)
    assert metric.values[0].is_meta


def test_frame_vote_metric_merges_overlapping_and_padded_clips():
    """Video 7 has three frames in two clips. Video 2 has one frame, padded to two."""
    logits = torch.tensor([[[5, 0], [1, 0]], [[0, 5], [0, 5]], [[5, 0], [0, 1]]]).float()
    batch = create_batch(
        labels=torch.tensor([[0, 0], [0, 1], [1, 1]]),
        video_indices=torch.tensor([7, 7, 2]),
        start_indices=torch.tensor([0, 1, 0]),
        video_lengths=torch.tensor([3, 3, 1]),
    )
    metric = FrameVoteMetric()
    metric.update(logits, batch)
    result = metric.compute_result()
    assert result.video_indices.tolist() == [2, 7]
    assert [labels.tolist() for labels in result.labels] == [[1], [0, 0, 1]]
    assert [predictions.tolist() for predictions in result.predictions] == [[0], [0, 1, 1]]


def parse_classes(digits):
    return torch.tensor([[int(digit) for digit in digits]])


def compute_segment_percentages(*videos):
    metrics = [FrameAccuracy(), EditScore(), SegmentalF1(0.1), SegmentalF1(0.25), SegmentalF1(0.5)]
    for labels, predictions, *_ in videos:
        for metric in metrics:
            metric.update(parse_classes(predictions), parse_classes(labels))
    return [100 * float(metric.compute()) for metric in metrics]


@pytest.mark.parametrize("video", REFERENCE_VIDEOS)
def test_segment_metrics_match_benchmark_values(video):
    assert compute_segment_percentages(video) == pytest.approx(video[2], abs=0.005)


def test_edit_score_averages_videos_and_f1_pools_segments():
    expected = [80, 275 / 3, 100 * 14 / 19, 100 * 14 / 19, 100 * 12 / 19]
    assert compute_segment_percentages(*REFERENCE_VIDEOS) == pytest.approx(expected)


def test_segmental_f1_matches_each_true_segment_once():
    f1_at_10 = compute_segment_percentages(("0000000000", "0000100000"))[2]
    assert f1_at_10 == pytest.approx(100 * 2 / 4)


def test_probes_are_evaluated_on_held_out_subjects():
    rng = np.random.default_rng(0)
    labels = np.tile(np.arange(3), 20)
    subjects = np.repeat(np.arange(4), 15)
    separable_features = np.eye(8)[labels] + 0.05 * rng.normal(size=(60, 8))
    assert set(compute_probe_accuracies(separable_features, labels, subjects).values()) == {1.0}
    # Each subject encodes the classes differently, so a probe cannot generalize across subjects.
    subject_features = np.eye(12)[3 * subjects + labels] + 0.05 * rng.normal(size=(60, 12))
    assert max(compute_probe_accuracies(subject_features, labels, subjects).values()) < 0.6


def test_collapse_metrics_distinguish_orthogonal_from_constant_features():
    orthogonal_metrics = compute_collapse_metrics(np.eye(5))
    assert orthogonal_metrics == pytest.approx({"spread": 0.8**0.5, "effective_rank": 4})
    constant_metrics = compute_collapse_metrics(np.ones((5, 4)))
    assert constant_metrics == pytest.approx({"spread": 0, "effective_rank": 1}, abs=1e-9)
