"""Check that kernels, models and training give correct results on a device."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from benchmarks.classifier import (
    Classifier,
    Precision,
    create_classifier_pair,
    get_default_precision,
)
from benchmarks.config import BenchmarkConfig
from benchmarks.model_cases import select_model_cases
from benchmarks.operators import run_forward_backward
from motionfold import ops
from motionfold_experiments import fit_model, load_config

CheckResult = dict[str, Any]
_MIN_DEMO_ACCURACY = 0.9
_LOSS_TOLERANCES = {"float32": 1e-3, "tf32": 2e-2, "bf16": 0.2}
_GRADIENT_TOLERANCE = 0.05


def check_search(config: BenchmarkConfig) -> Iterator[CheckResult]:
    """Compare sampling and neighbor search with the PyTorch reference on the `config` device."""
    sizes = [(1, 1, 1), (37, 5, 9), (2048, 1024, 32), (9001, 77, 48)]
    for point_count, query_count, k in [(37, 5, 3)] if config.smoke_test else sizes:
        # Points on a grid give ties.
        points = (torch.rand(3, point_count, 3, device=config.device) * 40).floor() / 40
        queries = torch.rand(3, query_count, 3, device=config.device)
        for search in (
            partial(ops.farthest_point_sample, points, query_count),
            partial(ops.ball_query, points, queries, 0.2, k),
            partial(ops.knn, points, queries, k),
        ):
            with ops.use_backend("torch"):
                expected = search()
            name = f"{search.func.__name__}, {point_count} points"
            yield _compare_tensors(name, [search()], [expected], tolerance=0)


def check_aggregation(config: BenchmarkConfig) -> Iterator[CheckResult]:
    """Compare the aggregations and their gradients with float64 on the `config` device."""
    sizes = [(20, 33, 9, 45), (5000, 9001, 96, 384)]
    tolerances = {torch.float32: 1e-4, torch.bfloat16: 2e-2}
    for size, dtype in product(sizes[:1] if config.smoke_test else sizes, tolerances):
        point_count, row_count, num_neighbors, channels = size
        # On a grid every term is exact, so both sides select the same argmax.
        values, offsets, weight = (
            torch.randint(-16, 16, shape, device=config.device) / 8
            for shape in [(point_count, channels), (row_count, num_neighbors, 3), (channels, 3)]
        )
        index = torch.randint(point_count, (row_count, num_neighbors), device=config.device)
        values.requires_grad_()
        weight.requires_grad_()
        for operator in (ops.gather_multiply_sum, ops.gather_add_max):
            actual = run_forward_backward(operator, values.to(dtype), index, offsets, weight)
            expected = run_forward_backward(
                operator, values.double(), index, offsets.double(), weight.double()
            )
            name = f"{operator.__name__} and gradients, {row_count} rows, {dtype}"
            yield _compare_tensors(name, actual, expected, tolerances[dtype])


def check_models(config: BenchmarkConfig) -> Iterator[CheckResult]:
    """Compare each model that `config` selects with its literal form, at each precision."""
    for case in select_model_cases(config):
        optimized, literal = create_classifier_pair(case, case.load_clips(config)[:2])
        expected_loss, expected_gradient = _compute_loss_and_gradient(literal)
        precisions: list[Precision] = ["float32", get_default_precision(optimized), "bf16"]
        for precision in dict.fromkeys(precisions):
            optimized.precision = precision
            loss, gradient = _compute_loss_and_gradient(optimized)
            name = f"{case.name}, {precision}"
            tolerance = _LOSS_TOLERANCES[precision]
            yield _compare_tensors(f"{name}: loss", [loss], [expected_loss], tolerance)
            if precision == "float32":
                yield _compare_gradients(f"{name}: gradients", gradient, expected_gradient)
            else:  # Rounding changes many argmax results, so the gradients are not comparable.
                is_finite = bool(gradient.isfinite().all())
                yield {"check": f"{name}: finite gradients", "passed": is_finite}


def check_cuda_graphs(config: BenchmarkConfig) -> Iterator[CheckResult]:
    """Compare a replayed CUDA graph with an eager step, for each model that `config` selects."""
    if config.device != "cuda":
        return
    for case in select_model_cases(config):
        clips = case.load_clips(config)
        model = Classifier(case.create_optimized(), clips[-2:])
        model.use_cuda_graph()
        model.compute_gradients()
        model.clips = clips[:2]  # The replay must use its new input.
        _, gradient = _compute_loss_and_gradient(model)
        model.graphed_loss = None
        _, expected = _compute_loss_and_gradient(model)
        yield _compare_gradients(f"{case.name}, CUDA graph: gradients", gradient, expected)


def check_fit(config: BenchmarkConfig) -> Iterator[CheckResult]:
    """Train the demo on the `config` device at each precision, and check its accuracy."""
    cache_directory = os.environ.get("MOTIONFOLD_CACHE", config.temporary_directory / "stores")
    min_accuracy = 0.5 if config.smoke_test else _MIN_DEMO_ACCURACY
    variants = [("float32", False), ("tf32", False), ("bf16", False), ("bf16", True)]
    for precision, cuda_graph in variants[:1] if config.smoke_test else variants:
        name = f"{precision}, CUDA graph" if cuda_graph else precision
        overrides = {
            "data.cache_dir": cache_directory,
            "trainer.accelerator": config.device,
            "gpu_precision": precision,
            "model.cuda_graph": cuda_graph,
            "trainer.default_root_dir": config.temporary_directory
            / f"fit-{precision}-{cuda_graph}",
            "trainer.max_epochs": 3 if config.smoke_test else 10,
        }
        result = fit_model(load_config("configs/demo.yaml", overrides))
        accuracy = result.metrics["test/video_accuracy"]
        yield {
            "check": f"fit of the demo, {name}",
            "accuracy": accuracy,
            "passed": accuracy >= min_accuracy,
        }


def _compute_loss_and_gradient(model: Classifier) -> tuple[Tensor, Tensor]:
    """Return the loss, and the gradients of all parameters as one vector."""
    model.zero_grad()
    loss = model.compute_gradients()
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    return loss, torch.cat([gradient.flatten() for gradient in gradients])


def _compare_gradients(name: str, actual: Tensor, expected: Tensor) -> CheckResult:
    # A near-tie in a max or a ReLU moves single entries, so the norm is compared.
    error = float((actual - expected).norm() / expected.norm())
    return _make_result(name, error, _GRADIENT_TOLERANCE)


def _compare_tensors(
    name: str, actual: Iterable[Tensor], expected: Iterable[Tensor], tolerance: float
) -> CheckResult:
    """Check the largest error, with each tensor's error relative to its largest magnitude."""
    errors = []
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        difference = actual_tensor.detach().double() - expected_tensor.detach()
        magnitude = expected_tensor.detach().abs().max().clamp(min=1e-30)
        errors.append(difference.abs().max() / magnitude)
    return _make_result(name, float(torch.stack(errors).max()), tolerance)


def _make_result(name: str, error: float, tolerance: float) -> CheckResult:
    return {"check": name, "error": error, "limit": tolerance, "passed": error <= tolerance}
