"""Symmetric positive definite (SPD) descriptors, and an SPD-preserving convolution."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def create_identity_like(tensor: Tensor) -> Tensor:
    """Return the (D, D) identity matrix with the dtype and device of `tensor` (..., D)."""
    return torch.eye(tensor.shape[-1], dtype=tensor.dtype, device=tensor.device)


class SPDDescriptor(nn.Module):
    """The SPD matrix X = x xᵀ + εI of a vector x.

    Args:
        eps: ε.
    """

    def __init__(self, eps: float = 1e-4) -> None:
        super().__init__()
        self.eps = eps

    def forward(self, vectors: Tensor) -> Tensor:
        """Map `vectors` (..., D) to matrices (..., D, D)."""
        outer_products = vectors.unsqueeze(-1) * vectors.unsqueeze(-2)
        return outer_products + self.eps * create_identity_like(vectors)


class SPDConv(nn.Module):
    """Fᵐ = Σ_c Wᵐᶜ ⋆ Xᶜ with SPD kernels W = VᵀV + εI, without padding or bias.

    Args:
        in_channels: number of input matrices.
        out_channels: number of output matrices.
        kernel_size: K, the size of each kernel.
        eps: ε.
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 5, eps: float = 1e-4
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.eps = eps
        shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.factors = nn.Parameter(torch.randn(shape) / kernel_size)

    def compute_kernels(self) -> Tensor:
        """Return the kernels W, of shape (out_channels, in_channels, K, K)."""
        return self.factors.mT @ self.factors + self.eps * create_identity_like(self.factors)

    def forward(self, matrices: Tensor) -> Tensor:
        """Map `matrices` (B, in_channels, D, D) to (B, out_channels, D − K + 1, D − K + 1)."""
        return functional.conv2d(matrices, self.compute_kernels())

    def convolve_descriptors(
        self, vectors: Tensor, descriptor_eps: float, row_slices: Sequence[slice]
    ) -> list[Tensor]:
        """Return row blocks of the convolution of x xᵀ + εI, without materializing x xᵀ.

        With the sliding windows of x as the rows of U, W ⋆ x xᵀ = U W Uᵀ.

        Args:
            vectors: x, (B, in_channels, D).
            descriptor_eps: ε of the descriptor.
            row_slices: the output rows of each block.
        """
        kernels = self.compute_kernels()
        windows = vectors.unfold(-1, self.kernel_size, 1)
        left = torch.einsum("bcip,mcpq->bmicq", windows, kernels).flatten(3)
        right = windows.mT.flatten(1, 2)
        ridge = (descriptor_eps * create_identity_like(vectors))[None, None]
        ridge = functional.conv2d(ridge, kernels.sum(dim=1, keepdim=True))
        row_blocks = []
        for rows in row_slices:
            product = torch.bmm(
                left[:, :, rows].flatten(1, 2), right[..., rows.start :].contiguous()
            )
            product = product.unflatten(1, (len(kernels), -1))
            row_blocks.append(product + ridge[..., rows, rows.start :])
        return row_blocks
