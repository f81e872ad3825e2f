"""DMT-Net (Zhang et al., arXiv 1705.10732)."""

import math
from typing import override

import torch
from torch import Tensor

from motionfold.backbones.skeleton import SkeletonBackbone, compute_velocities
from motionfold.errors import InputError
from motionfold.layers.spd_conv import SPDConv, SPDDescriptor
from motionfold.layers.spd_elementwise import (
    Activation,
    Diagonalizing,
    FrobeniusNormalisation,
    SPDActivation,
)
from motionfold.layers.spd_recursive import SPDProjection, SPDRecursive
from motionfold.layers.spd_row_blocks import compute_frobenius_norm, partition_rows

# A CPU is fastest when the feature maps of one chunk of frames fit its cache.
_MAX_CPU_CHUNK_ELEMENTS = 2**21
# Smaller blocks skip more of the lower triangle, but overlap more and need more kernel calls.
_ROWS_PER_BLOCK = 12


class DMTNet(SkeletonBackbone):
    """SPD descriptors, two SPD convolutions, the SPD recursive layer and the diagonalizing layer.

    The features are the states of all frames. They vary little between clips, so the head should
    begin with a batch norm. The defaults are the paper's Florence values, where it gives any.

    Args:
        joints: number of joints per body.
        frames: number of frames per clip.
        bodies: number of bodies per clip.
        conv_channels: output channels of the two convolutions; the paper uses (8, 16) on larger
            datasets.
        kernel_size: kernel size of both convolutions.
        activation: function applied after each convolution; "none" is the paper's ablation.
        recursive: if False, each frame is projected to `hidden_size` and normalized independently.
        hidden_size: size of each channel's state matrix.
        normalise_state: divide the state by its Frobenius norm after each frame. Without this, a
            clip of 12 frames overflows.
        velocity: add the descriptor of the joint velocities as a second input channel.
        eps: the ε of every layer.
    """

    checkpointed_method = "_project_frames"

    def __init__(
        self,
        joints: int = 15,
        frames: int = 12,
        bodies: int = 1,
        conv_channels: tuple[int, int] = (4, 8),
        kernel_size: int = 5,
        activation: Activation = "sinh",
        recursive: bool = True,
        hidden_size: int = 9,
        normalise_state: bool = True,
        velocity: bool = False,
        eps: float = 1e-4,
    ) -> None:
        super().__init__(joints, frames, bodies)
        matrix_size = 3 * joints - 2 * (kernel_size - 1)  # After both convolutions.
        if kernel_size < 1 or matrix_size < 1:
            raise InputError(
                f"DMTNet's `kernel_size` must be between 1 and {(3 * joints + 1) // 2} for "
                f"{joints} joints, got {kernel_size}."
            )
        first_channels, second_channels = conv_channels
        self.velocity = velocity
        self.descriptor = SPDDescriptor(eps)
        self.first_conv = SPDConv(2 if velocity else 1, first_channels, kernel_size, eps)
        self.second_conv = SPDConv(first_channels, second_channels, kernel_size, eps)
        self.activation = SPDActivation(activation)
        self.normalization = FrobeniusNormalisation()
        self.temporal: SPDRecursive | SPDProjection = (
            SPDRecursive(second_channels, matrix_size, hidden_size, normalise_state, eps)
            if recursive
            else SPDProjection(second_channels, matrix_size, hidden_size, eps=eps)
        )
        self.diagonalizing = Diagonalizing()
        self.channels = frames * second_channels * hidden_size**2
        self.row_block_count = max(1, matrix_size // _ROWS_PER_BLOCK)
        elements_per_frame = second_channels * matrix_size**2
        self.frames_per_cpu_chunk = max(1, _MAX_CPU_CHUNK_ELEMENTS // elements_per_frame)

    def build_input_vectors(self, poses: Tensor) -> Tensor:
        """Convert `poses` (B, T, D) to one vector per frame and channel, (B·T, 1 or 2, D)."""
        channels = [poses, compute_velocities(poses)] if self.velocity else [poses]
        return torch.stack(channels, dim=2).flatten(0, 1)

    @override
    def encode_poses(self, poses: Tensor) -> Tensor:
        vectors = self.build_input_vectors(poses)
        chunk_count = math.ceil(len(vectors) / self.frames_per_cpu_chunk) if vectors.is_cpu else 1
        projected = torch.cat([self._project_frames(chunk) for chunk in vectors.chunk(chunk_count)])
        projected = projected.unflatten(0, poses.shape[:2])
        if isinstance(self.temporal, SPDRecursive):
            states = self.temporal.compute_states(projected)
        else:
            states = self.normalization(projected)
        return self.diagonalizing(states).flatten(1)

    def _project_frames(self, vectors: Tensor) -> Tensor:
        """Apply the per-frame layers to `vectors`, giving matrices of size `hidden_size`."""
        overlap = self.second_conv.kernel_size - 1
        row_count = vectors.shape[-1] - self.first_conv.kernel_size + 1
        row_slices = partition_rows(row_count, self.row_block_count, overlap)
        blocks = self.first_conv.convolve_descriptors(vectors, self.descriptor.eps, row_slices)
        blocks, _ = self.activation.apply_scaled(*blocks)
        inverse_norm = compute_frobenius_norm(blocks, overlap).reciprocal()
        # The convolution is fastest with channels last, and the other layers with channels first.
        blocks = [
            (block * inverse_norm).contiguous(memory_format=torch.channels_last) for block in blocks
        ]
        blocks = [self.second_conv(block).transpose(0, 1).contiguous() for block in blocks]
        blocks, _ = self.activation.apply_scaled(*blocks)
        temporal = self.temporal
        projection = temporal.projection if isinstance(temporal, SPDRecursive) else temporal
        return projection.project_row_blocks(blocks, divisor=compute_frobenius_norm(blocks))
