"""Fixtures and environment variables that all tests share."""

import os
import sys
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Read when the kernels are first imported.
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def _isolate_cache_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTIONFOLD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """Return a function that finds a dataset under $MOTIONFOLD_TEST_DATA, or skips the test."""

    def find_dataset(name):
        directory = Path(os.environ.get("MOTIONFOLD_TEST_DATA", "data")) / name
        if not directory.is_dir():
            pytest.skip(f"needs the real dataset in $MOTIONFOLD_TEST_DATA/{name}")
        return directory.resolve()

    return find_dataset


@pytest.fixture(scope="session")
def tiny_msr(tmp_path_factory):
    """Return the root directory of a small synthetic dataset in the MSR Action3D layout."""
    from tests.helpers.msr_files import write_dataset

    return write_dataset(tmp_path_factory.mktemp("msr"))


@pytest.fixture(scope="session")
def fork_server():
    """Return a client that starts commands in new processes, which need not import torch."""
    from tests.helpers.fork_server import start_fork_server

    with start_fork_server() as client:
        yield client


@pytest.fixture
def empty_working_directory(tmp_path, monkeypatch):
    """Change the working directory to an empty temporary directory."""
    monkeypatch.chdir(tmp_path)
