"""Decide which CUDA optimizations are safe for a task."""

from lightning import LightningModule
from torch import nn
from torch.optim import Optimizer

# Layers from elsewhere may read values on the host or use Python's generators, which a graph
# would reject or silently turn into constants.
_CAPTURABLE_PACKAGES = ("lightning_modules.", "motionfold.", "torch.nn.")


def supports_cuda_graph(task: LightningModule) -> bool:
    """Return whether the training step of `task` can be captured under its current trainer."""
    trainer = task.trainer
    return (
        task.device.type == "cuda"
        and trainer.world_size == 1
        and trainer.precision != "16-mixed"  # The loss must be scaled before the backward pass.
        and all(_is_capturable(module) for module in task.modules())
    )


def enable_fused_step(optimizer: Optimizer) -> None:
    """Select the fused implementation of `optimizer`, if it has one and none was chosen."""
    for group in optimizer.param_groups:
        if group.get("fused", False) is None and group.get("foreach") is None:
            group["fused"] = True


def _is_capturable(module: nn.Module) -> bool:
    hooks = (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks)
    return type(module).__module__.startswith(_CAPTURABLE_PACKAGES) and not any(hooks)
