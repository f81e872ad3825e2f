"""Normalize the class, subject and split names of a custom dataset."""

import re
from collections import Counter
from collections.abc import Iterable

from motionfold.data.sources import Split, Subject

SPLIT_ALIASES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}


def normalize_name(name: str) -> str:
    """Undo spreadsheet formatting in `name`: 01 and 1.0 become 1, and whitespace is collapsed."""
    integer_match = re.fullmatch(r"(\d+)(?:[.,]0+)?", name.strip())
    return str(int(integer_match[1])) if integer_match else " ".join(name.split())


def normalize_subject(subject: Subject) -> str:
    """Return `subject` as a normalized, case-folded string."""
    return normalize_name(str(subject)).casefold()


def find_canonical_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to the most frequent spelling that differs from it only in case."""
    counts = Counter(names)
    by_frequency = sorted(counts, key=lambda name: (counts[name], name))
    canonical_names = {name.casefold(): name for name in by_frequency}
    return {name: canonical_names[name.casefold()] for name in counts}
