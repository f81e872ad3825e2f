"""Atomic file writes: a reader sees the previous content or the new content, never a part."""

import json
import os
import secrets
from pathlib import Path
from typing import Any


def write_bytes_atomically(
    path: Path,
    content: bytes | memoryview,
    *,
    temporary_path: Path | None = None,
    fsync: bool = False,
) -> None:
    """Write `content` to a temporary file, then rename that file to `path`.

    Args:
        path: destination file. Its parent directory must exist.
        content: bytes to write.
        temporary_path: temporary file, on the file system of `path`. The default is a unique
            name, which allows concurrent writers. With a fixed name, the next write replaces the
            temporary file of a killed process.
        fsync: if True, flush the content to the disk before the rename.
    """
    if temporary_path is None:
        temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            if fsync:
                file.flush()
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text_atomically(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, encoded as UTF-8."""
    write_bytes_atomically(path, text.encode("utf-8"))


def write_json_atomically(path: Path, content: Any) -> None:
    """Write `content` to `path` atomically, serialized as indented JSON."""
    write_text_atomically(path, json.dumps(content, indent=1))
