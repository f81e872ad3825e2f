"""Reduced precision for the training steps on CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, override

import torch
from lightning.pytorch.plugins.precision import Precision

from motionfold.ops.precision import use_tf32

GPUPrecision = Literal["float32", "tf32", "bf16"]


class ReducedTrainingPrecision(Precision):
    """Use TF32 matmuls in training steps. Evaluation stays in float32, as for an exported model.

    Args:
        bf16: whether training steps also run under bfloat16 autocast.
    """

    def __init__(self, bf16: bool) -> None:
        super().__init__()
        self.bf16 = bf16

    @override
    @contextmanager
    def train_step_context(self) -> Iterator[None]:
        with use_tf32(), torch.autocast("cuda", torch.bfloat16, enabled=self.bf16):
            yield

    @override
    def backward(self, *args: Any, **kwargs: Any) -> None:
        with use_tf32():
            super().backward(*args, **kwargs)
