"""A process-wide allocator configuration that speeds up training on a CPU."""

import ctypes
import platform

# Parameters of mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def set_malloc_thresholds() -> None:
    """Make glibc's malloc retain freed memory. Do nothing with another C library.

    By default, glibc returns the temporary tensors of each step to the kernel, and the next step
    incurs page faults to allocate them again.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
