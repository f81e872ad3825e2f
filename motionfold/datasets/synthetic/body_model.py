"""An articulated body model that performs a few actions in front of a depth camera.

Positions are camera coordinates in millimeters: x points right, y down, and z away from the camera.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from motionfold.datasets.kinect import KINECT_320_240, KINECT_V1_IMAGE_SHAPE

# "raise arm" and "lower arm" have the same poses, so only temporal order distinguishes them.
ACTIONS = ("raise arm", "lower arm", "wave", "punch", "kick", "bow")
# Each capsule is (first joint index, second joint index, radius). See `generate_motion`.
_CAPSULES = (
    (0, 1, 130), (2, 2, 105),  # Torso, head.
    (3, 4, 48), (4, 5, 40), (6, 7, 48), (7, 8, 40),  # Arms.
    (9, 10, 72), (10, 11, 55), (12, 13, 72), (13, 14, 55),  # Legs.
)  # fmt: skip


class SyntheticVideo(NamedTuple):
    """The `joints` (frames, 15, 3) of one video. Its three numbers start at 1."""

    action: int
    subject: int
    repetition: int
    joints: ndarray

    @property
    def msr_name(self) -> str:
        """The name of the video in MSR-Action3D's convention."""
        return f"a{self.action:02}_s{self.subject:02}_e{self.repetition:02}"

    @property
    def utd_name(self) -> str:
        """The name of the video in UTD-MHAD's convention."""
        return f"a{self.action}_s{self.subject}_t{self.repetition}"

    @property
    def ntu_name(self) -> str:
        """The name of the video in NTU RGB+D's convention.

        Setup and camera vary with the subject, so every protocol has training and test videos.
        """
        return (
            f"S{self.subject:03}C{self.subject % 3 + 1:03}P{self.subject:03}"
            f"R{self.repetition:03}A{self.action:03}"
        )


def generate_videos(num_subjects: int, num_repetitions: int) -> Iterator[SyntheticVideo]:
    """Yield `num_repetitions` videos of every action by each of `num_subjects` subjects."""
    for action, action_name in enumerate(ACTIONS, start=1):
        for subject in range(1, num_subjects + 1):
            for repetition in range(1, num_repetitions + 1):
                joints = generate_motion(action_name, subject, repetition)
                yield SyntheticVideo(action, subject, repetition, joints)


def generate_motion(action: str, subject: int, repetition: int) -> ndarray:
    """Return joints (frames, 15, 3): hip, neck, head, then each arm and leg from the torso out.

    Args:
        action: one of `ACTIONS`.
        subject: seed of the body size and the motion amplitude.
        repetition: seed of the length, position and yaw of the video.
    """
    size, amplitude = np.random.default_rng(subject).uniform([0.88, 0.8], [1.1, 1.15])
    rng = np.random.default_rng([ACTIONS.index(action), subject, repetition])
    time = np.linspace(0, 1, rng.integers(18, 28))
    zeros = np.zeros_like(time)
    half_sine = amplitude * np.sin(np.pi * time)
    # Each pair is the (outward, forward) angle of a bone, measured from straight down.
    resting_arm = (zeros + 0.2, zeros)
    resting_leg = (zeros + 0.06, zeros)
    upper_arm = resting_arm
    forearm = resting_arm
    leg = resting_leg
    torso_pitch = zeros
    if action in ("raise arm", "lower arm"):
        height = time if action == "raise arm" else 1 - time
        upper_arm = (0.2 + 2.4 * amplitude * height, zeros)
        forearm = upper_arm
    elif action == "wave":
        swing = 0.7 * amplitude * np.sin(4 * np.pi * time + rng.uniform(0, 2 * np.pi))
        upper_arm = (zeros + 1.5, zeros)
        forearm = (2.9 + swing, zeros)
    elif action == "punch":
        upper_arm = (zeros + 0.2, 1.4 * half_sine)
        forearm = (zeros, zeros + 1.5)
    elif action == "kick":
        leg = (0.06 + 0.5 * half_sine, 0.8 * half_sine)
    else:
        torso_pitch = 0.9 * half_sine

    hip = np.zeros((len(time), 3))
    neck = _compute_bone_vector(480, (zeros + np.pi, torso_pitch))
    head = _compute_bone_vector(700, (zeros + np.pi, torso_pitch))
    joints = [hip, neck, head]
    for side, upper_angles, lower_angles in (
        (-1, upper_arm, forearm),
        (1, resting_arm, resting_arm),
    ):
        joints.append(neck + np.array([side * 175, 0, 0]))
        joints.append(joints[-1] + _compute_bone_vector(290, upper_angles, side))
        joints.append(joints[-1] + _compute_bone_vector(320, lower_angles, side))
    for side, angles in ((-1, leg), (1, resting_leg)):
        joints.append(hip + np.array([side * 85, 60, 0]))
        joints.append(joints[-1] + _compute_bone_vector(400, angles, side))
        joints.append(joints[-1] + _compute_bone_vector(400, angles, side))
    yaw = rng.uniform(-0.3, 0.3)
    cos = np.cos(yaw)
    sin = np.sin(yaw)
    rotation = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    translation = rng.uniform([-250, 0, 3000], [250, 100, 3500])
    return size * np.stack(joints, axis=1) @ rotation + translation


