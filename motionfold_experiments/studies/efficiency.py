"""The cost of each submodule, and how MotionPDE's cost scales (Table VI, Fig. 6)."""

import logging
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from motionfold import MotionPDE
from motionfold.backbones import Encoding
from motionfold.errors import InputError
from motionfold.ops import use_backend
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.studies.context import StudyResult, open_study
from motionfold_experiments.studies.files import write_csv

logger = logging.getLogger("motionfold")

_COST_COLUMNS = ["parameters, M", "multiply-adds, G", "latency, ms"]
_MAX_REPEAT_COUNT = 1000
_WARMUP_COUNT = 2
# (frames, points) of the features, and constructor arguments of MotionPDE, for Fig. 6.
_FEATURE_GRID_SIZES = [(12, 32), (24, 32), (24, 64), (48, 128), (48, 256)]
_HYPERPARAMETER_VALUES = {
    "hidden_channels": [128, 256, 512, 1024],
    "operators": [8, 16, 24, 32],
    "tokens": [2, 4, 6, 8],
}
_FILENAMES = ("efficiency.csv", "scaling.csv", "scaling.png")


class ModuleCost(NamedTuple):
    """The size of a module, and the cost of one forward pass."""

    million_parameters: float
    giga_multiply_adds: float
    latency_milliseconds: float


@dataclass(frozen=True)
class EfficiencyMeasurements:
    """The data of the efficiency study.

    Attributes:
        device_description: the GPU's name, or the CPU's thread count.
        submodule_costs: cost for one clip, by run name and submodule name.
        scaling_costs: cost of MotionPDE, by the name and the value of the varied parameter.
    """

    device_description: str
    submodule_costs: dict[tuple[str, str], ModuleCost]
    scaling_costs: dict[tuple[str, str], ModuleCost]


@torch.no_grad()
def run_efficiency_study(
    run_paths: Sequence[str | Path],
    config: ExperimentConfig | None = None,
    *,
    run_names: Sequence[str] | None = None,
    output_directory: str | Path | None = None,
    repeat_count: int = 11,
) -> StudyResult[EfficiencyMeasurements]:
    """Measure parameters, multiply-adds and latency, and MotionPDE's scaling (Table VI, Fig. 6).

    Args:
        run_paths: run directories, checkpoints, exports or recipes.
        config: recipes and overrides to apply to each run.
        run_names: label of each run in the figure. By default derived from its path.
        output_directory: by default studies/efficiency in the runs' common directory.
        repeat_count: number of timed forward passes, whose median is the latency.
    """
    from motionfold.plotting.charts import plot_scaling

    if not 1 <= repeat_count <= _MAX_REPEAT_COUNT:
        raise InputError(
            f"`repeat_count` must be between 1 and {_MAX_REPEAT_COUNT}, got {repeat_count}."
        )
    with open_study(
        "efficiency",
        run_paths,
        config,
        run_names,
        output_directory,
        filenames=_FILENAMES,
        allow_recipes=True,
    ) as study:
        device = study.runs[0].device
        submodule_costs = {}
        feature_shapes = []
        for run in study.runs:
            clip = run.datamodule.sample_batch("train", 1).clips.to(device)
            encoding = Encoding(*run.task.backbone(clip))
            feature_shapes.append(encoding.features.shape[1:])
            inputs = {"backbone": clip, "head": encoding.for_head, "regularizer": encoding.features}
            for name, submodule in run.task.named_children():
                cost = measure_cost(submodule, inputs[name], repeat_count)
                submodule_costs[run.name, name] = cost
                logger.info(
                    "%s, %s: %.3f M parameters, %.3f G multiply-adds, %.2f ms",
                    run.name,
                    name,
                    cost.million_parameters,
                    cost.giga_multiply_adds,
                    cost.latency_milliseconds,
                )
        frame_count, point_count, channel_count = feature_shapes[0]
        variants = _iterate_variants(frame_count, point_count, channel_count)
        scaling_costs = {
            (name, value): measure_cost(module.to(device), features.to(device), repeat_count)
            for name, value, module, features in variants
        }

    device_description = _describe_device(device)
    with study.replace_files() as directory:
        write_csv(
            directory / "efficiency.csv",
            header=["run", "part", *_COST_COLUMNS, "device"],
            rows=[[*key, *cost, device_description] for key, cost in submodule_costs.items()],
        )
        scaling_rows: list[list[Any]] = [[*key, *cost] for key, cost in scaling_costs.items()]
        write_csv(directory / "scaling.csv", ["setting", "value", *_COST_COLUMNS], scaling_rows)
        title = f"MotionPDE on {channel_count} channels, one clip; {device_description}"
        figure = plot_scaling(scaling_rows, _COST_COLUMNS, title)
        figure.savefig(directory / "scaling.png", dpi=100)
    measurements = EfficiencyMeasurements(
        device_description=device_description,
        submodule_costs=submodule_costs,
        scaling_costs=scaling_costs,
    )
    return StudyResult(measurements, study.output_directory)


def measure_cost(module: nn.Module, inputs: Tensor, repeat_count: int) -> ModuleCost:
    """Measure the cost of calling `module` on `inputs`, with `repeat_count` timed passes.

    The multiply-adds are those of the matrix multiplications and convolutions in this
    implementation, which has fewer than the original one.
    """
    with (
        use_backend("torch"),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as flop_counter,
    ):
        module(inputs)
    synchronize = torch.get_device_module(inputs.device).synchronize
    durations = []
    for _ in range(_WARMUP_COUNT + repeat_count):
        synchronize()
        start_time = time.perf_counter()
        module(inputs)
        synchronize()
        durations.append(time.perf_counter() - start_time)
    return ModuleCost(
        million_parameters=sum(parameter.numel() for parameter in module.parameters()) / 1e6,
        giga_multiply_adds=flop_counter.get_total_flops() / 2e9,
        latency_milliseconds=1000 * statistics.median(durations[_WARMUP_COUNT:]),
    )


def _iterate_variants(
    frame_count: int, point_count: int, channel_count: int
) -> Iterator[tuple[str, str, nn.Module, Tensor]]:
    """Yield the varied parameter's name and value, a MotionPDE module, and its input features."""
    for grid_frames, grid_points in _FEATURE_GRID_SIZES:
        features = torch.randn(1, grid_frames, grid_points, channel_count)
        yield "frames x points", f"{grid_frames}x{grid_points}", MotionPDE(channel_count), features
    features = torch.randn(1, frame_count, point_count, channel_count)
    for name, values in _HYPERPARAMETER_VALUES.items():
        for value in values:
            kwargs: dict[str, Any] = {name: value}
            yield name, str(value), MotionPDE(channel_count, **kwargs), features


def _describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name()
    return f"CPU, {torch.get_num_threads()} threads"
