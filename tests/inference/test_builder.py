"""The allowlist of classes that stored files can name."""

import pytest

from motionfold import MotionPDE
from motionfold.backbones import DMTNet, PSTNet
from motionfold.inference.builder import CustomClassError, create_factory, find_builtin_class


@pytest.mark.parametrize(
    ("class_path", "expected"),
    [
        ("motionfold.backbones.PSTNet", PSTNet),
        ("motionfold.backbones.pstnet.PSTNet", PSTNet),
        ("my_package.backbones.PSTNet", None),
        ("PSTNet", None),
    ],
)
def test_find_builtin_class_accepts_only_motionfold_paths(class_path, expected):
    assert find_builtin_class(class_path) is expected


def test_create_factory_converts_lists_and_nested_specs():
    nested_spec = {"class_path": "motionfold.backbones.DMTNet", "init_args": {"conv_channels": [1]}}
    factory = create_factory(
        {"class_path": "motionfold.backbones.FDMTNet", "init_args": {"spd": nested_spec}}
    )
    assert factory.keywords["spd"].func is DMTNet
    assert factory.keywords["spd"].keywords == {"conv_channels": (1,)}


def test_create_factory_rejects_nested_custom_class():
    init_args = {"spd": {"class_path": "my_package.Branch"}}
    with pytest.raises(CustomClassError, match=r"my_package\.Branch is not a built-in class"):
        create_factory({"class_path": "motionfold.backbones.FDMTNet", "init_args": init_args})


def test_create_factory_allows_extra_classes_only_on_request():
    spec = {"class_path": "motionfold.MotionPDE"}
    assert create_factory(spec, {"motionfold.MotionPDE": MotionPDE}).func is MotionPDE
    with pytest.raises(CustomClassError):
        create_factory(spec)
