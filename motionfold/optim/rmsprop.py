"""RMSProp as defined by TensorFlow 1's `RMSPropOptimizer`, which the DMT-Net paper uses."""

from collections.abc import Callable
from typing import Any, override

import torch
from torch.optim.optimizer import Optimizer, ParamsT

from motionfold.errors import InputError


class TensorFlowRMSProp(Optimizer):
    """s ← decay·s + (1 − decay)·g²;  u ← momentum·u + lr·g / √(s + eps);  θ ← θ − u.

    It differs from `torch.optim.RMSprop` in three ways: s starts at 1, which damps the first steps;
    `eps` is inside the square root; and the learning rate is applied before the momentum. All
    defaults except `lr` are TensorFlow's.

    Args:
        params: parameters or parameter groups to optimize.
        lr: learning rate.
        decay: decay rate of the moving average s of squared gradients.
        momentum: decay rate of the update u.
        eps: constant added to s for numerical stability.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.003,
        decay: float = 0.9,
        momentum: float = 0.0,
        eps: float = 1e-10,
    ) -> None:
        if not lr >= 0:
            raise InputError(f"`model.optimizer.lr` must be at least 0, got {lr}.")
        if not 0 <= decay <= 1:
            raise InputError(f"`model.optimizer.decay` must be between 0 and 1, got {decay}.")
        if not 0 <= momentum < 1:
            raise InputError(
                f"`model.optimizer.momentum` must be at least 0 and less than 1, got {momentum}."
            )
        if not eps > 0:
            raise InputError(f"`model.optimizer.eps` must be positive, got {eps}.")
        super().__init__(params, {"lr": lr, "decay": decay, "momentum": momentum, "eps": eps})

    @override
    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, and return the loss of `closure`, if any."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            for parameter in group["params"]:
                if (gradient := parameter.grad) is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state["mean_square"] = torch.ones_like(parameter)
                    state["update"] = torch.zeros_like(parameter)
                mean_square = state["mean_square"].lerp_(gradient.square(), 1 - group["decay"])
                denominator = (mean_square + group["eps"]).sqrt_()
                update = state["update"].mul_(group["momentum"])
                update.addcdiv_(gradient, denominator, value=group["lr"])
                parameter.sub_(update)
        return loss
