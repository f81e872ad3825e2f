"""Elementwise functions of symmetric positive definite (SPD) matrices (..., D, D).

exp, sinh and cosh are power series of Hadamard products with non-negative coefficients, so by the
Schur product theorem they preserve SPD matrices, without an eigendecomposition.
"""

import math
from functools import reduce
from typing import Any, Literal, get_args, override

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from motionfold.errors import InputError

Activation = Literal["sinh", "cosh", "exp", "none"]


class FrobeniusNormalisation(nn.Module):
    """N(A) = A / ‖A‖_F, which bounds the eigenvalues by 1."""

    def forward(self, matrices: Tensor) -> Tensor:
        """Divide each of `matrices` (..., D, D) by its Frobenius norm."""
        return matrices / torch.linalg.vector_norm(matrices, dim=(-2, -1), keepdim=True)


class _ScaledHyperbolic(torch.autograd.Function):
    """2·exp(−shift) times sinh A or cosh A. The other function is saved as the derivative.

    sinh is computed as tanh·cosh, because a difference of exponentials would cancel near zero, and
    on a CPU `torch.sinh` and `torch.cosh` each take over ten times as long as `torch.exp`.
    """

    @staticmethod
    @override
    def forward(ctx: Any, matrices: Tensor, shift: Tensor, is_sinh: bool) -> Tensor:
        cosh = (matrices - shift).exp_().add_((-shift - matrices).exp_())
        sinh = matrices.tanh().mul_(cosh)
        ctx.save_for_backward(cosh if is_sinh else sinh)
        return sinh if is_sinh else cosh

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        (derivative,) = ctx.saved_tensors
        return derivative * grad_output, None, None


class SPDActivation(nn.Module):
    """The elementwise activation δ(A).

    Args:
        function: δ; "none" is the identity.
    """

    def __init__(self, function: Activation = "sinh") -> None:
        super().__init__()
        if function not in get_args(Activation):
            raise InputError(
                f"The SPD activation function must be sinh, cosh, exp or none, got {function!r}."
            )
        self.function = function

    def forward(self, matrices: Tensor) -> Tensor:
        """Apply δ to each entry of `matrices`."""
        return matrices if self.function == "none" else getattr(torch, self.function)(matrices)

    def apply_scaled(self, *row_blocks: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return c·δ of each of the `row_blocks` of A, and the scale c (..., 1, 1).

        c prevents overflow. It has no gradient, so a normalization that cancels it must follow.
        """
        if self.function == "none":
            return list(row_blocks), row_blocks[0].new_ones(*row_blocks[0].shape[:-2], 1, 1)
        maxima = [block.detach().abs().amax(dim=(-2, -1), keepdim=True) for block in row_blocks]
        shift = reduce(torch.maximum, maxima)
        if self.function == "exp":
            return [(block - shift).exp() for block in row_blocks], (-shift).exp()
        is_sinh = self.function == "sinh"
        outputs = [_ScaledHyperbolic.apply(block, shift, is_sinh) for block in row_blocks]
        return outputs, 2 * (-shift).exp()

    @override
    def extra_repr(self) -> str:
        return self.function


class Diagonalizing(nn.Module):
    """The matrix logarithm of diag(vec δ(A)), as a vector.

    The logarithm of a diagonal matrix is the logarithm of its entries. With δ = exp the two
    functions cancel and the layer only flattens; with δ = cosh the entries lose their sign.

    Args:
        function: δ, which must be positive.
    """

    def __init__(self, function: Literal["exp", "cosh"] = "exp") -> None:
        super().__init__()
        if function not in ("exp", "cosh"):
            raise InputError(f"Diagonalizing's `function` must be exp or cosh, got {function!r}.")
        self.function = function

    def forward(self, matrices: Tensor) -> Tensor:
        """Map `matrices` (..., D, D) to vectors (..., D²)."""
        entries = matrices.flatten(-2)
        if self.function == "exp":
            return entries
        return torch.logaddexp(entries, -entries) - math.log(2)

    @override
    def extra_repr(self) -> str:
        return self.function
