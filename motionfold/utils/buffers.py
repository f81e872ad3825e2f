"""Undo the buffer updates of a forward pass that must not count as a training step."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


@contextmanager
def preserve_buffers(module: nn.Module) -> Iterator[None]:
    """Restore the buffers of `module`, such as batch norm running statistics, on exit."""
    saved_buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    try:
        yield
    finally:
        for buffer, saved_value in saved_buffers:
            buffer.data.copy_(saved_value)
