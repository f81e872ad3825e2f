import json

import pytest
import torch

from benchmarks import gpu_check, paper_msr
from benchmarks.checks import check_aggregation
from benchmarks.config import BenchmarkConfig
from benchmarks.measure import measure_peak_mib, measure_saved_mib
from motionfold.ops.cpu import aggregation
from tests.helpers.commands import TINY_PSTNET


def test_gpu_check_passes_on_cpu(tmp_path):
    assert gpu_check.main(["--cpu", "--output", str(tmp_path / "report.json")]) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["machine"]["shrunk"]
    assert "PSTNet: training step" in [row["work"] for row in report["timings"]]


def test_check_aggregation_detects_wrong_gradient(tmp_path, monkeypatch):
    compute_gradients = aggregation.compute_add_max_gradients
    monkeypatch.setattr(
        aggregation, "compute_add_max_gradients", lambda *inputs: 1.1 * compute_gradients(*inputs)
    )
    config = BenchmarkConfig(
        device="cpu",
        batch_size=2,
        round_count=1,
        smoke_test=True,
        msr_directory=tmp_path,
        temporary_directory=tmp_path,
    )
    assert [check["passed"] for check in check_aggregation(config)] == [True, False, True, False]


def test_memory_measurements_match_worked_example():
    layer = torch.nn.Linear(256, 256)
    one_mib = torch.rand(1024, 256)
    assert measure_saved_mib(layer, lambda: layer(one_mib).relu()) == 2  # Input and output.
    assert measure_peak_mib(lambda: one_mib.sin().cos().exp(), "cpu") == pytest.approx(2, abs=0.01)


def test_paper_msr_resumes_after_time_limit(tiny_msr, tmp_path, capsys):
    flags = ["--msr", str(tiny_msr), "--output", str(tmp_path), "--recipes", "pstnet_motionpde"]
    flags += [*TINY_PSTNET[1:], "--trainer.max_epochs=1", "--trainer.log_every_n_steps=1"]
    assert paper_msr.main([*flags, "--minutes=0"]) == 3
    assert paper_msr.main(flags) == 0
    output = capsys.readouterr().out
    assert "of 4 videos" in output
    assert "NTU 60 would take" in output
