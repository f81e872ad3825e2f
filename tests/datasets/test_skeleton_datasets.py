"""The file scans and joint layouts of the skeleton datasets."""

from collections import Counter

import pytest

from datamodules import HDM05, Florence3D, MSRSkeletons, NTUSkeletons, UTDSkeletons
from motionfold.datasets.hdm05 import JOINT_NAMES
from motionfold.datasets.synthetic.skeletons import save_msr, save_ntu
from motionfold.errors import InputError
from tests.helpers.datamodules import load_test_clips
from tests.helpers.skeleton_files import make_poses, write_hdm05, write_ntu_skeletons


def test_hdm05_mirror_indices_match_joint_names():
    for name, mirror_index in zip(JOINT_NAMES, HDM05().clip_format.mirror_indices, strict=True):
        opposite_name = {"l": "r", "r": "l"}.get(name[0], "?") + name[1:]
        expected_name = opposite_name if opposite_name in JOINT_NAMES else name
        assert JOINT_NAMES[mirror_index] == expected_name


def test_hdm05_scan_reports_missing_asf_file(tmp_path):
    (write_hdm05(tmp_path) / "HDM_bk.asf").unlink()
    with pytest.raises(InputError, match=r"requires the skeleton file HDM_bk\.asf"):
        HDM05(root=str(tmp_path)).prepare_data()


def test_ntu_rejects_empty_video_unless_skipped_or_listed(tmp_path):
    empty_path = write_ntu_skeletons(tmp_path) / "S001C001P001R001A001.skeleton"
    save_ntu(empty_path, [{}] * 5)
    with pytest.raises(InputError, match=rf"{empty_path.name} is all zeros.*skip_bad_files"):
        NTUSkeletons(root=str(tmp_path)).prepare_data()
    skipping_store = NTUSkeletons(root=str(tmp_path), skip_bad_files=True).store
    assert len(skipping_store.videos) == 7
    assert list(skipping_store.skipped_videos) == [empty_path.stem]
    header = "302 samples have missing data.\r\nPlease ignore them.\r\n\r\n"
    (tmp_path / "NTU_RGBD_samples_with_missing_skeletons.txt").write_text(header + empty_path.stem)
    store = NTUSkeletons(root=str(tmp_path)).store
    assert (store.videos, store.skipped_videos) == (skipping_store.videos, {})


def test_msr_drops_and_counts_all_zero_frames(tmp_path):
    poses = make_poses(20, 20)
    poses[6:] = 0
    save_msr(tmp_path / "a01_s06_e01_skeleton3D.txt", poses)
    save_msr(tmp_path / "a13_s09_e02_skeleton3D.txt", 0 * poses)
    store = MSRSkeletons(root=str(tmp_path)).store
    assert (store.lengths.tolist(), store.repaired_frame_count) == ([6], 14)


def test_real_florence_has_expected_counts_and_scale(real_data):
    datamodule = Florence3D(root=str(real_data("florence-3d")))
    store = datamodule.store
    counts = Counter(video.subject for video in store.videos)
    assert [counts[actor] for actor in range(1, 11)] == [29, 18, 21, 19, 20, 22, 19, 24, 20, 23]
    assert (store.lengths.sum(), (store.lengths < 12).sum()) == (4016, 16)
    assert 0.2 < load_test_clips(datamodule).square().mean().sqrt() < 0.4  # Meters.


def test_real_utd_has_expected_splits_and_joint_pairs(real_data):
    datamodule = UTDSkeletons(root=str(real_data("utd-mhad")))
    assert (len(datamodule.splits["train"]), len(datamodule.splits["test"])) == (431, 430)
    pose = datamodule.store.get_frame_points(0, 0)
    for left, right in datamodule.left_right:  # In the rest pose, a pair differs in x but not y.
        assert abs(pose[left, 1] - pose[right, 1]) < 0.08 < pose[right, 0] - pose[left, 0]
