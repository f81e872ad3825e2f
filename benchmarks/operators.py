"""Time the operators against their PyTorch reference and against the installed peers."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import torch
from scipy.spatial import KDTree
from torch import Tensor

from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import load_point_clips
from benchmarks.measure import Comparison, Workload, compare_timings
from motionfold import ops


def benchmark_operators(config: BenchmarkConfig) -> Iterator[Comparison]:
    """Yield the comparisons of sampling, search and aggregation on the device of `config`."""
    frame_count, point_count = (2, 256) if config.smoke_test else (24, 2048)
    clouds = load_point_clips(config, frame_count, point_count).flatten(0, 1)
    anchor_indices = ops.farthest_point_sample(clouds, point_count // 8)
    anchors = clouds.take_along_dim(anchor_indices[..., None], dim=1)
    yield from _benchmark_sampling(clouds, config)
    yield from _benchmark_search(clouds, anchors, config)
    yield from _benchmark_aggregation(clouds, anchors, config)


def run_forward_backward(
    operator: Callable[..., Tensor], values: Tensor, index: Tensor, offsets: Tensor, weight: Tensor
) -> tuple[Tensor, ...]:
    """Return the output of an aggregation `operator`, and its `values` and `weight` gradients."""
    output = operator(values, index, offsets, weight)
    return output, *torch.autograd.grad(output, (values, weight), output.detach())


def _benchmark_sampling(clouds: Tensor, config: BenchmarkConfig) -> Iterator[Comparison]:
    cloud_count, point_count, _ = clouds.shape
    peers = {"torch_fps": _sample_with_torch_fps, "torch_quickfps": _sample_with_torch_quickfps}
    if config.device == "cpu":
        peers["fpsample"] = _sample_with_fpsample
    for sample_count in (point_count // 32, point_count // 2):
        name = f"farthest point sampling, {cloud_count} x {point_count} to {sample_count}"
        workload = partial(ops.farthest_point_sample, clouds, sample_count)
        yield from _compare_backends(name, workload, config, has_pointnet2_kernel=True)
        for package, sample_with_peer in peers.items():
            if find_spec(package):
                peer = partial(sample_with_peer, clouds, sample_count)
                yield compare_timings(name, workload, package, peer, config, measure_memory=False)


def _benchmark_search(
    clouds: Tensor, anchors: Tensor, config: BenchmarkConfig
) -> Iterator[Comparison]:
    sizes = f"{len(clouds)} x {anchors.shape[1]} in {clouds.shape[1]}"
    query_balls = partial(ops.ball_query, clouds, anchors, 0.3, 32)
    name = f"ball query, {sizes}, k 32"
    yield from _compare_backends(name, query_balls, config, has_pointnet2_kernel=True)
    name = f"kNN, {sizes}, k 16"
    query_nearest = partial(ops.knn, clouds, anchors, 16)
    yield from _compare_backends(name, query_nearest, config)
    if config.device == "cpu":
        peer = partial(_query_kd_tree, clouds, anchors)
        yield compare_timings(name, query_nearest, "SciPy", peer, config, measure_memory=False)


def _benchmark_aggregation(
    clouds: Tensor, anchors: Tensor, config: BenchmarkConfig
) -> Iterator[Comparison]:
    cloud_count, point_count, _ = clouds.shape
    row_offsets = point_count * torch.arange(cloud_count, device=clouds.device)[:, None, None]
    index = (ops.ball_query(clouds, anchors, 0.3, 9) + row_offsets).flatten(0, 1)
    offsets = clouds.flatten(0, 1)[index] - anchors.flatten(0, 1)[:, None]
    values = torch.randn(cloud_count * point_count, 96, device=clouds.device, requires_grad=True)
    weight = torch.randn(96, 3, device=clouds.device, requires_grad=True)
    for operator in (ops.gather_multiply_sum, ops.gather_add_max):
        name = f"{operator.__name__} and its backward, {len(index)} x 9 x 96"
        workload = partial(run_forward_backward, operator, values, index, offsets, weight)
        yield from _compare_backends(name, workload, config)


def _compare_backends(
    name: str, workload: Workload, config: BenchmarkConfig, has_pointnet2_kernel: bool = False
) -> Iterator[Comparison]:
    reference = partial(_run_on_backend, "torch", workload)
    yield compare_timings(name, workload, "PyTorch reference", reference, config)
    if has_pointnet2_kernel and config.device == "cuda" and find_spec("pointnet2_ops"):
        peer = partial(_run_on_backend, "pointnet2_ops", workload)
        yield compare_timings(name, workload, "pointnet2_ops", peer, config)


def _run_on_backend(backend: ops.Backend, workload: Workload) -> None:
    with ops.use_backend(backend):
        workload()


def _sample_with_fpsample(clouds: Tensor, sample_count: int) -> None:
    import fpsample

    for cloud in clouds.numpy():
        fpsample.bucket_fps_kdline_sampling(cloud, sample_count, h=5, start_idx=0)


def _sample_with_torch_fps(clouds: Tensor, sample_count: int) -> None:
    import torch_fps

    valid_mask = torch.ones(clouds.shape[:2], dtype=torch.bool, device=clouds.device)
    torch_fps.farthest_point_sampling(clouds, valid_mask, sample_count, random_start=False)


def _sample_with_torch_quickfps(clouds: Tensor, sample_count: int) -> None:
    import torch_quickfps

    torch_quickfps.sample_idx(clouds, sample_count, h=5, start_idx=0)


def _query_kd_tree(clouds: Tensor, queries: Tensor) -> None:
    for cloud, cloud_queries in zip(clouds.numpy(), queries.numpy(), strict=True):
        KDTree(cloud).query(cloud_queries, 16, workers=torch.get_num_threads())
