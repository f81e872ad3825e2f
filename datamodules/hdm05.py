"""The DataModule for HDM05."""

from typing import Any, Literal

from datamodules.skeletons import SkeletonDataModule
from motionfold.datasets.hdm05 import HDM05Dataset


class HDM05(SkeletonDataModule):
    """Load ASF/AMC clips of five actors, as 31 joints. The classes are those present in the files.

    Args:
        classes: 130 for the classes in the file names, or 65 to ignore the repetition count and
            the starting limb.
        protocol: "halves" has ten folds, each a fixed random half of every class. "actor" trains
            on actors bd and mm, and tests on the other three.
    """

    def __init__(
        self,
        classes: Literal[130, 65] = 130,
        protocol: Literal["halves", "actor"] = "halves",
        **kwargs: Any,
    ) -> None:
        self.dataset = HDM05Dataset(classes, protocol)
        super().__init__(**kwargs)
