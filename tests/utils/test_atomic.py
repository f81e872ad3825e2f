"""Atomic file writes."""

import errno
import os

import pytest

from motionfold.utils.atomic import write_bytes_atomically, write_text_atomically


def test_atomic_write_replaces_content_and_removes_temporary_file(tmp_path):
    path = tmp_path / "file"
    write_text_atomically(path, "old")
    write_text_atomically(path, "±")
    assert path.read_bytes() == "±".encode()
    assert list(tmp_path.iterdir()) == [path]


def test_failed_atomic_write_preserves_previous_content(tmp_path, monkeypatch):
    def raise_disk_full(file_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "file"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_bytes_atomically(path, b"new", fsync=True)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]
