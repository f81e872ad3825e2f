"""DataModules for UTD-MHAD."""

from datamodules.points import PointDataModule
from datamodules.skeletons import SkeletonDataModule
from motionfold.datasets.utd import UTDDepthDataset, UTDSkeletonDataset


class UTDDepth(PointDataModule):
    """Load depth videos of 27 actions. Odd subjects are for training, even subjects for testing."""

    dataset = UTDDepthDataset()


class UTDSkeletons(SkeletonDataModule):
    """Load skeletons of 27 actions. Odd subjects are for training, even subjects for testing."""

    dataset = UTDSkeletonDataset()
