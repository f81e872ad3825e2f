"""Compile each Triton kernel for A100 and H100, with its launcher's arguments. Needs no GPU."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from motionfold.ops.cuda import aggregation, frame_aggregation, normalization, search

COMPUTE_CAPABILITIES = (80, 90)


def compile_kernel(kernel, *args, grid, warmup, **kwargs):
    """Compile `kernel` for `args` and `kwargs` and print its name. Replaces `JITFunction.run`."""
    constants = {name: kwargs.pop(name) for name in kernel.arg_names if name in kwargs}
    signature = dict.fromkeys(kernel.arg_names, "constexpr")
    for name, argument in zip(kernel.arg_names, args, strict=False):
        if isinstance(argument, int) and argument == 1:  # Triton specializes 1 as a constant.
            constants[name] = 1
        else:
            signature[name] = mangle_type(argument)
    for capability in COMPUTE_CAPABILITIES:
        target = GPUTarget("cuda", capability, 32)
        binary = triton.compile(ASTSource(kernel, signature, constants), target, options=kwargs)
        assert binary.asm["cubin"]
        print(kernel.__name__, capability)


def launch_all_kernels(point_count, num_neighbors, dtype):
    points = torch.rand(2, point_count, 3)
    queries = torch.rand(2, num_neighbors, 3)
    search.farthest_point_sample(points, num_neighbors)
    search.ball_query(points, queries, 0.3, num_neighbors)
    search.knn(points, queries, num_neighbors)

    values = torch.rand(point_count, 96).to(dtype)
    weight = torch.rand(3, 96)
    index = torch.zeros(point_count, num_neighbors, dtype=torch.int32)
    offsets = torch.rand(point_count, num_neighbors, 3)
    grad_output = aggregation.compute_multiply_sum(values, index, offsets, weight)
    aggregation.compute_multiply_sum_gradients(grad_output, values, index, offsets, weight)
    _, argmax = aggregation.compute_add_max(values, index, offsets, weight)
    aggregation.compute_add_max_gradients(grad_output, argmax, index, offsets, values.float())

    index = index.view(1, point_count, 1, num_neighbors)
    grad_output = frame_aggregation.compute_multiply_sum(values, index, offsets, weight)
    frame_aggregation.compute_multiply_sum_gradients(grad_output, values, index, offsets, weight)

    inputs, mean, variance = normalization.Moments.apply(grad_output.requires_grad_())
    normalization.AffineReLU.apply(inputs, mean, variance).sum().backward()


if __name__ == "__main__":
    JITFunction.run = compile_kernel
    launch_all_kernels(point_count=2048, num_neighbors=9, dtype=torch.float32)
    launch_all_kernels(point_count=1, num_neighbors=1, dtype=torch.bfloat16)
