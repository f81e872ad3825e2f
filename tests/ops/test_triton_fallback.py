"""The fallback to the PyTorch operators when Triton cannot build its driver, which is mocked."""

import logging
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from motionfold import ops
from motionfold.ops import backends, reference

triton = pytest.importorskip("triton")

DRIVER_MODULE_NAME = "motionfold.ops.cuda.driver"
CUDA_TENSOR = SimpleNamespace(dtype=torch.float32, is_cpu=False, is_meta=False, is_cuda=True)


@pytest.fixture(autouse=True)
def mock_driver(tmp_path, monkeypatch, caplog):
    """Mock a working driver, and a compiler that needs Python.h in its include directory."""
    compiler_path = tmp_path / "gcc"
    compiler_path.write_text(
        '#!/bin/sh\nfor flag; do test -f "${flag#-I}/Python.h" && exit 0; done; exit 1\n'
    )
    compiler_path.chmod(0o755)
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sysconfig, "get_path", lambda *args: str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    driver = Mock()
    monkeypatch.setattr(triton.runtime, "driver", driver)
    caplog.set_level(logging.WARNING, "motionfold")
    sys.modules.pop(DRIVER_MODULE_NAME, None)
    with triton.knobs.cache.scope():
        yield driver.active
    sys.modules.pop(DRIVER_MODULE_NAME, None)


def assert_fallback_with_one_message(caplog, expected_text):
    for family in ("search", "aggregation"):
        assert backends.load_implementation(CUDA_TENSOR, family) is reference
    (message,) = caplog.messages
    assert "PyTorch operators" in message
    assert expected_text in message


@pytest.mark.parametrize(
    ("filename", "expected_text"), [("gcc", "no C compiler"), ("Python.h", "python3-dev")]
)
def test_missing_build_tool_selects_reference(tmp_path, caplog, filename, expected_text):
    (tmp_path / filename).unlink()
    assert_fallback_with_one_message(caplog, expected_text)
    with ops.use_backend("triton"):
        assert backends.has_kernels(CUDA_TENSOR)


def test_driver_error_selects_reference(mock_driver, caplog):
    mock_driver.get_current_target.side_effect = AssertionError("libcuda.so cannot found!\n")
    assert_fallback_with_one_message(caplog, "libcuda.so")


def test_read_only_cache_directory_keeps_triton(tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert backends.has_kernels(CUDA_TENSOR)
    assert Path(triton.knobs.cache.dir).is_dir()
    assert not caplog.messages


def test_first_check_is_traceable_by_torch_compile(tmp_path, caplog):
    def add_kernel_flag(values):
        return values + int(backends.has_kernels(CUDA_TENSOR))

    (tmp_path / "gcc").unlink()
    compiled_function = torch.compile(add_kernel_flag, backend="eager", fullgraph=True)
    assert compiled_function(torch.zeros(())) == 0
    assert_fallback_with_one_message(caplog, "no C compiler")
