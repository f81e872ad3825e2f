"""Numba kernels. The reduction order of each kernel is independent of the thread count."""
