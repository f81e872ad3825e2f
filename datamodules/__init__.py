"""One DataModule per dataset: its constructor arguments and data loaders."""

from datamodules.custom import CustomPoints, CustomSkeletons
from datamodules.demo import Demo
from datamodules.florence import Florence3D
from datamodules.hdm05 import HDM05
from datamodules.hoi4d import HOI4D
from datamodules.mixture import Mixture
from datamodules.msr import MSRAction3D, MSRSkeletons
from datamodules.ntu import NTUDepth, NTUSkeletons
from datamodules.shrec import SHREC2017
from datamodules.utd import UTDDepth, UTDSkeletons

__all__ = [
    "HDM05",
    "HOI4D",
    "SHREC2017",
    "CustomPoints",
    "CustomSkeletons",
    "Demo",
    "Florence3D",
    "MSRAction3D",
    "MSRSkeletons",
    "Mixture",
    "NTUDepth",
    "NTUSkeletons",
    "UTDDepth",
    "UTDSkeletons",
]
