"""Benchmark options, and the description of the machine that runs them."""

import logging
import platform
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from motionfold.datasets.synthetic.depth import write_msr
from motionfold.utils.allocator import set_malloc_thresholds

_MIN_LARGE_GPU_BYTES = 30 * 2**30  # The literal PSTNet takes 1.6 GiB per clip.


@dataclass(frozen=True)
class BenchmarkConfig:
    """Options that all benchmarks share.

    Attributes:
        device: "cpu" or "cuda".
        batch_size: clips per step of a point model.
        round_count: timings per workload.
        smoke_test: if True, workloads are tiny, to exercise the code and not to measure it.
        msr_directory: real or generated depth videos in MSR-Action3D's layout.
        temporary_directory: for stores and runs.
        model_pattern: regular expression that selects models by name.
    """

    device: str
    batch_size: int
    round_count: int
    smoke_test: bool
    msr_directory: Path
    temporary_directory: Path
    model_pattern: str = ""

    def is_selected(self, model_name: str) -> bool:
        """Return whether `model_pattern` matches part of `model_name`."""
        return re.search(self.model_pattern, model_name) is not None


@contextmanager
def create_benchmark_config(
    device: str,
    msr_directory: Path | None,
    smoke_test: bool,
    round_count: int,
    batch_size: int | None = None,
    model_pattern: str = "",
) -> Iterator[BenchmarkConfig]:
    """Yield a config with a temporary directory. The arguments are those of `BenchmarkConfig`.

    Videos are generated if `msr_directory` is None. `batch_size` defaults to 8 on a large GPU,
    and to 2 elsewhere.
    """
    logging.getLogger("motionfold").setLevel(logging.ERROR)
    set_malloc_thresholds()  # As `fit` does. It speeds up the baselines too.
    has_large_memory = device == "cuda" and torch.cuda.mem_get_info()[1] > _MIN_LARGE_GPU_BYTES
    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        if msr_directory is None:
            msr_directory = temporary_directory / "generated"
            msr_directory.mkdir()
            write_msr(msr_directory, num_subjects=1 if smoke_test else 5)
        yield BenchmarkConfig(
            device=device,
            batch_size=batch_size or (8 if has_large_memory else 2),
            round_count=round_count,
            smoke_test=smoke_test,
            msr_directory=msr_directory.resolve(),
            temporary_directory=temporary_directory,
            model_pattern=model_pattern,
        )


def describe_machine(config: BenchmarkConfig) -> dict[str, object]:
    """Return the hardware, the torch version and the input kind of a run with `config`."""
    cpu_name = f"{platform.machine()} CPU, {torch.backends.cpu.get_cpu_capability()}"
    is_generated = config.temporary_directory.resolve() in config.msr_directory.parents
    return {
        "device": torch.cuda.get_device_name() if config.device == "cuda" else cpu_name,
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
        "batch": config.batch_size,
        "data": "generated" if is_generated else "real",
        "shrunk": config.smoke_test,
    }
