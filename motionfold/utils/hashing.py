"""Short content hashes. They are stored in files and file names, so they must not change."""

import hashlib
import json

DIGEST_LENGTH = 12


def compute_digest(value: object) -> str:
    """Return the truncated hexadecimal SHA-256 digest of the JSON serialization of `value`."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:DIGEST_LENGTH]
