"""The DataModule for SHREC 2017."""

from typing import Any, Literal

from datamodules.points import PointDataModule
from motionfold.datasets.shrec import SHRECDataset


class SHREC2017(PointDataModule):
    """Load hand gestures from preprocessed pts_label.npy files, or else from raw depth frames.

    In both cases, a video is stored as 32 frames of 256 points.

    Args:
        classes: 14 for the gestures, or 28 to also distinguish one finger from the whole hand.
        hand_box: keep only the hand. If false, the preprocessed files are those under
            BackgroundSHREC2017.
    """

    def __init__(self, classes: Literal[14, 28] = 28, hand_box: bool = True, **kwargs: Any) -> None:
        self.dataset = SHRECDataset(classes, hand_box)
        super().__init__(**kwargs)
