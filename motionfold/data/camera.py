"""The pinhole camera model of a depth image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy import ndarray

from motionfold.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

ArrayT = TypeVar("ArrayT", ndarray, "Tensor")


@dataclass(frozen=True)
class Camera:
    """Camera intrinsics, in pixels.

    Attributes:
        fx: horizontal focal length.
        fy: vertical focal length.
        cx: column of the principal point.
        cy: row of the principal point.
    """

    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        if not (self.fx > 0 and self.fy > 0):
            raise InputError(
                "The camera intrinsics (fx, fy, cx, cy, in pixels) must have positive fx and fy, "
                f"got fx={self.fx} and fy={self.fy}."
            )

    def to_dict(self) -> dict[str, float]:
        """Return the stored record. Its keys and their order are hashed into store names."""
        return {"fx": self.fx, "fy": self.fy, "cx": self.cx, "cy": self.cy}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create a camera from a `record` that `to_dict` returned."""
        return cls(**record)

    def back_project_(self, coordinates: ArrayT) -> ArrayT:
        """Convert float `coordinates` (3, ...) from (column, row, depth) to (x, y, z) in place.

        The y axis points down.
        """
        depths = coordinates[2]
        for pixels, center, focal_length in (
            (coordinates[0], self.cx, self.fx),
            (coordinates[1], self.cy, self.fy),
        ):
            pixels -= center
            pixels *= depths
            pixels /= focal_length
        return coordinates

    def back_project(self, pixels: ndarray) -> ndarray:
        """Convert `pixels` (n, 3) from (column, row, depth) to new float32 (x, y, z) points."""
        return self.back_project_(pixels.T.astype(np.float32)).T
