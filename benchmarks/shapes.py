"""Time training steps at input sizes that no kernel was tuned for."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.classifier import create_classifier_pair, get_default_precision
from benchmarks.config import BenchmarkConfig
from benchmarks.inputs import load_point_clips
from benchmarks.measure import Comparison, compare_timings
from benchmarks.model_cases import PSTNET, SMALL_PST_TRANSFORMER

_INPUT_SIZES = [  # Model, batch size, frames, points.
    (SMALL_PST_TRANSFORMER, 1, 8, 128),
    (SMALL_PST_TRANSFORMER, 64, 8, 333),
    (SMALL_PST_TRANSFORMER, 1, 150, 1001),
    (SMALL_PST_TRANSFORMER, 1, 8, 16_384),
    (PSTNET, 1, 8, 128),
    (PSTNET, 16, 8, 333),
    (PSTNET, 1, 150, 257),
    (PSTNET, 1, 8, 16_384),
]


def benchmark_shapes(config: BenchmarkConfig) -> Iterator[Comparison]:
    """Yield one comparison per input size, for the models that `config` selects."""
    input_sizes = _INPUT_SIZES[:1] if config.smoke_test else _INPUT_SIZES
    for case, batch_size, frames, points in input_sizes:
        if not config.is_selected(case.name):
            continue
        clips = load_point_clips(replace(config, batch_size=batch_size), frames, points)
        optimized, literal = create_classifier_pair(case, clips)
        optimized.precision = get_default_precision(optimized)
        literal.precision = "published"
        yield compare_timings(
            name=f"{case.name}, {batch_size} x {frames} x {points}: training step",
            optimized=optimized.run_training_step,
            baseline_name="literal",
            baseline=literal.run_training_step,
            config=config,
            item_count=batch_size,
            item_name="clip",
            measure_memory=False,
        )
