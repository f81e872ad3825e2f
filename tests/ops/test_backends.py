"""Compilation of the Triton kernels, and the optional `pointnet2_ops` backend."""

import importlib
import subprocess
import sys
import types
from pathlib import Path

import pytest
import torch

from motionfold import ops
from motionfold.errors import InputError
from motionfold.ops import reference

TRITON_KERNEL_COUNT = 13
ARCHITECTURE_COUNT = 2


def test_triton_kernels_compile_for_a100_and_h100(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    process = subprocess.run(
        [sys.executable, "-m", "tests.ops.compile_kernels"],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
    )
    assert process.returncode == 0, process.stderr[-3000:]
    assert len(set(process.stdout.splitlines())) == TRITON_KERNEL_COUNT * ARCHITECTURE_COUNT


def test_use_backend_rejects_uninstalled_pointnet2_ops(monkeypatch):
    monkeypatch.setitem(sys.modules, "pointnet2_ops", None)
    with pytest.raises(InputError, match="not installed"), ops.use_backend("pointnet2_ops"):
        pass


def test_pointnet2_adapter_uses_package_argument_order(monkeypatch):
    # The real package needs CUDA, so this uses a stub with the same signatures.
    def sample_points(xyz, npoint):
        return reference.farthest_point_sample(xyz, npoint).int()

    def query_balls(radius, nsample, xyz, new_xyz):
        return reference.ball_query(xyz, new_xyz, radius, nsample).int()

    package = types.ModuleType("pointnet2_ops")
    package.pointnet2_utils = types.SimpleNamespace(
        furthest_point_sample=sample_points, ball_query=query_balls
    )
    monkeypatch.setitem(sys.modules, "pointnet2_ops", package)
    adapter = importlib.import_module("motionfold.ops.pointnet2")
    del sys.modules[adapter.__name__]
    points = torch.rand(2, 30, 3)
    queries = torch.rand(2, 4, 3)
    torch.testing.assert_close(
        [adapter.farthest_point_sample(points, 5), adapter.ball_query(points, queries, 0.4, 3)],
        [ops.farthest_point_sample(points, 5), ops.ball_query(points, queries, 0.4, 3)],
    )
