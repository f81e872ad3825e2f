"""PointLSTM's two layers that combine a point with its neighbors in time (Min et al., CVPR 2020).

The position of a point is P = (x, y, z, τ). A linear map of a center and a neighbor is the sum of
one linear map of each, so each point is projected once instead of once per pair.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionfold.layers.batch_norm import Moments
from motionfold.layers.shared_mlp import LinearBatchNormReLU
from motionfold.ops import knn
from motionfold.ops.grouping import compute_pairwise_max, flatten_neighbor_indices
from motionfold.ops.linear import Linear, apply_linear
from motionfold.ops.precision import multiply_full_precision


class MotionBlock(nn.Module):
    """The maximum over neighbors n of g₀(P − P_n) ⊙ g₁([f; f_n]).

    g₀ and g₁ are `LinearBatchNormReLU` layers.

    Args:
        in_channels: width of the input features f.
        out_channels: output width.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.place_unit = LinearBatchNormReLU(4, out_channels)
        self.feature_unit = LinearBatchNormReLU(2 * in_channels, out_channels)

    def forward(
        self, positions: Tensor, features: Tensor, center_indices: Tensor, neighbor_indices: Tensor
    ) -> Tensor:
        """Compute the features (R, out_channels) of R centers.

        Args:
            positions: (P, 4), one row per point.
            features: (P, in_channels).
            center_indices: (R,), the row of each center.
            neighbor_indices: (R, S), the rows of each center's neighbors.
        """
        pair_linear = self.feature_unit.linear
        center_weight, neighbor_weight = pair_linear.weight.chunk(2, dim=1)
        center_features = apply_linear(
            features.index_select(0, center_indices), center_weight, pair_linear.bias
        ).to(positions.dtype)
        neighbor_features = apply_linear(features, neighbor_weight).to(positions.dtype)
        scale, shift = self.feature_unit.norm.compute_affine(
            lambda: _compute_pair_moments(center_features, neighbor_features, neighbor_indices),
            sample_count=neighbor_indices.numel(),
        )
        with torch.autocast(positions.device.type, enabled=False):
            displacements = positions[center_indices, None] - positions[neighbor_indices]
            weight, bias = self.place_unit.fold_batch_norm(displacements)
            projected = multiply_full_precision(positions, weight.T)
        center_terms = [
            projected.index_select(0, center_indices) + bias,
            center_features * scale + shift,
        ]
        neighbor_terms = [-projected, neighbor_features * scale]
        (output,) = compute_pairwise_max(
            _multiply_rectified_terms,
            torch.stack(center_terms, dim=1),
            torch.stack(neighbor_terms, dim=1),
            neighbor_indices,
        )
        return output


def _multiply_rectified_terms(terms: Tensor) -> list[Tensor]:
    position_term, feature_term = terms.relu().unbind(dim=-2)
    return [position_term * feature_term]


def _compute_pair_moments(centers: Tensor, neighbors: Tensor, neighbor_indices: Tensor) -> Moments:
    """Return the moments of `centers`[r] + `neighbors`[`neighbor_indices`[r, s]] over r and s."""
    flat_indices = neighbor_indices.flatten()
    ones = neighbors.new_ones(len(flat_indices))
    weights = neighbors.new_zeros(len(neighbors)).index_add(0, flat_indices, ones) / len(ones)
    center_mean = centers.mean(dim=0)
    neighbor_mean = weights @ neighbors
    centers = centers - center_mean
    neighbors = neighbors - neighbor_mean
    neighborhood_means = functional.embedding_bag(neighbor_indices, neighbors, mode="mean")
    center_and_cross_terms = (centers * (centers + 2 * neighborhood_means)).mean(dim=0)
    variance = center_and_cross_terms + weights @ neighbors.square()
    return center_mean + neighbor_mean, variance


class PointLSTMLayer(nn.Module):
    """An LSTM in which each point takes its state from its neighbors in the previous frame.

    For each neighbor n, one affine map of [P; f; P_n − P; h_n] gives the gates I, F, Ω and Γ; then
    c′ = F ⊙ c_n + I ⊙ Γ and h′ = Ω ⊙ tanh c′. The new h and c are the maxima of h′ and c′ over n.

    Args:
        in_channels: width of the input features f.
        channels: width C of the hidden state h and the cell state c.
        num_neighbors: number of nearest neighbors in the previous frame.
        align_centroids: translate each frame to the previous frame's centroid before the search.
    """

    def __init__(
        self, in_channels: int, channels: int, num_neighbors: int, align_centroids: bool
    ) -> None:
        super().__init__()
        self.channels = channels
        self.num_neighbors = num_neighbors
        self.align_centroids = align_centroids
        self.input_sizes = (4, in_channels, 4, channels)
        self.gates = Linear(sum(self.input_sizes), 4 * channels)

    def find_predecessors(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Find the nearest neighbors of `positions` (B, T, N, 4) in the previous frame.

        The first frame is its own predecessor.

        Returns:
            The previous frames' positions (B, T, N, 4), and the neighbor indices (B, T, N, k).
        """
        previous_positions = torch.cat([positions[:, :1], positions[:, :-1]], dim=1)
        queries = positions[..., :3]
        if self.align_centroids:
            queries = queries + (previous_positions - positions)[..., :3].mean(dim=2, keepdim=True)
        return previous_positions, knn(previous_positions[..., :3], queries, self.num_neighbors)

    def forward(self, positions: Tensor, features: Tensor) -> Tensor:
        """Map `positions` (B, T, N, 4) and `features` (B, T, N, C_in) to h (B, T, N, C)."""
        batch_size, _, point_count, _ = positions.shape
        previous_positions, neighbor_indices = self.find_predecessors(positions)
        position_weight, feature_weight, displacement_weight, state_weight = (
            self.gates.weight.split(self.input_sizes, dim=1)
        )
        center_terms = apply_linear(features, feature_weight, self.gates.bias)
        center_weight = position_weight - displacement_weight
        center_terms = center_terms + multiply_full_precision(positions, center_weight.T)
        position_terms = multiply_full_precision(previous_positions, displacement_weight.T)
        # The neighbor's cell state is a fifth term, to which the center contributes zero.
        center_terms = functional.pad(center_terms.unflatten(-1, (4, -1)), (0, 0, 0, 1))

        hidden = positions.new_zeros(batch_size * point_count, self.channels)
        cell = hidden
        outputs = []
        for frame_center_terms, frame_position_terms, frame_neighbor_indices in zip(
            center_terms.unbind(1),
            position_terms.unbind(1),
            neighbor_indices.unbind(1),
            strict=True,
        ):
            gate_terms = frame_position_terms.flatten(0, 1) + apply_linear(hidden, state_weight)
            neighbor_terms = torch.cat([gate_terms, cell], dim=1).unflatten(1, (5, -1))
            hidden, cell = compute_pairwise_max(
                _apply_lstm_cell,
                frame_center_terms.flatten(0, 1),
                neighbor_terms,
                flatten_neighbor_indices(frame_neighbor_indices, point_count),
            )
            outputs.append(hidden.view(batch_size, point_count, -1))
        return torch.stack(outputs, dim=1)


def _apply_lstm_cell(terms: Tensor) -> list[Tensor]:
    input_gate, forget_gate, output_gate, candidate, previous_cell = terms.unbind(dim=-2)
    cell = torch.addcmul(
        forget_gate.sigmoid() * previous_cell, input_gate.sigmoid(), candidate.tanh()
    )
    return [output_gate.sigmoid() * cell.tanh(), cell]
