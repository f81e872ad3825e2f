"""Comparison, filtering and hashing of state dicts."""

import hashlib
from collections.abc import Mapping

from torch import Tensor, nn

from motionfold.utils.hashing import DIGEST_LENGTH


def find_state_dict_mismatch(state_dict: Mapping[str, Tensor], module: nn.Module) -> str | None:
    """Return the first key, in sorted order, at which `state_dict` does not match `module`.

    A key mismatches if only one of them has it or if the shapes differ. Return None if all match.
    """
    actual = {(key, tensor.shape) for key, tensor in state_dict.items()}
    expected = {(key, tensor.shape) for key, tensor in module.state_dict().items()}
    return min((key for key, _ in actual ^ expected), default=None)


def extract_submodule_state(state_dict: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    """Return the entries of `state_dict` for the submodule `name`, without its key prefix."""
    prefix = f"{name}."
    return {
        key.removeprefix(prefix): tensor
        for key, tensor in state_dict.items()
        if key.startswith(prefix)
    }


def compute_weights_hash(state_dict: Mapping[str, Tensor]) -> str:
    """Hash the values of `state_dict` in key order. Moving or exporting a run preserves it."""
    hasher = hashlib.sha256()
    for key in sorted(state_dict):
        hasher.update(state_dict[key].double().numpy().tobytes())
    return hasher.hexdigest()[:DIGEST_LENGTH]
