"""The DataModule for Florence 3D Actions."""

from datamodules.skeletons import SkeletonDataModule
from motionfold.datasets.florence import FlorenceDataset


class Florence3D(SkeletonDataModule):
    """Load skeletons of nine actions by ten actors. The test split of fold N is actor N + 1."""

    dataset = FlorenceDataset()
