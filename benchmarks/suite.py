"""The sections of the benchmark suite, by name."""

from benchmarks.loading import benchmark_loading
from benchmarks.models import benchmark_gpu_options, benchmark_models
from benchmarks.operators import benchmark_operators
from benchmarks.shapes import benchmark_shapes

SECTIONS = {
    "operators": benchmark_operators,
    "loading": benchmark_loading,
    "models": benchmark_models,
    "gpu_options": benchmark_gpu_options,
    "shapes": benchmark_shapes,
}
