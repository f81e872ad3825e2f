"""The training and test splits of the published datasets."""

from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from datamodules import HDM05, Florence3D, UTDDepth
from motionfold.data.sources import Video
from motionfold.datasets import hdm05
from motionfold.datasets.ntu.protocol import NTUProtocol
from motionfold.errors import InputError
from tests.helpers.datamodules import get_subjects
from tests.helpers.skeleton_files import write_florence, write_hdm05


def is_ntu_test_video(protocol, name):
    return protocol.is_test_video(protocol.parse_video_name(name, Path(name)))


def test_ntu60_cross_view_split_has_published_sizes():
    """NTU 60 has 158 (setup, performer) pairs, each with 3 cameras, 2 repetitions, 60 actions."""
    protocol = NTUProtocol(60, "view")
    test_mask = [
        is_ntu_test_video(protocol, f"s001c{camera + 1:03}p001r{repetition + 1:03}a{action + 1:03}")
        for camera, repetition, action in np.ndindex(3, 2, 60)
    ]
    assert [158 * test_mask.count(is_test) for is_test in (False, True)] == [37_920, 18_960]


def test_utd_split_has_published_sizes():
    missing_ids = {(8, 1, 4), (23, 6, 4), (27, 8, 4)}
    ids = set(product(range(1, 28), range(1, 9), range(1, 5))) - missing_ids
    test_mask = UTDDepth().test_videos([Video("", "", subject) for _, subject, _ in ids])
    assert [test_mask.count(is_test) for is_test in (False, True)] == [431, 430]


@pytest.mark.parametrize(
    ("class_count", "split_by", "field_index", "expected_count"),
    [(60, "subject", 2, 20), (60, "view", 1, 2), (120, "subject", 2, 53), (120, "setup", 0, 16)],
)
def test_ntu_protocol_selects_published_training_ids(
    class_count, split_by, field_index, expected_count
):
    protocol = NTUProtocol(class_count, split_by)
    subject_count = 40 if class_count == 60 else 106
    training_ids = set()
    for ids in product(range(1, 33), range(1, 4), range(1, subject_count + 1)):
        name = "s{:03}c{:03}p{:03}r001a001".format(*ids)
        assert protocol.includes_video(name) == (class_count == 120 or ids[0] <= 17)
        if not is_ntu_test_video(protocol, name):
            training_ids.add(ids[field_index])
    assert len(training_ids) == expected_count
    assert 2 in training_ids


def test_florence_fold_holds_out_one_actor(tmp_path):
    root = str(write_florence(tmp_path))
    for fold in (0, 9):
        datamodule = Florence3D(root=root, fold=fold)
        assert get_subjects(datamodule, "test") == {fold + 1}
        assert get_subjects(datamodule, "train") == set(range(1, 11)) - {fold + 1}
    with pytest.raises(InputError, match="from 0 to 9"):
        Florence3D(root=root, fold=10)


def test_hdm05_actor_protocol_trains_on_bd_and_mm(tmp_path):
    datamodule = HDM05(root=str(write_hdm05(tmp_path)), protocol="actor")
    assert get_subjects(datamodule, "train") == {"bd", "mm"}
    assert get_subjects(datamodule, "test") == {"bk"}
    assert len(datamodule.class_names) == 3


def test_hdm05_halves_are_stratified_and_independent_of_seed(tmp_path):
    root = str(write_hdm05(tmp_path))
    splits_by_fold = [HDM05(root=root, fold=fold).splits for fold in range(10)]
    for splits in splits_by_fold:
        assert sorted([*splits["train"], *splits["test"]]) == list(range(9))
        assert sorted(Counter(splits["test"].values()).values()) == [1, 1, 2]
    assert len({tuple(splits["test"]) for splits in splits_by_fold}) > 5
    assert HDM05(root=root, fold=3, seed=5).splits == splits_by_fold[3]


def test_hdm05_groups_labels_into_65_classes(tmp_path):
    assert HDM05(root=str(write_hdm05(tmp_path)), classes=65).class_names == ["walk", "walkLeft"]
    assert len(set(hdm05.CLASS_GROUPS)) == 65
