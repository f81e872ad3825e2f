"""The single-file reader that inference uses."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from motionfold.data.camera import Camera
from motionfold.data.transforms.preprocessing import PreprocessingConfig
from motionfold.datasets.reader import ReaderConfig
from motionfold.errors import InputError
from tests.helpers.skeleton_files import (
    FLORENCE_FILE_NAME,
    make_poses,
    write_florence,
    write_msr_skeletons,
    write_utd,
)

REPOSITORY_ROOT = Path(__file__).parents[2]


def test_reader_config_round_trips_through_json():
    config = ReaderConfig(
        dataset_name="custom",
        joint_count=2,
        camera=Camera(280, 280, 160, 120),
        max_points=32,
        cleanup=PreprocessingConfig(depth_range=(0.5, 3.0)),
        joint_names=("head", "hand"),
    )
    assert ReaderConfig.from_dict(json.loads(json.dumps(config.to_dict()))) == config


def test_reader_config_keeps_stored_field_names():
    path = REPOSITORY_ROOT / "tests/stored/own_data1/model/model.json"
    record = json.loads(path.read_text())["reading"]
    assert json.dumps(ReaderConfig.from_dict(record).to_dict()) == json.dumps(record)


def test_dataset_name_selects_reader_of_ambiguous_text_file(tmp_path):
    florence_path = write_florence(tmp_path, actor_count=1) / FLORENCE_FILE_NAME
    videos = ReaderConfig("florence", joint_count=15).read_videos(florence_path)
    assert [video.name for video in videos] == [f"{florence_path}:video00{n}" for n in (1, 2)]
    msr_path = write_msr_skeletons(tmp_path) / "a01_s04_e01_skeleton3D.txt"
    (video,) = ReaderConfig("msr-skeletons", joint_count=20).read_videos(msr_path)
    np.testing.assert_allclose(video.frames, make_poses(14, 20))


def test_msr_reader_rejects_utd_file_with_same_joint_count(tmp_path):
    path = write_utd(tmp_path) / "a1_s1_t1_skeleton.mat"
    assert len(ReaderConfig("utd-skeletons", joint_count=20).read_videos(path)) == 1
    with pytest.raises(InputError, match="does not contain an MSR-Action3D skeleton"):
        ReaderConfig("msr-skeletons", joint_count=20).read_videos(path)


def test_dataset_modules_import_no_heavy_dependencies():
    code = (
        "import sys, motionfold.datasets.custom.dataset, motionfold.datasets.synthetic\n"
        "print(sorted({'torch', 'lightning', 'scipy', 'h5py', 'numba'} & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY_ROOT, text=True)
    assert output.strip() == "[]"
