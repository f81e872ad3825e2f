"""Triton kernels. Gradients are accumulated with atomic adds, so they are nondeterministic."""
