"""Random affine augmentation of training clips."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from motionfold.errors import InputError


@dataclass(frozen=True)
class Augmentation:
    """The ranges of one random affine transform per clip, which is applied after normalization.

    Args:
        stretch: each axis is scaled by an independent factor in 1 ± stretch.
        scale: all axes are scaled by one factor in 1 ± scale.
        rotation: maximum rotation about x, y and z, in degrees.
        tilt: standard deviation of an additional Gaussian rotation about each axis, in degrees. It
            is clipped at 3 standard deviations.
        shift: maximum translation along each axis, in the units of the normalized clip.
    """

    stretch: float = 0.0
    scale: float = 0.0
    rotation: tuple[float, float, float] = (0.0, 0.0, 0.0)
    tilt: float = 0.0
    shift: float = 0.0

    def __post_init__(self) -> None:
        for name, value in (("stretch", self.stretch), ("scale", self.scale)):
            if not 0 <= value < 1:
                raise InputError(
                    f"`data.augmentation.{name}` must be in [0, 1), got {value}. For example, 0.1 "
                    "means a factor from 0.9 to 1.1."
                )

    def sample_affine_matrix(self, rng: np.random.Generator) -> ndarray:
        """Sample the linear part (3, 3) of a transform from `rng`. It multiplies column vectors."""
        samples = rng.uniform(-1, 1, 7)
        matrix = np.diag((1 + self.stretch * samples[:3]) * (1 + self.scale * samples[3]))
        degrees = self.rotation * samples[4:]
        if self.tilt:
            degrees += self.tilt * rng.normal(size=3).clip(-3, 3)
        for axis, angle in enumerate(np.radians(degrees)):
            if angle:
                first_axis = (axis + 1) % 3
                second_axis = (axis + 2) % 3
                cos = np.cos(angle)
                sin = np.sin(angle)
                first_row = cos * matrix[first_axis] - sin * matrix[second_axis]
                matrix[second_axis] = sin * matrix[first_axis] + cos * matrix[second_axis]
                matrix[first_axis] = first_row
        return matrix
