"""The prepared copy of a dataset: memory-mapped, free of pickles, and immutable once built."""

from motionfold.data.store.base import VideoStore
from motionfold.data.store.in_memory import InMemoryVideoStore
from motionfold.data.store.manifest import (
    FRAMES_FILENAME,
    MANIFEST_FILENAME,
    POINTS_FILENAME,
    STORE_FORMAT,
    StoreManifest,
    read_manifest,
)
from motionfold.data.store.memmap import MemmapVideoStore

__all__ = [
    "FRAMES_FILENAME",
    "MANIFEST_FILENAME",
    "POINTS_FILENAME",
    "STORE_FORMAT",
    "InMemoryVideoStore",
    "MemmapVideoStore",
    "StoreManifest",
    "VideoStore",
    "read_manifest",
]
