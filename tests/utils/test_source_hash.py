"""The hash of the source code of a custom class."""

import importlib
import sys

import pytest
from torch import nn

from datamodules import MSRAction3D
from motionfold.heads import ClipHead
from motionfold.utils.source_hash import compute_source_hash, is_custom_class

SOURCES = {
    "hashed_model": '''
import hashed_helpers
from hashed_helpers import Base, scale as rescale
from torch import nn

WIDTHS = [8, 16]
EPOCH_COUNT = 5

class Model(Base, nn.Module):
    """A docstring."""

    def forward(self, x):  # A comment.
        return rescale(x) + hashed_helpers.shift(x) + WIDTHS[0] + 1
''',
    "hashed_helpers": """
FACTOR = 2

class Base:
    depth = 3

def scale(x):
    return x * FACTOR

def shift(x):
    return x + 4

def unused():
    return 6
""",
}


def hash_edited_model(directory, old_text="", new_text=""):
    directory.mkdir()
    for name, source in SOURCES.items():
        (directory / f"{name}.py").write_text(source.replace(old_text, new_text))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        try:
            return compute_source_hash(importlib.import_module("hashed_model").Model)
        finally:
            for name in SOURCES:
                del sys.modules[name]


@pytest.mark.parametrize(
    ("old_text", "new_text", "is_changed"),
    [
        ("] + 1", "] - 1", True),
        ("[8, 16]", "[9, 16]", True),
        ("FACTOR = 2", "FACTOR = 7", True),
        ("depth = 3", "depth = 7", True),
        ("x + 4", "x + 7", True),
        ("A comment", "Another comment", False),
        ("A docstring", "Another docstring", False),
        ("[8, 16]", "[\n    8,\n    16,\n]", False),
        ("EPOCH_COUNT = 5", "EPOCH_COUNT = 7", False),
        ("return 6", "return 7", False),
    ],
)
def test_hash_changes_only_with_code_that_class_uses(tmp_path, old_text, new_text, is_changed):
    assert old_text in "".join(SOURCES.values())
    edited_hash = hash_edited_model(tmp_path / "edited", old_text, new_text)
    assert (edited_hash != hash_edited_model(tmp_path / "original")) == is_changed


def test_hash_of_class_without_source_file_follows_its_methods():
    def hash_model(value):
        namespace = {"__name__": "notebook"}
        exec(f"class Model:\n def forward(self): return {value}", namespace)
        return compute_source_hash(namespace["Model"])

    assert hash_model(1.5) == hash_model(1.5) != hash_model(2.5)


def test_library_classes_are_not_custom():
    class Model(nn.Module):
        pass

    classes = [nn.Linear, ClipHead, MSRAction3D, dict, Model]
    assert list(filter(is_custom_class, classes)) == [Model]
