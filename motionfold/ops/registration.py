"""Registration of kernel launchers as custom operators, for autograd and `torch.compile`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor


class Operator:
    """A kernel launcher that is registered as `torch.ops.motionfold.<name>`.

    Args:
        name: name of the operator in the motionfold namespace.
        launcher: type-annotated function that takes a tensor first and mutates no argument.

    Attributes:
        definition: the `torch.library` definition, which takes fake and autograd functions.
    """

    def __init__(self, name: str, launcher: Callable[..., Any]) -> None:
        self.launcher = launcher
        self.definition = torch.library.custom_op(f"motionfold::{name}", launcher, mutates_args=())

    def __call__(self, tensor: Tensor, *args: Any) -> Any:
        """Run the operator on `tensor` and `args`, without the dispatcher in CPU inference."""
        # The first dispatched call imports the compiler, which is a third of a cold `classify`.
        is_eager_cpu = (
            not torch.compiler.is_compiling() and type(tensor) is Tensor and tensor.is_cpu
        )
        if is_eager_cpu and torch.is_inference_mode_enabled():
            return self.launcher(tensor, *args)
        return self.definition(tensor, *args)


def register_operator(name: str) -> Callable[[Callable[..., Any]], Operator]:
    """Return a decorator that registers a kernel launcher as the `Operator` called `name`."""
    return partial(Operator, name)
