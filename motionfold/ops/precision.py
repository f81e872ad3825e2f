"""Control of TensorFloat-32 (TF32), which rounds the operands of CUDA matmuls to 10 bits."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


@contextmanager
def use_tf32(enabled: bool = True) -> Iterator[None]:
    """Set whether CUDA matmuls use TF32 within a `with` block, according to `enabled`."""
    was_enabled = _read_tf32_flag()
    torch.backends.cuda.matmul.allow_tf32 = enabled
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = was_enabled


def is_tf32_enabled(tensor: Tensor) -> bool:
    """Return whether float32 matmuls on the device of `tensor` use TF32."""
    return tensor.is_cuda and _read_tf32_flag()


def multiply_full_precision(left: Tensor, right: Tensor) -> Tensor:
    """Return `left` @ `right` without the rounding of autocast or TF32. For small matmuls."""
    with torch.autocast(left.device.type, enabled=False):
        # The TF32 flag is global, so it cannot be cleared for one operator's backward pass.
        if is_tf32_enabled(left):
            return (left.double() @ right.double()).to(left.dtype)
        return left @ right


def _read_tf32_flag() -> bool:
    # Reading allow_tf32 raises once a caller has set fp32_precision, which Dynamo cannot trace.
    if torch.compiler.is_compiling():
        return torch.backends.cuda.matmul.allow_tf32
    return torch.backends.cuda.matmul.fp32_precision == "tf32"
