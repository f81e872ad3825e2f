"""The hashes of the inputs of a run that its config does not contain: data and source code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from motionfold.utils.hashing import compute_digest

IDENTITY_KEY = "identity"  # In checkpoint metadata and in metrics.json.


@dataclass(frozen=True)
class RunIdentity:
    """The content that, together with the config, determines the results of a run.

    Attributes:
        dataset_hash: hash of all videos and their labels. It does not depend on the fold.
        split_hashes: hash of the videos and labels of each split, by split name.
        source_hashes: hash of the source code of each custom class, by class path.
    """

    dataset_hash: str
    split_hashes: dict[str, str]
    source_hashes: dict[str, str]

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Create an instance from the stored `record`."""
        return cls(record["dataset"], dict(record["splits"]), dict(record["sources"]))

    @classmethod
    def find_in(cls, parent_record: Mapping[str, Any]) -> Self | None:
        """Return the identity in `parent_record`, or None if an earlier release wrote it."""
        record = parent_record.get(IDENTITY_KEY)
        return cls.from_dict(record) if record else None

    def to_dict(self) -> dict[str, Any]:
        """Return the record that is stored under `IDENTITY_KEY`."""
        return {
            "dataset": self.dataset_hash,
            "splits": self.split_hashes,
            "sources": self.source_hashes,
        }

    def compute_input_hash(self) -> str:
        """Return a hash of the dataset and the custom classes, which is equal for all folds."""
        return compute_digest([self.dataset_hash, sorted(self.source_hashes.items())])

    def describe_change(self, current: "RunIdentity") -> str | None:
        """Return the first split or class that differs in `current`, as a noun phrase, or None."""
        for split, split_hash in self.split_hashes.items():
            if current.split_hashes.get(split) != split_hash:
                return f"the {split} videos' contents, labels or subjects"
        source_changes = describe_source_changes(self.source_hashes, current.source_hashes)
        return ", ".join(source_changes) or None


def describe_source_changes(saved: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    """Return a noun phrase for each class whose source hash differs in `saved` and `current`."""
    return [
        f"the source code of {class_path}"
        for class_path in sorted(saved.keys() & current.keys())
        if saved[class_path] != current[class_path]
    ]
