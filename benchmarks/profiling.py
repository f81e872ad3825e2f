"""Where the time of training goes on a GPU: the slowest kernels, and the throughput of `fit`."""

import csv
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.autograd import DeviceType

from benchmarks.classifier import Classifier, get_default_precision
from benchmarks.config import BenchmarkConfig
from benchmarks.model_cases import select_model_cases
from motionfold_experiments import fit_model, load_config

_KERNEL_COUNT = 10
_MAX_KERNEL_NAME_LENGTH = 160
_FIT_RECIPES = ("pstnet_motionpde", "pst_transformer_motionpde", "compact")
_FIT_STEP_COUNT = 60


def profile_kernels(config: BenchmarkConfig) -> Iterator[dict[str, Any]]:
    """Yield the launch count and the slowest CUDA kernels of each model that `config` selects."""
    for case in select_model_cases(config):
        model = Classifier(case.create_optimized(), case.load_clips(config))
        model.precision = get_default_precision(model)
        model.run_training_step()
        with torch.profiler.profile() as profile:
            model.run_training_step()
            torch.cuda.synchronize()
        kernels = sorted(
            (event for event in profile.key_averages() if event.device_type == DeviceType.CUDA),
            key=lambda event: -event.device_time_total,
        )
        yield {
            "model": case.name,
            "launches": sum(kernel.count for kernel in kernels),
            "kernel_ms": sum(kernel.device_time_total for kernel in kernels) / 1000,
            "slowest_kernels_ms": [
                (kernel.key[:_MAX_KERNEL_NAME_LENGTH], round(kernel.device_time_total / 1000, 3))
                for kernel in kernels[:_KERNEL_COUNT]
            ],
        }


def measure_fit_throughput(config: BenchmarkConfig) -> Iterator[dict[str, Any]]:
    """Yield the median throughput and data wait of short runs on the videos of `config`."""
    for recipe in _FIT_RECIPES:
        overrides = {
            "data.root": config.msr_directory,
            "data.cache_dir": config.temporary_directory / "stores",
            "data.monitor_clips": 0,
            "test_after_fit": False,
            "trainer.default_root_dir": config.temporary_directory / recipe,
            "trainer.max_steps": _FIT_STEP_COUNT,
            "trainer.enable_progress_bar": False,
        }
        run_directory = fit_model(
            load_config(f"configs/msr/{recipe}.yaml", overrides)
        ).run_directory
        yield {
            "recipe": recipe,
            "clips_per_second": read_median(run_directory, "speed/clips_per_second"),
            "data_wait_fraction": read_median(run_directory, "speed/data_wait_share"),
        }


def read_median(run_directory: Path, key: str) -> float | None:
    """Return the median of the curve `key` in `run_directory`, or None if it was not logged."""
    values = [
        float(row[key])
        for path in run_directory.glob("curves/*/metrics.csv")
        for row in csv.DictReader(path.read_text().splitlines())
        if row.get(key)
    ]
    return statistics.median(values) if values else None
