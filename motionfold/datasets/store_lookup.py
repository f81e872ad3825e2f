"""Open a dataset's store when its source files are not available."""

from pathlib import Path

from motionfold.data.store import MANIFEST_FILENAME, POINTS_FILENAME, MemmapVideoStore
from motionfold.data.store.lookup import find_latest_store


def find_standalone_store(
    dataset_name: str, root: Path | None, cache_directory: Path
) -> MemmapVideoStore | None:
    """Return the store to use instead of scanning `root`, or None if there is none.

    That is `root` itself if it is a store. If `root` no longer exists, it is the latest store of
    `dataset_name` in `cache_directory` that was prepared from `root`.
    """
    if root is None:
        return None
    if (root / MANIFEST_FILENAME).is_file() and (root / POINTS_FILENAME).is_file():
        return MemmapVideoStore(root)
    return None if root.exists() else find_latest_store(dataset_name, root, cache_directory)
