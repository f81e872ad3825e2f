"""Compilation and launch of Numba kernels on tensors, with PyTorch's thread count."""

import os
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import torch

from motionfold.utils.jit import jit_compile

# Allow fused multiply-adds, but preserve NaN semantics and the order of summation.
FASTMATH_FLAGS = {"contract"}

_is_forked = False
# Numba's fallback thread pool aborts the process when two threads enter it.
_thread_pool_lock = threading.Lock()


def _record_fork() -> None:
    global _is_forked
    _is_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_fork)


@jit_compile(inline="always")
def count_blocks(size: int, block_size: int) -> int:
    """Return ⌈`size` / `block_size`⌉."""
    return -(-size // block_size)


def compile_kernel(function: Any) -> Callable[..., None]:
    """Compile `function`, whose outer loop is a `prange`, on first use and cache it on disk.

    A serial build runs on a single thread and in forked processes, where OpenMP would abort.
    Tensor arguments are passed to `function` as arrays that share their memory.
    """
    parallel_kernel = jit_compile(nogil=True, parallel=True)(function)
    # Numba's disk cache is keyed by the function name, not by the compiler options.
    serial_function = FunctionType(function.__code__, function.__globals__)
    serial_function.__qualname__ = f"{function.__qualname__}_serial"
    serial_kernel = jit_compile(nogil=True)(serial_function)

    def launch_kernel(*args: Any) -> None:
        arrays = [arg.numpy() if isinstance(arg, torch.Tensor) else arg for arg in args]
        num_threads = torch.get_num_threads()
        if num_threads == 1 or _is_forked:
            serial_kernel(*arrays)
            return
        with _thread_pool_lock:
            numba.set_num_threads(min(num_threads, numba.config.NUMBA_NUM_THREADS))
            parallel_kernel(*arrays)
            # Numba and PyTorch share an OpenMP runtime, whose thread count Numba resets at startup.
            if torch.get_num_threads() != num_threads:
                torch.set_num_threads(num_threads)

    return launch_kernel
