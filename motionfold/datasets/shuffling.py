"""A shuffle for dataset splits that is identical in every version of every library."""

import hashlib


def compute_shuffle_key(name: str, fold: int) -> bytes:
    """Return a pseudorandom sort key that depends only on `name` and `fold`."""
    return hashlib.sha256(f"{fold} {name}".encode()).digest()
