"""Backend selection: which module implements an operator for a given tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Literal, get_args

import torch
from torch import Tensor

from motionfold.errors import InputError

Backend = Literal["auto", "torch", "triton", "pointnet2_ops"]

_HAS_TRITON = find_spec("triton") is not None
_active_backend: Backend = "auto"


@contextmanager
def use_backend(name: Backend) -> Iterator[None]:
    """Select the operator backend within a `with` block, for forward and backward passes.

    Args:
        name: "auto" uses Numba on the CPU, Triton on CUDA if it can launch kernels, and PyTorch
            otherwise. "torch" uses PyTorch on every device. "triton" never falls back, and also
            accepts CPU tensors, for Triton's interpreter. "pointnet2_ops" is "auto" with that
            package's farthest point sampling and ball query on CUDA.
    """
    global _active_backend
    if name not in get_args(Backend):
        raise InputError(f"The operator backend must be one of {get_args(Backend)}, got {name!r}.")
    if name in ("triton", "pointnet2_ops") and find_spec(name) is None:
        raise InputError(
            f"The operator backend {name} is not installed. Install it, or select 'auto'."
        )
    previous_backend = _active_backend
    _active_backend = name
    try:
        yield
    finally:
        _active_backend = previous_backend


def has_kernels(tensor: Tensor) -> bool:
    """Return whether the active backend has compiled kernels for `tensor`'s device and dtype."""
    if _active_backend == "torch" or tensor.dtype == torch.float64:
        return False
    return tensor.is_cpu or tensor.is_meta or (tensor.is_cuda and _can_use_triton())


def _can_use_triton() -> bool:
    if not _HAS_TRITON:
        return False
    if _active_backend == "triton":  # An explicit choice fails instead of falling back.
        return True
    # torch.compile executes an import instead of tracing it, so it sees only a constant.
    from motionfold.ops.cuda.driver import IS_AVAILABLE

    return IS_AVAILABLE


def has_eager_cpu_kernels(tensor: Tensor) -> bool:
    """Return whether `tensor` can use the CPU kernels that `torch.compile` cannot trace."""
    return tensor.is_cpu and not torch.compiler.is_compiling() and has_kernels(tensor)


def has_triton_kernels(tensor: Tensor) -> bool:
    """Return whether the active backend runs Triton kernels on `tensor`."""
    return has_kernels(tensor) and (tensor.is_cuda or _active_backend == "triton")


def load_implementation(
    tensor: Tensor, family: Literal["search", "aggregation", "frame_aggregation"]
) -> ModuleType:
    """Import and return the module that implements the operator `family` for `tensor`."""
    if _active_backend == "pointnet2_ops" and family == "search" and tensor.is_cuda:
        return import_module("motionfold.ops.pointnet2")
    if not has_kernels(tensor):
        return import_module("motionfold.ops.reference")
    device_type = "cuda" if has_triton_kernels(tensor) else "cpu"
    return import_module(f"motionfold.ops.{device_type}.{family}")
