"""The layers on symmetric positive definite (SPD) matrices."""

import math

import pytest
import torch
from torch.testing import assert_close

from motionfold.errors import InputError
from motionfold.layers.spd_conv import SPDConv, SPDDescriptor
from motionfold.layers.spd_elementwise import Diagonalizing, FrobeniusNormalisation, SPDActivation
from motionfold.layers.spd_recursive import SPDProjection, SPDRecursive
from motionfold.layers.spd_row_blocks import compute_frobenius_norm, partition_rows

LAYER_FACTORIES = {
    "conv_1": lambda: SPDConv(3, 4, kernel_size=1),
    "conv_4": lambda: SPDConv(3, 4, kernel_size=4),
    "conv_5": lambda: SPDConv(3, 4),
    "sinh": lambda: SPDActivation("sinh"),
    "cosh": lambda: SPDActivation("cosh"),
    "exp": lambda: SPDActivation("exp"),
    "normalization": FrobeniusNormalisation,
    "projection": lambda: SPDProjection(3, 11, 4, num_projections=2),
    "projection_to_larger_size": lambda: SPDProjection(3, 11, 14),
}


def to_float64(values):
    return torch.tensor(values, dtype=torch.float64)


def generate_near_singular_matrices(*vector_shape):
    """Return rank-one matrices plus 1e-4·I, which expose a layer that does not preserve SPD."""
    return SPDDescriptor(1e-4)(0.5 * torch.randn(vector_shape, dtype=torch.float64))


def assert_spd(matrices):
    assert_close(matrices, matrices.mT, rtol=1e-12, atol=1e-13)
    assert torch.linalg.eigvalsh(matrices).min() > 1e-10


@pytest.mark.parametrize("name", LAYER_FACTORIES)
def test_layer_preserves_spd(name):
    for _ in range(5):
        layer = LAYER_FACTORIES[name]().double()
        assert_spd(layer(generate_near_singular_matrices(8, 3, 11)))


@pytest.mark.parametrize(("normalize_state", "frame_count"), [(True, 40), (False, 3)])
def test_recursive_layer_returns_spd_states(normalize_state, frame_count):
    for _ in range(5):
        layer = SPDRecursive(3, 11, hidden_size=4, normalise_state=normalize_state).double()
        torch.nn.init.normal_(layer.bias_root, std=0.3)
        matrices = generate_near_singular_matrices(4, frame_count, 3, 11)
        states = layer(FrobeniusNormalisation()(matrices))
        assert states.shape == (4, frame_count, 3, 4, 4)
        assert_spd(states)


def test_descriptor_is_spd_for_random_and_zero_vectors():
    assert_spd(generate_near_singular_matrices(8, 11))
    assert_spd(SPDDescriptor()(torch.zeros(5, dtype=torch.float64)))


@pytest.mark.parametrize("function", ["exp", "cosh"])
def test_diagonalizing_equals_matrix_logarithm_of_spd_diagonal(function):
    matrix = generate_near_singular_matrices(3)
    diagonal = getattr(torch, function)(matrix).flatten().diag()
    assert_spd(diagonal)
    assert_close(torch.matrix_exp(Diagonalizing(function)(matrix).diag()), diagonal)


def test_descriptor_matches_worked_example():
    assert_close(SPDDescriptor(0.5)(to_float64([1, -2])), to_float64([[1.5, -2], [-2, 4.5]]))


def test_frobenius_normalization_matches_worked_example():
    assert_close(FrobeniusNormalisation()(to_float64([3, 4]).diag()), to_float64([0.6, 0.8]).diag())


def test_convolution_matches_worked_example():
    conv = SPDConv(1, 1, kernel_size=2, eps=1.0).double()
    conv.factors.data[0, 0] = to_float64([[1, 2], [0, 1]])  # W = [[2, 2], [2, 6]]
    matrix = to_float64([[2, 1, 0], [1, 3, 1], [0, 1, 4]])
    assert_close(conv(matrix[None, None])[0, 0], to_float64([[26, 14], [14, 34]]))


def test_recursive_layer_matches_worked_example():
    layer = SPDRecursive(1, 2, hidden_size=2, normalise_state=False, eps=0.0).double()
    layer.projection.weight.data[0] = to_float64([1, 2, 1]).view(3, 1, 1) * torch.eye(2)
    layer.state_weight.data[0] = to_float64([0, 1]).view(2, 1, 1) * torch.eye(2)
    layer.bias_root.data.zero_()
    states = layer(to_float64([[1, 0.5], [0.25, 0.5]]).diag_embed().view(1, 2, 1, 2, 2))
    a = math.sinh(1)
    b = math.sinh(0.5)
    # R's scores are (0.25, 0.5), and Z's are (1 + a, 2 + b), of which the second is larger.
    second_state = [
        math.exp(a - 1 - b) * a + math.sinh(0.25 + math.exp(-0.25) * a),
        b + math.sinh(0.5 + b),
    ]
    assert_close(states[0, :, 0], to_float64([[a, b], second_state]).diag_embed())


@pytest.mark.parametrize("function", ["sinh", "cosh", "exp", "none"])
@pytest.mark.parametrize("magnitude", [1e-6, 1.0, 100.0])
def test_scaled_float32_activation_matches_unscaled_float64_activation(function, magnitude):
    normalize = FrobeniusNormalisation()
    activation = SPDActivation(function)
    matrices = normalize(generate_near_singular_matrices(6, 3)) * magnitude
    (scaled,), _ = activation.apply_scaled(matrices.float())
    assert_close(normalize(scaled), normalize(activation(matrices)).float(), rtol=1e-4, atol=1e-6)
    (scaled,), scale = activation.apply_scaled(matrices)
    assert_close(scaled / scale, activation(matrices))


@pytest.mark.parametrize(("block_count", "overlap"), [(1, 0), (3, 0), (3, 2), (4, 6)])
def test_row_block_norm_matches_matrix_norm_and_gradient(block_count, overlap):
    def compute_symmetrized_norm(matrix):
        symmetric = matrix + matrix.T
        row_slices = partition_rows(11, block_count, overlap)
        row_blocks = [symmetric[rows, rows.start :] for rows in row_slices]
        return compute_frobenius_norm(row_blocks, overlap)

    matrix = torch.randn(11, 11, dtype=torch.float64, requires_grad=True)
    assert_close(compute_symmetrized_norm(matrix).squeeze(), (matrix + matrix.T).norm())
    assert torch.autograd.gradcheck(compute_symmetrized_norm, matrix)


@pytest.mark.parametrize("layer_class", [SPDActivation, Diagonalizing])
def test_elementwise_layer_rejects_unknown_function(layer_class):
    with pytest.raises(InputError, match="'relu'"):
        layer_class("relu")
