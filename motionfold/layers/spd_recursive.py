"""The gated recurrence over sequences of symmetric positive definite (SPD) matrices."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from motionfold.layers.spd_conv import create_identity_like
from motionfold.layers.spd_elementwise import FrobeniusNormalisation, SPDActivation


class SPDProjection(nn.Module):
    """The bilinear projection Wᵀ F W + εI.

    Args:
        channels: number of input matrices F.
        in_size: size of each input matrix.
        out_size: size of each output matrix.
        num_projections: number of matrices W per channel.
        eps: ε.
    """

    def __init__(
        self,
        channels: int,
        in_size: int,
        out_size: int,
        num_projections: int = 1,
        eps: float = 1e-4,
    ) -> None:
        super().__init__()
        self.eps = eps
        shape = (channels, num_projections, in_size, out_size)
        self.weight = nn.Parameter(torch.randn(shape) / in_size**0.5)

    def forward(self, matrices: Tensor) -> Tensor:
        """Project `matrices` (B, channels, in_size, in_size).

        Returns:
            A tensor (B, channels, num_projections, out_size, out_size).
        """
        return self.project_row_blocks([matrices.transpose(0, 1)])

    def project_row_blocks(
        self, row_blocks: Sequence[Tensor], divisor: Tensor | None = None
    ) -> Tensor:
        """Return `forward`(F / `divisor`), given the row blocks of F.

        Args:
            row_blocks: each (channels, B, rows, columns). The channel dimension is first so that
                each matmul covers the entire batch.
            divisor: (channels, B, 1, 1). It is applied to the output, which is smaller than F.
        """
        channels, num_projections, in_size, out_size = self.weight.shape
        transposed_weight = self.weight.mT.flatten(1, 2)
        products = []
        for block in row_blocks:
            row_count, column_count = block.shape[-2:]
            block_weight = transposed_weight[..., in_size - column_count :]
            diagonal_weight, off_diagonal_weight = block_weight.split(
                [row_count, column_count - row_count], dim=-1
            )
            # The diagonal block is halved, because adding the transpose counts it twice.
            block_weight = torch.cat([diagonal_weight / 2, off_diagonal_weight], dim=-1)
            product = torch.bmm(block_weight, block.flatten(1, 2).mT)
            products.append(product.view(channels, num_projections, -1, row_count))
        half_output = (torch.cat(products, dim=-1) @ self.weight).unflatten(2, (out_size, -1))
        half_output = half_output.permute(3, 0, 1, 2, 4).contiguous()
        if divisor is not None:
            half_output = half_output / divisor.transpose(0, 1).unsqueeze(2)
        return half_output + half_output.mT + self.eps * create_identity_like(half_output)


class SPDRecursive(nn.Module):
    """DMT-Net's GRU-like recurrent layer on SPD matrices.

    For each channel, with H₀ = 0, P_g = W_fgᵀ F_t W_fg + εI and σ(A) = exp(A − max A):

        R = σ(P_r + W_hrᵀ H W_hr),  Z = σ(P_z + W_hzᵀ H W_hz),
        H_t = Z ∘ H_{t−1} + sinh(P_h + R ∘ H_{t−1} + β²).

    The paper's scalar biases of R and Z cancel inside σ, so they are omitted.

    Args:
        channels: number of input matrices and of state matrices.
        size: size of each input matrix.
        hidden_size: size of each state matrix.
        normalise_state: divide H_t by its Frobenius norm. Without this, as in the paper, the state
            roughly doubles in each frame until sinh overflows.
        eps: ε.
    """

    def __init__(
        self,
        channels: int,
        size: int,
        hidden_size: int = 9,
        normalise_state: bool = True,
        eps: float = 1e-4,
    ) -> None:
        super().__init__()
        self.normalize_state = normalise_state
        self.projection = SPDProjection(channels, size, hidden_size, num_projections=3, eps=eps)
        shape = (channels, 2, hidden_size, hidden_size)
        self.state_weight = nn.Parameter(torch.randn(shape) / hidden_size**0.5)
        # The gradient of β² is zero at β = 0.
        self.bias_root = nn.Parameter(torch.full((channels,), 0.01))
        self.activation = SPDActivation("sinh")
        self.normalization = FrobeniusNormalisation()

    def forward(self, matrices: Tensor) -> Tensor:
        """Map `matrices` (B, T, channels, size, size) to the states of all frames.

        Returns:
            A tensor (B, T, channels, hidden_size, hidden_size).
        """
        projected = self.projection(matrices.flatten(0, 1)).unflatten(0, matrices.shape[:2])
        return self.compute_states(projected)

    def compute_states(self, projected: Tensor) -> Tensor:
        """Run the recurrence on the projected inputs, and return the states as `forward` does.

        Args:
            projected: P_r, P_z and P_h, (B, T, channels, 3, hidden_size, hidden_size).
        """
        gate_inputs, candidate_inputs = projected.permute(1, 2, 0, 3, 4, 5).split([2, 1], dim=3)
        candidate_inputs = candidate_inputs.squeeze(3) + self.bias_root.square().view(-1, 1, 1, 1)
        gate_inputs = gate_inputs.contiguous()
        candidate_inputs = candidate_inputs.contiguous()
        # vec(Wᵀ H W) = vec(H) (W ⊗ W), so one matmul per frame covers both gates and all channels.
        kronecker = torch.einsum("cgip,cgjq->cijgpq", self.state_weight, self.state_weight)
        kronecker = kronecker.flatten(3).flatten(1, 2)

        state = torch.zeros_like(candidate_inputs[0])
        states = []
        for gate_input, candidate_input in zip(gate_inputs, candidate_inputs, strict=True):
            scores = gate_input + torch.bmm(state.flatten(2), kronecker).view_as(gate_input)
            # The largest entry of an SPD matrix is on its diagonal.
            max_scores = scores.diagonal(dim1=-2, dim2=-1).amax(dim=-1)
            gates = (scores - max_scores[..., None, None]).exp()
            reset_state, retained_state = (gates * state.unsqueeze(2)).unbind(2)
            state = self._update_state(retained_state, candidate_input + reset_state)
            states.append(state)
        return torch.stack(states).permute(2, 0, 1, 3, 4)

    def _update_state(self, retained_state: Tensor, candidate: Tensor) -> Tensor:
        if not self.normalize_state:
            return retained_state + self.activation(candidate)
        (activated,), scale = self.activation.apply_scaled(candidate)
        return self.normalization(activated + scale * retained_state)
