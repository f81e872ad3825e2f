"""Check every kernel and model, run a short fit, time the benchmarks, and write JSON.

The exit status is 1 if a check fails. A failure does not stop the later steps, and the report is
rewritten after each result.
"""

import argparse
import json
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

if not __package__:  # Run as a file, from a clone that may not be installed.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

import torch

from benchmarks import checks
from benchmarks.config import create_benchmark_config, describe_machine
from benchmarks.measure import Comparison
from benchmarks.profiling import measure_fit_throughput, profile_kernels
from benchmarks.suite import SECTIONS

_MAX_START_SECONDS = 420  # No step starts later, so that the script ends within 8 minutes.
_CHECKS = (
    checks.check_search,
    checks.check_aggregation,
    checks.check_models,
    checks.check_cuda_graphs,
    checks.check_fit,
)


class ReportWriter:
    """Collect results, and rewrite the JSON report after each.

    Args:
        output_path: of the report.
        machine: description of the hardware and the inputs.
    """

    def __init__(self, output_path: Path, machine: dict[str, object]) -> None:
        self.output_path = output_path
        self.report: dict[str, Any] = {
            "machine": machine,
            "checks": [],
            "timings": [],
            "profiles": [],
        }
        self._start_time = time.perf_counter()

    def run_step(self, name: str, results: Iterator[checks.CheckResult | Comparison]) -> None:
        """Record each of `results`. An exception or a timeout is a failed check called `name`."""
        try:
            while time.perf_counter() - self._start_time < _MAX_START_SECONDS:
                result = next(results, None)
                if result is None:
                    return
                self._add_result(result)
            self._add_result({"check": name, "passed": False, "error": "timeout"})
        except Exception:
            self._add_result({"check": name, "passed": False, "error": traceback.format_exc()})

    def _add_result(self, result: checks.CheckResult | Comparison) -> None:
        print(result, flush=True)
        if isinstance(result, Comparison):
            self.report["timings"].append(result.to_dict())
        else:
            self.report["checks" if "check" in result else "profiles"].append(result)
        self.report["seconds"] = time.perf_counter() - self._start_time
        self.report["passed"] = all(check["passed"] for check in self.report["checks"])
        self.output_path.write_text(json.dumps(self.report, indent=1))


def main(arguments: list[str] | None = None) -> int:
    """Run all steps with the command-line `arguments`, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu_check.json"))
    parser.add_argument(
        "--msr", type=Path, help="MSR-Action3D directory (default: generated videos)"
    )
    parser.add_argument("--cpu", action="store_true", help="smoke test on the CPU with tiny inputs")
    parser.add_argument("--models", default="", help="regular expression that selects models")
    parser.add_argument("--batch", type=int, help="batch size (default: 2, or 8 on a large GPU)")
    options = parser.parse_args(arguments)
    if not options.cpu and not torch.cuda.is_available():
        parser.error("torch found no CUDA device. Pass --cpu to run a smoke test without one.")
    torch.manual_seed(0)
    with create_benchmark_config(
        device="cpu" if options.cpu else "cuda",
        msr_directory=options.msr,
        smoke_test=options.cpu,
        round_count=1 if options.cpu else 5,
        batch_size=options.batch,
        model_pattern=options.models,
    ) as config:
        writer = ReportWriter(options.output, describe_machine(config))
        for check in _CHECKS:
            writer.run_step(check.__name__, check(config))
        if not options.cpu:
            for profile in (measure_fit_throughput, profile_kernels):
                writer.run_step(profile.__name__, profile(config))
        for name, section in SECTIONS.items():
            writer.run_step(f"timing {name}", section(config))
    passed = writer.report["passed"]
    print(f"{'Passed' if passed else 'FAILED'}; the report is {options.output}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
