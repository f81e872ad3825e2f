"""Statistics over seeds."""

import pytest
from scipy import stats

from motionfold.reports.statistics import compute_paired_interval


def test_paired_interval_matches_paired_t_test():
    scores = [91.0, 88.5, 93.1, 90.0]
    baseline_scores = [89.0, 89.5, 90.2, 87.7]
    differences = [a - b for a, b in zip(scores, baseline_scores, strict=True)]
    expected = stats.ttest_rel(scores, baseline_scores).confidence_interval()
    assert compute_paired_interval(differences) == pytest.approx(expected)


def test_paired_interval_is_none_for_single_pair():
    assert compute_paired_interval([1.0]) is None
