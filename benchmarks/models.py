"""Time each backbone's training step and inference against its literal implementation."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import torch

from benchmarks.classifier import Classifier, create_classifier_pair, get_default_precision
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import generate_skeleton_clips, load_paper_size_clips
from benchmarks.measure import (
    Comparison,
    compare_timings,
    measure_matmul_seconds,
    measure_saved_mib,
)
from benchmarks.model_cases import ModelCase, select_model_cases
from motionfold.backbones import DMTNet, PSTNet, SPDNet


def benchmark_models(config: BenchmarkConfig) -> Iterator[Comparison]:
    """Yield the comparisons of the models that `config` selects."""
    for case in select_model_cases(config):
        yield from _benchmark_case(case, config)
    if config.is_selected("MotionPDE"):
        yield _benchmark_regularizer(config)
    if config.is_selected("SPDNet") and find_spec("spd_learn"):
        yield _benchmark_spdnet(config)


def benchmark_gpu_options(config: BenchmarkConfig) -> Iterator[Comparison]:
    """On the GPU of `config`, yield steps at equal precision, in bf16 and as a CUDA graph."""
    if config.device != "cuda":
        return
    for case in select_model_cases(config):
        optimized, literal = create_classifier_pair(case, case.load_clips(config))
        compare_steps = partial(
            compare_timings,
            optimized=optimized.run_training_step,
            baseline=literal.run_training_step,
            config=config,
            item_count=len(optimized.clips),
            item_name="clip",
            measure_memory=False,
        )
        optimized.precision = get_default_precision(optimized)
        literal.precision = optimized.precision
        name = f"{case.name}, {optimized.precision}: training step"
        yield compare_steps(name=name, baseline_name="literal at equal precision")
        literal.precision = "published"
        if optimized.precision != "float32":
            optimized.precision = "bf16"
            yield compare_steps(name=f"{case.name}, bf16: training step", baseline_name="literal")
        optimized.use_cuda_graph()
        name = f"{case.name}, {optimized.precision}, CUDA graph: training step"
        yield compare_steps(name=name, baseline_name="literal")


def _benchmark_case(case: ModelCase, config: BenchmarkConfig) -> Iterator[Comparison]:
    clips = case.load_clips(config)
    optimized, literal = create_classifier_pair(case, clips)
    optimized.precision = get_default_precision(optimized)
    literal.precision = "published"
    compare = partial(compare_timings, config=config, item_count=len(clips), item_name="clip")
    name = f"{case.name}: training step"
    yield compare(name, optimized.run_training_step, "literal", literal.run_training_step)
    optimized_mib = measure_saved_mib(optimized, optimized.compute_loss)
    literal_mib = measure_saved_mib(literal, literal.compute_loss)
    yield Comparison(
        name=f"{case.name}: saved for backward",
        baseline_name="literal",
        unit="MiB/clip",
        optimized=optimized_mib / len(clips),
        baseline=literal_mib / len(clips),
        ratio=literal_mib / optimized_mib,
    )
    if config.device == "cpu":
        step_seconds, matmul_seconds = measure_matmul_seconds(optimized.run_training_step)
        yield Comparison(
            name=f"{case.name}: matmuls only",
            baseline_name="the profiled step",
            unit="ms/clip",
            optimized=1000 * matmul_seconds / len(clips),
            baseline=1000 * step_seconds / len(clips),
            ratio=step_seconds / matmul_seconds,
        )
    optimized.precision = "float32"  # As in evaluation.
    yield compare(
        f"{case.name}: inference", optimized.run_inference, "literal", literal.run_inference
    )


def _benchmark_regularizer(config: BenchmarkConfig) -> Comparison:
    """Time MotionPDE alone. The inverse of the ratio is its fraction of a PSTNet step."""
    model = Classifier(PSTNet(), load_paper_size_clips(config), use_regularizer=True)
    features = model.backbone(model.clips).features.detach().requires_grad_()

    def run_regularizer() -> None:
        assert model.regularizer is not None
        inputs = [features, *model.regularizer.parameters()]
        torch.autograd.grad(model.regularizer(features), inputs)

    return compare_timings(
        name="MotionPDE: forward and backward",
        optimized=run_regularizer,
        baseline_name="a PSTNet training step",
        baseline=model.run_training_step,
        config=config,
        item_count=len(features),
        item_name="clip",
        measure_memory=False,
    )


def _benchmark_spdnet(config: BenchmarkConfig) -> Comparison:
    clips = generate_skeleton_clips(config, joint_count=15)
    return compare_timings(
        name="DMT-Net, Florence size: training step",
        optimized=Classifier(DMTNet(), clips).run_training_step,
        baseline_name="SPDNet, a far smaller model",
        baseline=Classifier(SPDNet(), clips).run_training_step,
        config=config,
        item_count=len(clips),
        item_name="clip",
        measure_memory=False,
    )