def render_depth(joints: ndarray, image_shape: tuple[int, int] = KINECT_V1_IMAGE_SHAPE) -> ndarray:
    """Render `joints` (frames, 15, 3) as uint16 images (frames, *image_shape), 0 as background."""
    camera = KINECT_320_240
    depth_video = np.full((len(joints), *image_shape), np.inf, np.float32)
    image_center = np.divide(image_shape[::-1], 2)
    pixels = joints[..., :2] / joints[..., 2:] * [camera.fx, camera.fy] + image_center
    for image, joint_pixels, joint_depths in zip(depth_video, pixels, joints[..., 2], strict=True):
        for first_index, second_index, radius in _CAPSULES:
            indices = [first_index, second_index]
            _render_capsule(image, joint_pixels[indices], joint_depths[indices], radius)
    return np.where(np.isfinite(depth_video), depth_video, 0).astype(np.uint16)


def _compute_bone_vector(length: float, angles: tuple[ndarray, ndarray], side: int = 1) -> ndarray:
    """Return (frames, 3) for (outward, forward) `angles`. `side` is the sign of outward in x."""
    outward, forward = angles
    x = np.cos(forward) * (side * np.sin(outward))
    y = np.cos(forward) * np.cos(outward)
    return length * np.stack([x, y, -np.sin(forward)], axis=-1)


def _render_capsule(image: ndarray, endpoints: ndarray, depths: ndarray, radius: int) -> None:
    """Z-buffer a capsule into `image`, given its `endpoints` (2, 2) in pixels and `depths` (2,)."""
    millimeters_per_pixel = depths[0] / KINECT_320_240.fx
    margin = radius / millimeters_per_pixel + 1
    left, top = np.clip(endpoints.min(axis=0) - margin, 0, None).astype(int)
    right, bottom = np.clip(endpoints.max(axis=0) + margin, 0, image.shape[::-1]).astype(int)
    u = np.arange(left, right) - endpoints[0, 0]
    v = np.arange(top, bottom)[:, None] - endpoints[0, 1]
    du, dv = endpoints[1] - endpoints[0]
    axis_fraction = np.clip((u * du + v * dv) / (du * du + dv * dv + 1e-6), 0, 1)
    squared_distance = (u - axis_fraction * du) ** 2 + (v - axis_fraction * dv) ** 2
    squared_height = radius**2 - squared_distance * millimeters_per_pixel**2
    axis_depth = depths[0] + axis_fraction * (depths[1] - depths[0])
    surface_depth = axis_depth - np.sqrt(np.abs(squared_height))
    patch = image[top:bottom, left:right]
    np.minimum(patch, surface_depth, out=patch, where=squared_height > 0)
