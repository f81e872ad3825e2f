"""Cache the JSON results of slow computations on a dataset."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from motionfold.data.store.cache import create_directory_atomically
from motionfold.data.store.manifest import wrap_store_errors
from motionfold.utils.hashing import compute_digest

_VALUE_FILENAME = "content.json"


def get_entry_directory(cache_directory: Path, name: str, key: object) -> Path:
    """Return the entry of `cache_directory` for the value called `name` with the inputs `key`."""
    return cache_directory / f"{name}-{compute_digest(key)}"


def load_cached_value(entry_directory: Path, compute_value: Callable[[], Any]) -> Any:
    """Return the value in `entry_directory`, and call `compute_value` first if there is none.

    If the cache directory is read-only, the value is computed and not stored.
    """
    existing_parent = next(filter(Path.exists, entry_directory.parents))
    if not (entry_directory.is_dir() or os.access(existing_parent, os.W_OK)):
        return compute_value()
    with create_directory_atomically(entry_directory) as staging_directory:
        if staging_directory:
            (staging_directory / _VALUE_FILENAME).write_text(json.dumps(compute_value()))
    with wrap_store_errors(entry_directory):
        return json.loads((entry_directory / _VALUE_FILENAME).read_bytes())
