"""Replay the forward and backward pass of a training step as one CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from motionfold.utils.buffers import preserve_buffers

LossFunction = Callable[..., dict[str, Tensor]]
# A graph keeps its memory, so eager steps need as much again. A large step does not wait for
# kernel launches, and gains nothing from a graph.
_MAX_MEMORY_FRACTION = 0.4


class GraphedLoss:
    """Call a loss function through a CUDA graph of its forward and backward pass.

    The graph is captured at the first call, and again when parameters are frozen or unfrozen. A
    call with other input shapes, such as the last batch of an epoch, runs eagerly.

    Args:
        model: owns the parameters and buffers that the loss function uses.
    """

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._parameters = list(model.parameters())
        self._requires_grad: list[bool] | None = None
        self._step: _CapturedStep | None = None

    @property
    def is_captured(self) -> bool:
        """Whether a graph exists."""
        return self._step is not None

    def __call__(self, compute_losses: LossFunction, *inputs: Tensor) -> dict[str, Tensor]:
        """Return `compute_losses(*inputs)`, a dictionary of scalars with a differentiable "loss".

        `compute_losses` must launch the same kernels at each call, and read nothing on the host.
        """
        requires_grad = [parameter.requires_grad for parameter in self._parameters]
        if requires_grad != self._requires_grad:
            self._requires_grad = requires_grad
            self._step = None  # Release the previous graph's memory first.
            self._step = _capture_step(self._model, compute_losses, inputs)
        step = self._step
        if step is None or [x.shape for x in inputs] != [x.shape for x in step.inputs]:
            return compute_losses(*inputs)
        return step.replay(inputs)


class _CapturedStep:
    """The static tensors of one graph. They are overwritten by each replay."""

    def __init__(
        self, model: nn.Module, compute_losses: LossFunction, inputs: tuple[Tensor, ...]
    ) -> None:
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.inputs = [tensor.clone() for tensor in inputs]
        self.graph = torch.cuda.CUDAGraph()
        self._compute_losses = compute_losses

    def run_forward_backward(self) -> None:
        """Set `losses` and `gradients` from `inputs`."""
        # Cached casts of the weights would be constants of the graph.
        with torch.autocast("cuda", enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False):
            losses = self._compute_losses(*self.inputs)
        with torch.autocast("cuda", enabled=False):
            gradients = torch.autograd.grad(losses["loss"], self.parameters, allow_unused=True)
        self.losses = {name: value.detach() for name, value in losses.items()}
        self.gradients = {
            parameter: gradient
            for parameter, gradient in zip(self.parameters, gradients, strict=True)
            if gradient is not None
        }

    def replay(self, inputs: tuple[Tensor, ...]) -> dict[str, Tensor]:
        """Run the graph on `inputs`, and return the losses."""
        for static_input, tensor in zip(self.inputs, inputs, strict=True):
            static_input.copy_(tensor)
        self.graph.replay()
        gradients = list(self.gradients.values())
        loss = _PrecomputedGradients.apply(self.losses["loss"], gradients, *self.gradients)
        return self.losses | {"loss": loss}


def _capture_step(
    model: nn.Module, compute_losses: LossFunction, inputs: tuple[Tensor, ...]
) -> _CapturedStep | None:
    """Return the captured step, or None if it needs too much memory. `model` is unchanged."""
    device = inputs[0].device
    step = _CapturedStep(model, compute_losses, inputs)
    stream = torch.cuda.Stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    torch.cuda.reset_peak_memory_stats(device)
    # The warm-up compiles kernels and initializes libraries, which a capture cannot do.
    with torch.random.fork_rng([device]), torch.cuda.stream(stream), preserve_buffers(model):
        step.run_forward_backward()
    torch.cuda.synchronize(device)
    torch.cuda.empty_cache()
    free_bytes, _ = torch.cuda.mem_get_info(device)
    step_bytes = torch.cuda.max_memory_allocated(device) - torch.cuda.memory_allocated(device)
    if step_bytes > _MAX_MEMORY_FRACTION * free_bytes:
        return None
    # A loader's thread pins memory meanwhile, which the default mode would treat as an error.
    with torch.cuda.graph(step.graph, stream=stream, capture_error_mode="thread_local"):
        step.run_forward_backward()
    return step


class _PrecomputedGradients(torch.autograd.Function):
    """Attach known gradients to a loss, so that `loss.backward()` and its hooks work as usual."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, gradients: list[Tensor], *parameters: Tensor) -> Tensor:
        ctx.gradients = gradients
        return loss.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        # The products are new tensors, so the next replay cannot overwrite accumulated gradients.
        return None, None, *torch._foreach_mul(ctx.gradients, grad_loss)
