"""Fixtures of the operator tests. Without a GPU, the Triton kernels run in Triton's interpreter."""

import pytest
import torch

from motionfold import ops


@pytest.fixture(params=["auto", "torch", "triton"])
def device(request):
    """Activate each operator backend in turn, and yield the device that it runs on."""
    if request.param == "triton":
        pytest.importorskip("triton")
    with ops.use_backend(request.param):
        yield "cuda" if request.param == "triton" and torch.cuda.is_available() else "cpu"


@pytest.fixture
def restore_thread_count():
    num_threads = torch.get_num_threads()
    yield
    torch.set_num_threads(num_threads)
