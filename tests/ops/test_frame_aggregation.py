"""The multiply-sum aggregation on tensor cores."""

import pytest
import torch

from motionfold.ops import reference
from motionfold.ops.aggregation import gather_multiply_sum_by_frame


@pytest.mark.parametrize(
    ("anchor_count", "frame_count", "point_count", "num_neighbors", "channels"),
    [(1, 1, 1, 1, 1), (70, 2, 75, 3, 130), (5, 3, 4, 9, 16)],
)
def test_frame_aggregation_matches_float64_reference(
    anchor_count, frame_count, point_count, num_neighbors, channels, device
):
    shape = (2, anchor_count, frame_count, num_neighbors)
    first_rows = point_count * torch.randperm(2 * frame_count).view(2, 1, frame_count, 1)
    index = (first_rows + torch.randint(point_count, shape)).to(device)
    # Small integers make every product and sum exact in float16, so the tolerance can be zero.
    values, offsets, weight, grad_output = (
        torch.randint(-2, 3, size, device=device).float()
        for size in [
            (2 * frame_count * point_count, channels),
            (*shape, 3),
            (channels, 3),
            (*shape[:3], channels),
        ]
    )
    values.requires_grad_()
    weight.requires_grad_()

    output = gather_multiply_sum_by_frame(values.half(), index, offsets, weight)
    expected = reference.gather_multiply_sum(
        values.double(), index.flatten(0, 2), offsets.flatten(0, 2), weight.double()
    ).view(grad_output.shape)

    assert torch.equal(output.double(), expected)
    torch.testing.assert_close(
        torch.autograd.grad(output, (values, weight), grad_output.half()),
        torch.autograd.grad(expected, (values, weight), grad_output.double()),
        atol=0,
        rtol=0,
    )
