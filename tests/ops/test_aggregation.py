"""The fused neighbor aggregations, on every backend."""

import pytest
import torch

from motionfold import ops
from motionfold.errors import InputError
from motionfold.ops import reference

AGGREGATIONS = ["gather_multiply_sum", "gather_add_max"]


def create_inputs(point_count, row_count, num_neighbors, channels, device="cpu"):
    """Return random `values`, `index`, `offsets` and `weight` arguments of an aggregation."""
    return (
        torch.randn(point_count, channels, device=device, requires_grad=True),
        torch.randint(point_count, (row_count, num_neighbors), device=device),
        torch.randn(row_count, num_neighbors, 3, device=device),
        torch.randn(channels, 3, device=device, requires_grad=True),
    )


def compute_output_and_gradients(aggregate, values, index, offsets, weight):
    output = aggregate(values, index, offsets, weight)
    grad_output = torch.arange(output.numel(), device=output.device).view_as(output).sin()
    return output, *torch.autograd.grad(output, (values, weight), grad_output.to(output.dtype))


def test_aggregations_match_worked_example(device):
    values = torch.tensor([[2.0], [-3.0]], device=device)
    index = torch.tensor([[0, 1, 1]], device=device)
    offsets = torch.tensor([[[1.0, 0, 0], [0, 1, 0], [0, 0, 1]]], device=device)
    weight = torch.tensor([[1.0, 10, 100]], device=device)
    assert ops.gather_multiply_sum(values, index, offsets, weight).item() == 2 - 30 - 300
    assert ops.gather_add_max(values, index, offsets, weight).item() == 97


@pytest.mark.parametrize("name", AGGREGATIONS)
@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (50, 70, 9, 45), (3, 33, 8, 17)])
def test_aggregation_matches_float64_reference(name, sizes, device):
    values, index, offsets, weight = create_inputs(*sizes, device)
    actual = compute_output_and_gradients(getattr(ops, name), values, index, offsets, weight)
    expected = compute_output_and_gradients(
        getattr(reference, name), values.double(), index, offsets.double(), weight.double()
    )
    expected = [tensor.float() for tensor in expected]
    torch.testing.assert_close(actual, expected, atol=5e-5, rtol=1e-5)


@pytest.mark.parametrize("name", AGGREGATIONS)
def test_aggregation_propagates_nan(name, device):
    values, _, offsets, weight = create_inputs(3, 1, 3, 2, device)
    values.data[1, 0] = torch.nan
    index = torch.tensor([[0, 1, 2]], device=device)
    assert getattr(ops, name)(values, index, offsets, weight).isnan().tolist() == [[True, False]]


@pytest.mark.parametrize("name", AGGREGATIONS)
def test_aggregation_differentiates_offsets_that_require_grad(name):
    values, index, offsets, weight = create_inputs(5, 4, 3, 2)
    offsets.requires_grad_()
    actual, expected = (
        torch.autograd.grad(getattr(module, name)(values, index, offsets, weight).sum(), offsets)
        for module in (ops, reference)
    )
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("name", AGGREGATIONS)
def test_aggregation_accumulates_half_precision_values_in_float32(name, device):
    values, index, offsets, weight = create_inputs(20, 10, 9, 8, device)
    half_values = values.detach().half().requires_grad_()
    with torch.autocast(device, torch.float16):
        output, grad_values, grad_weight = compute_output_and_gradients(
            getattr(ops, name), half_values, index, offsets, weight
        )
    assert output.dtype == grad_values.dtype == torch.float16
    assert grad_weight.dtype == torch.float32
    expected = getattr(reference, name)(half_values.float(), index, offsets, weight)
    torch.testing.assert_close(output, expected.half())


@pytest.mark.parametrize("name", ["multiply_sum", "add_max"])
def test_aggregation_operator_passes_opcheck(name):
    values, index, offsets, weight = create_inputs(6, 5, 4, 3)
    arguments = (values, index.int(), offsets, weight.detach().T.requires_grad_())
    results = torch.library.opcheck(getattr(torch.ops.motionfold, name).default, arguments)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.usefixtures("restore_thread_count")
@pytest.mark.parametrize("name", AGGREGATIONS)
def test_cpu_aggregation_is_independent_of_thread_count(name):
    inputs = create_inputs(300, 900, 9, 50)
    results = []
    for num_threads in (1, 2, 3):
        torch.set_num_threads(num_threads)
        results.append(compute_output_and_gradients(getattr(ops, name), *inputs))
        assert torch.get_num_threads() == num_threads
    torch.testing.assert_close(results[1:], [results[0], results[0]], atol=0, rtol=0)


def test_aggregation_rejects_mismatched_weight_shape():
    values, index, offsets, _ = create_inputs(2, 2, 2, 2)
    with pytest.raises(InputError, match=r"got the shapes .*\(3, 2\)"):
        ops.gather_add_max(values, index, offsets, torch.rand(3, 2))


def test_aggregation_rejects_out_of_range_index():
    values, index, offsets, weight = create_inputs(4, 2, 2, 2)
    with pytest.raises(IndexError, match="between 0 and 3"):
        ops.gather_multiply_sum(values, index + 4, offsets, weight)
