"""The base class of the skeleton backbones."""

from typing import override

import torch
from torch import Tensor

from motionfold.backbones.base import Backbone, Encoding
from motionfold.errors import InputError


class SkeletonBackbone(Backbone):
    """A backbone that encodes each body with shared weights and averages over the present bodies.

    An absent body is all zeros. Subclasses implement `encode_poses`.

    Args:
        joints: number of joints per body.
        frames: number of frames per clip.
        bodies: number of bodies per clip.
    """

    def __init__(self, joints: int, frames: int, bodies: int) -> None:
        super().__init__()
        if min(joints, frames, bodies) < 1:
            raise InputError(
                f"{type(self).__name__}'s `joints`, `frames` and `bodies` must each be at least 1, "
                f"got {joints}, {frames} and {bodies}."
            )
        self.joints = joints
        self.frames = frames
        self.bodies = bodies

    @override
    def check_clip(self, frames: int, points: int) -> None:
        name = type(self).__name__
        if frames != self.frames:
            raise InputError(
                f"{name} was built for {self.frames} frames, but the clips have {frames}. "
                f"Set the backbone's `frames` to {frames}."
            )
        if points != self.bodies * self.joints:
            raise InputError(
                f"{name} was built for {self.bodies} × {self.joints} joints, but the clips have "
                f"{points}. Set the backbone's `bodies` and `joints` so that their product is "
                f"{points}."
            )

    def encode_poses(self, poses: Tensor) -> Tensor:
        """Map one body's `poses` (B, frames, 3·joints) to features (B, channels)."""
        raise NotImplementedError

    def forward(self, clips: Tensor) -> Encoding:
        """Encode `clips` (B, frames, bodies·joints, 3) as features (B, 1, 1, channels).

        The coordinates must be centered and in meters.
        """
        self.check_clip(clips.shape[1], clips.shape[2])
        poses = clips.flatten(2).unflatten(2, (self.bodies, -1)).transpose(1, 2)
        # Half precision would round away the ε that keeps the matrices positive definite.
        with torch.autocast(clips.device.type, enabled=False):
            features = self.encode_poses(poses.flatten(0, 1).to(next(self.parameters()).dtype))
        if self.bodies > 1:
            is_present = poses.flatten(2).ne(0).any(dim=2, keepdim=True)
            feature_sums = (features.unflatten(0, (-1, self.bodies)) * is_present).sum(dim=1)
            features = feature_sums / is_present.sum(dim=1).clamp(min=1)
        return Encoding(features[:, None, None], None)


def compute_velocities(poses: Tensor) -> Tensor:
    """Return the backward differences of `poses` (B, T, D), times T: meters per clip duration."""
    return poses.diff(dim=1, prepend=poses[:, :1]) * poses.shape[1]
