"""Numba kernels run whether or not their disk cache is writable."""

import errno
import runpy
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

import motionfold
from motionfold.utils.jit import jit_compile

PACKAGE_DIRECTORY = Path(motionfold.__file__).parent


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """Return the only directory in which Numba may cache. It does not exist yet."""
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "reload_config", lambda: None)
    return tmp_path / "cache"


def add_one(value):
    return value + 1


def test_kernels_run_without_writable_cache_directory(cache_directory):
    cache_directory.touch()  # Unlike a permission, a file in its place also stops root.
    for path in (PACKAGE_DIRECTORY / "ops/cpu").glob("*.py"):
        runpy.run_path(str(path))
    kernels = runpy.run_path(str(PACKAGE_DIRECTORY / "data/clips/kernels.py"))
    coordinates = np.arange(6.0).reshape(3, 1, 1, 2)
    points = np.empty((1, 1, 2, 3))
    kernels["interleave_coordinates"](*coordinates, points)
    assert points.tolist() == [[[[0, 2, 4], [1, 3, 5]]]]


def test_kernel_runs_when_cache_exceeds_quota(cache_directory, monkeypatch):
    def raise_quota_error(*args):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(IndexDataCacheFile, "_save_data", raise_quota_error)
    assert jit_compile()(add_one)(1) == 2
    assert not list(cache_directory.rglob("*.nbi"))


def test_kernel_is_loaded_from_writable_cache(cache_directory):
    kernels = [jit_compile()(add_one) for _ in range(2)]
    assert [kernel(1) for kernel in kernels] == [2, 2]
    assert [kernel.stats.cache_hits.total() for kernel in kernels] == [0, 1]
