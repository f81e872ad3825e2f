"""Validation of a custom backbone against the backbone interface, before a long run."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from motionfold.backbones.base import Encoding
from motionfold.errors import InputError

_BATCH_SIZE = 3
_RELATIVE_TOLERANCE = 1e-3


def check_backbone(backbone: nn.Module, frames: int = 8, points: int = 256) -> tuple[int, ...]:
    """Run a copy of `backbone` on random clips, and check its outputs and gradients.

    Args:
        backbone: the module to check; it is not modified.
        frames: number of frames in each clip.
        points: number of points in each frame.

    Returns:
        The shape (T′, N′, C) of one clip's features.

    Raises:
        InputError: if `backbone` does not implement the backbone interface.
    """
    backbone = deepcopy(backbone).train()
    name = type(backbone).__name__
    channels = getattr(backbone, "channels", None)
    if not isinstance(channels, int):
        raise InputError(f"{name} must have an integer attribute named channels, got {channels!r}.")
    first_parameter = next(backbone.parameters(), None)
    if first_parameter is None:
        raise InputError(f"{name} has no parameters.")
    generator = torch.Generator().manual_seed(0)
    clips = torch.rand(_BATCH_SIZE, frames, points, 3, generator=generator) - 0.5
    clips = clips.to(first_parameter)

    encoding = _validate_output(backbone(clips), name, channels)
    _check_gradients(backbone, encoding, generator)
    _check_batch_independence(backbone, clips)
    return tuple(encoding.features.shape[1:])


def _validate_output(output: Any, name: str, channels: int) -> Encoding:
    """Check the `output` of the backbone class `name`, and convert it to an `Encoding`."""
    if not (isinstance(output, tuple) and len(output) in (2, 3) and isinstance(output[0], Tensor)):
        if isinstance(output, tuple):
            actual_type = f"({', '.join(type(item).__name__ for item in output)})"
        else:
            actual_type = type(output).__name__
        raise InputError(f"{name} must return (features, points), got {actual_type}.")
    encoding = Encoding(*output)
    shape = tuple(encoding.features.shape)
    if len(shape) != 4 or (shape[0], shape[3]) != (_BATCH_SIZE, channels):
        raise InputError(
            f"{name} returned features of shape {shape} for {_BATCH_SIZE} clips, expected "
            f"({_BATCH_SIZE}, frames, points, {channels})."
        )
    expected_points_shape = (*shape[:3], 3)
    if encoding.points is not None and encoding.points.shape != expected_points_shape:
        raise InputError(
            f"{name} returned points of shape {tuple(encoding.points.shape)}, expected "
            f"{expected_points_shape} (one point per feature) or None."
        )
    if not encoding.features.isfinite().all():
        raise InputError(f"{name} returned non-finite features.")
    if not encoding.features.requires_grad:
        raise InputError(
            f"{name} returned features that do not require a gradient. Remove any detach or "
            "no_grad from its forward method."
        )
    return encoding


def _check_gradients(backbone: nn.Module, encoding: Encoding, generator: torch.Generator) -> None:
    """Check that a backward pass from `encoding` gives each trainable parameter a finite grad."""
    name = type(backbone).__name__
    outputs = [output for output in (encoding.features, encoding.summary) if output is not None]
    grad_outputs = [torch.randn(output.shape, generator=generator).to(output) for output in outputs]
    torch.autograd.backward(outputs, grad_outputs)
    unused_keys = [
        key
        for key, parameter in backbone.named_parameters()
        if parameter.requires_grad and parameter.grad is None
    ]
    if unused_keys:
        raise InputError(
            f"{name} has unused parameters, which DDP rejects: {', '.join(unused_keys)}. "
            "Remove or freeze them."
        )
    non_finite_keys = [
        key
        for key, parameter in backbone.named_parameters()
        if parameter.grad is not None and not parameter.grad.isfinite().all()
    ]
    if non_finite_keys:
        raise InputError(f"{name} has non-finite gradients in: {', '.join(non_finite_keys)}.")


@torch.no_grad()
def _check_batch_independence(backbone: nn.Module, clips: Tensor) -> None:
    """Check that the first of `clips` has the same evaluation features alone as in the batch."""
    backbone.eval()
    batched_features = backbone(clips)[0][0]
    single_features = backbone(clips[:1])[0][0]
    max_difference = (batched_features - single_features).abs().max()
    if not max_difference <= _RELATIVE_TOLERANCE * batched_features.abs().max():
        raise InputError(
            f"{type(backbone).__name__} is nondeterministic in evaluation mode, or its features "
            "depend on the other clips of the batch. Check its reshapes and its sampling."
        )
