"""DMT-Net as in its equations: full descriptor matrices, and a loop over channels and frames."""

from typing import override

import torch
from torch import Tensor

from motionfold.backbones.dmtnet import DMTNet
from motionfold.layers.spd_conv import create_identity_like
from motionfold.layers.spd_recursive import SPDProjection, SPDRecursive

# In float32, the Frobenius norm of sinh A overflows when an entry of A approaches 44.
_MAX_UNSCALED_ENTRY = 20


class LiteralDMTNet(DMTNet):
    """`DMTNet` computed directly from the paper's equations."""

    @override
    def encode_poses(self, poses: Tensor) -> Tensor:
        matrices = self.descriptor(self.build_input_vectors(poses))
        for conv in (self.first_conv, self.second_conv):
            matrices = self._activate_and_normalize(conv(matrices))
        sequences = matrices.unflatten(0, poses.shape[:2]).unbind(2)
        states = [
            self._compute_channel_states(sequence, channel_index)
            for channel_index, sequence in enumerate(sequences)
        ]
        return self.diagonalizing(torch.stack(states, dim=2)).flatten(1)

    def _activate_and_normalize(self, matrices: Tensor) -> Tensor:
        if matrices.max() < _MAX_UNSCALED_ENTRY:
            return self.normalization(self.activation(matrices))
        (activated,), _ = self.activation.apply_scaled(matrices)
        return self.normalization(activated)

    def _compute_channel_states(self, sequence: Tensor, channel_index: int) -> Tensor:
        """Map the `sequence` (B, T, D, D) of channel `channel_index` to states (B, T, H, H)."""
        layer = self.temporal
        if not isinstance(layer, SPDRecursive):
            return self.normalization(_project_channel(layer, sequence, channel_index)[0])
        w_hr, w_hz = layer.state_weight[channel_index]
        bias = layer.bias_root[channel_index] ** 2
        state = sequence.new_zeros(len(sequence), *w_hr.shape)
        states = []
        for frame in sequence.unbind(1):
            p_r, p_z, p_h = _project_channel(layer.projection, frame, channel_index)
            reset_gate = _compute_gate(p_r + w_hr.T @ state @ w_hr)
            update_gate = _compute_gate(p_z + w_hz.T @ state @ w_hz)
            state = update_gate * state + torch.sinh(p_h + reset_gate * state + bias)
            if layer.normalize_state:
                state = self.normalization(state)
            states.append(state)
        return torch.stack(states, dim=1)


def _project_channel(layer: SPDProjection, matrices: Tensor, channel_index: int) -> list[Tensor]:
    return [
        weight.T @ (matrices @ weight) + layer.eps * create_identity_like(weight)
        for weight in layer.weight[channel_index]
    ]


def _compute_gate(scores: Tensor) -> Tensor:
    return torch.exp(scores - scores.amax(dim=(-2, -1), keepdim=True))
