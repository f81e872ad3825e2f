"""Compare the time and the memory of two implementations of one workload."""

import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from benchmarks.config import BenchmarkConfig

Workload = Callable[[], object]
BYTES_PER_MIB = 2**20
_MATMUL_PATTERN = re.compile(
    r"^aten::(\w*mm|.*flash_attention.*|.*convolution.*)$|^_CPUAttention|^mkldnn::"
)
_MIN_TIMING_SECONDS = 0.05  # A faster workload is repeated within one timing.


@dataclass(frozen=True)
class Comparison:
    """One measurement of the optimized implementation and of its baseline.

    Attributes:
        ratio: baseline ÷ optimized; for timings, the median over the rounds.
        ratio_range: the lowest and the highest ratio of a round.
        peak_mib: peak memory of the optimized implementation and of the baseline.
    """

    name: str
    baseline_name: str
    unit: str
    optimized: float
    baseline: float
    ratio: float
    ratio_range: tuple[float, float] | None = None
    peak_mib: tuple[float, float] | None = None

    def to_dict(self) -> dict[str, object]:
        """Return the record as gpu_check.json stores it."""
        return {
            "work": self.name,
            "against": self.baseline_name,
            "unit": self.unit,
            "ours": self.optimized,
            "baseline": self.baseline,
            "ratio": self.ratio,
            "ratio_range": self.ratio_range,
            "peak_mib": self.peak_mib,
        }

    def __str__(self) -> str:
        ratio_range = " ({:.1f} to {:.1f})".format(*self.ratio_range) if self.ratio_range else ""
        memory = "; peak {:,.0f} vs {:,.0f} MiB".format(*self.peak_mib) if self.peak_mib else ""
        return (
            f"{self.name:<58} {self.optimized:9.3f} vs {self.baseline:9.3f} {self.unit:<8} "
            f"{self.ratio:6.2f}x{ratio_range} {self.baseline_name}{memory}"
        )


def compare_timings(
    name: str,
    optimized: Workload,
    baseline_name: str,
    baseline: Workload,
    config: BenchmarkConfig,
    item_count: int = 1,
    item_name: str | None = None,
    measure_memory: bool = True,
) -> Comparison:
    """Warm up two workloads, then time them alternately.

    Args:
        name: of the comparison.
        optimized: the workload under test.
        baseline_name: describes `baseline`.
        baseline: the workload to compare with.
        config: gives the device and the number of rounds.
        item_count: items that one call processes; times are reported per item.
        item_name: such as "clip".
        measure_memory: if True, also measure the peak memory of each workload.
    """
    device = config.device
    min_seconds = 0 if config.smoke_test else _MIN_TIMING_SECONDS
    repeat_counts = []
    for workload in (optimized, baseline):
        workload()
        repeat_counts.append(1 + int(min_seconds / measure_seconds(workload, device)))
    optimized_seconds = []
    baseline_seconds = []
    for _ in range(config.round_count):
        optimized_seconds.append(measure_seconds(optimized, device, repeat_counts[0]))
        baseline_seconds.append(measure_seconds(baseline, device, repeat_counts[1]))
    ratios = [slow / fast for fast, slow in zip(optimized_seconds, baseline_seconds, strict=True)]
    peak_mib = None
    if measure_memory:
        peak_mib = (measure_peak_mib(optimized, device), measure_peak_mib(baseline, device))
    return Comparison(
        name=name,
        baseline_name=baseline_name,
        unit=f"ms/{item_name}" if item_name else "ms",
        optimized=1000 * statistics.median(optimized_seconds) / item_count,
        baseline=1000 * statistics.median(baseline_seconds) / item_count,
        ratio=statistics.median(ratios),
        ratio_range=(min(ratios), max(ratios)),
        peak_mib=peak_mib,
    )


def measure_seconds(workload: Workload, device: str, repeat_count: int = 1) -> float:
    """Return the mean wall time of `repeat_count` calls of `workload` on `device`."""
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start_time = time.perf_counter()
    for _ in range(repeat_count):
        workload()
    synchronize()
    return (time.perf_counter() - start_time) / repeat_count


def measure_peak_mib(workload: Workload, device: str) -> float:
    """Return the peak tensor memory that `workload` allocates on `device`."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        initial_bytes = torch.cuda.memory_allocated()
        workload()
        return (torch.cuda.max_memory_allocated() - initial_bytes) / BYTES_PER_MIB
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        workload()
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    byte_deltas = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return int(torch.tensor([0, *byte_deltas]).cumsum(dim=0).max()) / BYTES_PER_MIB


def measure_matmul_seconds(workload: Workload) -> tuple[float, float]:
    """Return the CPU time of `workload`, and the part in matmuls, attention and convolutions."""
    with torch.autograd.profiler.profile() as profile:
        total_seconds = measure_seconds(workload, "cpu")
    matmuls = [event for event in profile.key_averages() if _MATMUL_PATTERN.search(event.key)]
    return total_seconds, sum(event.self_cpu_time_total for event in matmuls) / 1e6


def measure_saved_mib(model: nn.Module, forward: Workload) -> float:
    """Return the memory that `forward` saves for backward, except the tensors of `model`."""
    weight_addresses = {
        tensor.untyped_storage().data_ptr() for tensor in model.state_dict().values()
    }
    saved_storages = {}

    def record_storage(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in weight_addresses:
            saved_storages[storage.data_ptr()] = storage
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record_storage, lambda tensor: tensor):
        forward()
    return sum(storage.nbytes() for storage in saved_storages.values()) / BYTES_PER_MIB
