"""Removal of paths, file names and subject names from what Weights & Biases receives."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from motionfold.utils.hashing import compute_digest

REDACTED = "<redacted>"
# The value of a key with one of these words is redacted, even if it is a number.
_PRIVATE_KEY_PATTERN = re.compile(
    r"(^|_)(subjects?|root|dir|dirpath|directory|paths?|files?|filename|names?)(_|$)"
)
# Any other text in the data section may name a file or a subject, as in a custom DataModule.
_PUBLIC_DATA_KEYS = ("protocol",)
# The values of these keys are dotted Python names.
_QUALIFIED_NAME_KEYS = ("class_path", "frozen")
_QUALIFIED_NAME_PATTERN = re.compile(r"[\w.]+")
_KEYWORD_PATTERN = re.compile(r"[\w+-]+")


def redact_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `config` that has only numbers, class paths and keywords such as "cosine".

    Each other value is replaced with `REDACTED`.
    """
    return {key: _redact_value(value, key, is_data=key == "data") for key, value in config.items()}


def redact_group(group: str, redacted_config: dict[str, Any], run_directory: Path) -> str:
    """Return `group` without the values of the keys that are redacted in `redacted_config`.

    A sweep appends "-KEY-VALUE" to the group for each key of its grid. From the first redacted key
    on, this is replaced with a hash that is common to the siblings of `run_directory`.
    """
    for key in _find_redacted_keys(redacted_config):
        prefix, separator, _ = group.partition(f"-{key.replace('_', '-').lower()}-")
        if separator:
            group = prefix + separator + compute_digest([str(run_directory.parent), group])[:8]
    return group


def _redact_value(value: Any, key: str, is_data: bool) -> Any:
    if not value or value is True:
        return value
    if key not in _QUALIFIED_NAME_KEYS and _PRIVATE_KEY_PATTERN.search(key):
        return REDACTED
    if isinstance(value, dict):
        if not all(str(name).isidentifier() for name in value):  # The keys may be paths.
            return REDACTED
        return {name: _redact_value(item, name, is_data) for name, item in value.items()}
    if isinstance(value, list):
        items = [_redact_value(item, key, is_data) for item in value]
        return REDACTED if REDACTED in items else items
    if isinstance(value, int | float) or _is_public_text(str(value), key, is_data):
        return value
    return REDACTED


def _is_public_text(text: str, key: str, is_data: bool) -> bool:
    if key in _QUALIFIED_NAME_KEYS:
        return bool(_QUALIFIED_NAME_PATTERN.fullmatch(text))
    if is_data and key not in _PUBLIC_DATA_KEYS:
        return False
    return bool(_KEYWORD_PATTERN.fullmatch(text))


def _find_redacted_keys(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _find_redacted_keys(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            if value == REDACTED:
                yield key
            yield from _find_redacted_keys(value)
