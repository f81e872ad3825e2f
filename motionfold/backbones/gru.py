"""A GRU over joint coordinates: F-DMT-Net's first-order branch, and a baseline."""

from typing import Literal, override

import torch
from torch import Tensor, nn

from motionfold.backbones.skeleton import SkeletonBackbone, compute_velocities
from motionfold.errors import InputError

# Centered joints have a root mean square near 0.28 m, and the GRU's initialization assumes 1.
POSITION_SCALE = 3.5
VELOCITY_SCALE = 1.7


class SkeletonGRU(SkeletonBackbone):
    """A single GRU layer over the frames of a clip.

    Args:
        joints: number of joints per body.
        frames: number of frames per clip.
        bodies: number of bodies per clip.
        hidden_size: width of the GRU state.
        velocity: append the joint velocities to the joint positions.
        readout: return the "last" state, the "mean" of the states, or "all" states concatenated.
    """

    def __init__(
        self,
        joints: int = 15,
        frames: int = 12,
        bodies: int = 1,
        hidden_size: int = 128,
        velocity: bool = False,
        readout: Literal["last", "mean", "all"] = "last",
    ) -> None:
        super().__init__(joints, frames, bodies)
        if readout not in ("last", "mean", "all"):
            raise InputError(f"SkeletonGRU's `readout` must be last, mean or all, got {readout!r}.")
        self.velocity = velocity
        self.readout = readout
        values_per_joint = 6 if velocity else 3
        self.gru = nn.GRU(values_per_joint * joints, hidden_size, batch_first=True)
        self.channels = hidden_size * frames if readout == "all" else hidden_size

    @override
    def encode_poses(self, poses: Tensor) -> Tensor:
        inputs = poses * POSITION_SCALE
        if self.velocity:
            inputs = torch.cat([inputs, compute_velocities(poses) * VELOCITY_SCALE], dim=2)
        states, _ = self.gru(inputs)
        if self.readout == "all":
            return states.flatten(1)
        return states.mean(dim=1) if self.readout == "mean" else states[:, -1]
