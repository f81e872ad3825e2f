"""F-DMT-Net: DMT-Net's second-order features, concatenated with a GRU's first-order features."""

from collections.abc import Callable
from typing import override

import torch
from torch import Tensor

from motionfold.backbones.dmtnet import DMTNet
from motionfold.backbones.gru import SkeletonGRU
from motionfold.backbones.skeleton import SkeletonBackbone


class FDMTNet(SkeletonBackbone):
    """Concatenate the features of a DMT-Net branch and a GRU branch, for one shared head.

    Args:
        joints: number of joints per body.
        frames: number of frames per clip.
        bodies: number of bodies per clip.
        spd: builds the second-order branch from `joints`, `frames` and `bodies`.
        gru: builds the first-order branch from the same arguments.
    """

    def __init__(
        self,
        joints: int = 15,
        frames: int = 12,
        bodies: int = 1,
        spd: Callable[[int, int, int], DMTNet] = DMTNet,
        gru: Callable[[int, int, int], SkeletonGRU] = SkeletonGRU,
    ) -> None:
        super().__init__(joints, frames, bodies)
        self.spd = spd(joints, frames, bodies)
        self.gru = gru(joints, frames, bodies)
        self.channels = self.spd.channels + self.gru.channels

    @override
    def encode_poses(self, poses: Tensor) -> Tensor:
        return torch.cat([self.spd.encode_poses(poses), self.gru.encode_poses(poses)], dim=1)
