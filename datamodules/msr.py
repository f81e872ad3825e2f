"""DataModules for MSR-Action3D."""

from datamodules.points import PointDataModule
from datamodules.skeletons import SkeletonDataModule
from motionfold.datasets.msr import MSRDepthDataset, MSRSkeletonDataset


class MSRAction3D(PointDataModule):
    """Load depth videos of 20 actions. Subjects 1 to 5 are for training, 6 to 10 for testing."""

    dataset = MSRDepthDataset()


class MSRSkeletons(SkeletonDataModule):
    """Load the Real3D skeletons. Subjects 1 to 5 are for training, 6 to 10 for testing."""

    dataset = MSRSkeletonDataset()
