"""Activation checkpointing: save each submodule's inputs, and recompute it in the backward pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from motionfold import ranks
from motionfold.utils.buffers import preserve_buffers


def apply_activation_checkpointing(module: nn.Module) -> None:
    """Checkpoint, in place, each child of `module` that has parameters.

    The members of a `ModuleList` or `Sequential` are checkpointed individually. A module with a
    `checkpointed_method` attribute is instead checkpointed as one unit, around that method.
    """
    if hasattr(module, "checkpointed_method"):
        _wrap_method(module, str(module.checkpointed_method))
        return
    for child in module.children():
        is_container = isinstance(child, nn.ModuleList | nn.Sequential)
        if is_container or hasattr(child, "checkpointed_method"):
            apply_activation_checkpointing(child)
        elif next(child.parameters(), None) is not None:
            _wrap_method(child, "forward")


def _wrap_method(module: nn.Module, method_name: str) -> None:
    method = getattr(module, method_name)
    setattr(module, method_name, partial(_call_with_checkpointing, module, method))


def _call_with_checkpointing(
    module: nn.Module, method: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    if not (module.training and torch.is_grad_enabled()):
        return method(*args, **kwargs)
    if torch.compiler.is_compiling():  # The compiler does not replay side effects.
        return checkpoint(method, *args, use_reentrant=False, **kwargs)
    contexts = (nullcontext(), _isolate_recomputation(module, ranks.get_batch_sizes()))
    return checkpoint(method, *args, use_reentrant=False, context_fn=lambda: contexts, **kwargs)


@contextmanager
def _isolate_recomputation(module: nn.Module, batch_sizes: tuple[int, ...]) -> Iterator[None]:
    """Reapply the forward pass's per-rank `batch_sizes`, and restore `module`'s buffers on exit.

    Restoring the buffers prevents a second update of the batch norm running statistics.
    """
    with preserve_buffers(module), ranks.sharing(batch_sizes):
        yield
