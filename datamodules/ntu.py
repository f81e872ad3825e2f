"""DataModules for NTU RGB+D 60 and 120."""

from typing import Any, Literal

from datamodules.points import PointDataModule
from datamodules.skeletons import SkeletonDataModule
from motionfold.datasets.ntu.depth import NTUDepthDataset
from motionfold.datasets.ntu.protocol import NTUProtocol
from motionfold.datasets.ntu.skeletons import NTUSkeletonDataset


class NTUDepth(PointDataModule):
    """Load masked depth PNGs, from directories or zip files, or the community's .npz files.

    Args:
        classes: 60 for NTU 60, or 120 for NTU 120.
        protocol: cross-subject, cross-view (NTU 60) or cross-setup (NTU 120).
        stored_points: maximum number of points stored per frame. NTU 120 takes 100 GB per 2,048.
    """

    def __init__(
        self,
        classes: Literal[60, 120] = 60,
        protocol: Literal["subject", "view", "setup"] = "subject",
        stored_points: int = 4096,
        **kwargs: Any,
    ) -> None:
        self.dataset = NTUDepthDataset(NTUProtocol(classes, protocol), stored_points)
        super().__init__(**kwargs)
        self._check_stored_points(stored_points)


class NTUSkeletons(SkeletonDataModule):
    """Load two bodies of 25 joints. Videos in the official missing-skeleton lists are excluded.

    Args:
        classes: 60 for NTU 60, or 120 for NTU 120.
        protocol: cross-subject, cross-view (NTU 60) or cross-setup (NTU 120).
    """

    def __init__(
        self,
        classes: Literal[60, 120] = 60,
        protocol: Literal["subject", "view", "setup"] = "subject",
        **kwargs: Any,
    ) -> None:
        self.dataset = NTUSkeletonDataset(NTUProtocol(classes, protocol))
        super().__init__(**kwargs)
