"""The DataModule for the synthetic demo dataset."""

from typing import override

from datamodules.msr import MSRAction3D
from motionfold.data.store import VideoStore
from motionfold.datasets.demo import DemoDataset, generate_demo_files


class Demo(MSRAction3D):
    """Load synthetic depth videos, which are written to the cache directory on first use."""

    dataset = DemoDataset()

    @override
    def _open_store(self) -> VideoStore:
        if self.root is None:
            self.root = generate_demo_files(self.cache_directory)
        return super()._open_store()
