"""Aggregation of clip logits."""

import pytest
import torch

from motionfold.inference.voting import aggregate_clip_logits


@pytest.mark.parametrize(
    ("vote", "expected"),
    [("probabilities", [0.7, 0.3]), ("logits", [0.75, 0.25])],
)
def test_aggregate_clip_logits_gives_arithmetic_or_geometric_mean(vote, expected):
    logits = torch.tensor([[0.9, 0.1], [0.5, 0.5]]).log()
    assert aggregate_clip_logits(logits, vote).tolist() == pytest.approx(expected)
