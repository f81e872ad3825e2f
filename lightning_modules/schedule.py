"""The learning rate schedule of a run, and the stages that freeze submodules."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from torch import nn

from motionfold.errors import InputError


@dataclass(frozen=True)
class Stage:
    """A range of consecutive training steps.

    Args:
        length: relative length. The stage gets this value divided by the sum of all lengths as its
            fraction of the steps.
        frozen: names of the submodules that are not trained in this stage, such as backbone.gru.
        rate: multiplier of the learning rate.
    """

    length: float = 1.0
    frozen: tuple[str, ...] = ()
    rate: float = 1.0


@dataclass(frozen=True)
class Schedule:
    """A linear warmup from 0 to the optimizer's learning rate, then a decay to 0, set every step.

    Args:
        warmup: fraction of the steps used for the warmup.
        decay: shape of the decay; "none" keeps the learning rate constant.
        stages: consecutive ranges of the same schedule. The stage depends only on the step, so a
            run can resume in any stage.
    """

    warmup: float = 0.1
    decay: Literal["linear", "cosine", "none"] = "linear"
    stages: list[Stage] | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.warmup < 1:
            raise InputError(f"`model.schedule.warmup` must be in [0, 1), got {self.warmup}.")
        for stage in self.stages or ():
            if not (stage.length > 0 and stage.rate >= 0):
                raise InputError(
                    "Each of `model.schedule.stages` must have a positive length and a "
                    f"non-negative rate, got length {stage.length} and rate {stage.rate}."
                )

    @property
    def _frozen_names(self) -> list[str]:
        return sorted({name for stage in self.stages or () for name in stage.frozen})

    @property
    def has_frozen_modules(self) -> bool:
        """Whether any stage freezes a submodule."""
        return bool(self._frozen_names)

    def check_frozen_names(self, model: nn.Module) -> None:
        """Raise `InputError` if a stage freezes a name that is not a submodule of `model`."""
        module_names = [name for name, _ in model.named_modules()]
        if unknown_names := [name for name in self._frozen_names if name not in module_names]:
            top_level_names = [name for name in module_names if name and name.count(".") < 2]
            raise InputError(
                f"`model.schedule.stages` freezes {unknown_names[0]}, which is not one of "
                f"{top_level_names}."
            )

    def get_stage(self, step: int, total_steps: int) -> Stage:
        """Return the stage that contains the zero-based `step` in a run of `total_steps`."""
        stages = self.stages or [Stage()]
        cumulative_lengths = list(accumulate(stage.length for stage in stages))
        for stage, cumulative_length in zip(stages, cumulative_lengths, strict=True):
            if step < round(total_steps * cumulative_length / cumulative_lengths[-1]):
                return stage
        return stages[-1]

    def compute_lr_scale(self, step: int, total_steps: int) -> float:
        """Return the multiplier of the learning rate at `step` in a run of `total_steps`."""
        stage = self.get_stage(step, total_steps)
        warmup_steps = math.ceil(self.warmup * total_steps)
        if step < warmup_steps:
            return stage.rate * step / warmup_steps
        progress = min((step - warmup_steps) / max(total_steps - warmup_steps, 1), 1)
        decay_scales = {
            "linear": 1 - progress,
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
            "none": 1,
        }
        return stage.rate * decay_scales[self.decay]

    def freeze_modules(self, model: nn.Module, step: int, total_steps: int) -> None:
        """Freeze and unfreeze the submodules of `model` for `step` in a run of `total_steps`.

        A frozen submodule gets no gradients and keeps its batch norm statistics.
        """
        frozen_names = self.get_stage(step, total_steps).frozen
        # Unfreeze first, so that unfreezing a parent does not undo the freezing of its child.
        for name in sorted(self._frozen_names, key=frozen_names.__contains__):
            is_trainable = name not in frozen_names
            model.get_submodule(name).requires_grad_(is_trainable).train(is_trainable)
