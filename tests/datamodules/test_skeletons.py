"""The clips that a skeleton DataModule loads."""

import numpy as np
import pytest
import torch

from datamodules import Florence3D, MSRSkeletons, NTUSkeletons
from motionfold.datasets.synthetic.skeletons import save_msr
from tests.helpers.datamodules import load_test_clips
from tests.helpers.skeleton_files import make_poses, write_florence, write_ntu_skeletons

TRAINING_SUBJECT = 1
TEST_SUBJECT = 6


def write_numbered_frames(directory, frame_count, subject):
    """Write an MSR video whose z coordinate is the one-based frame number."""
    poses = make_poses(frame_count, 20)
    poses[..., 2] = np.arange(1, frame_count + 1)[:, None]
    save_msr(directory / f"a01_s{subject:02}_e01_skeleton3D.txt", poses)


def sample_frame_numbers(datamodule, epoch_count):
    """Return the frame numbers (epoch_count, T) of the only training clip of `datamodule`."""
    clips = datamodule.create_clip_dataset("train")
    return torch.cat([clips[epoch].clips[:, 2, :, 0] for epoch in range(epoch_count)])


@pytest.mark.parametrize(
    ("frame_count", "views", "expected"),
    [
        (12, 1, [[2, 5, 8, 11]]),
        (2, 1, [[1, 1, 2, 2]]),
        (1, 1, [[1] * 4]),
        (8, 2, [[1, 3, 5, 7], [2, 4, 6, 8]]),
    ],
)
def test_evaluation_selects_evenly_spaced_frames(tmp_path, frame_count, views, expected):
    write_numbered_frames(tmp_path, frame_count, TEST_SUBJECT)
    (batch,) = MSRSkeletons(root=str(tmp_path), frames=4, views=views).test_dataloader()
    assert batch.clips[:, 2, :, 0].tolist() == expected


def test_training_samples_every_frame_of_each_segment(tmp_path):
    write_numbered_frames(tmp_path, 9, TRAINING_SUBJECT)
    frame_numbers = sample_frame_numbers(MSRSkeletons(root=str(tmp_path), frames=3), 40)
    segments = [set(column.tolist()) for column in frame_numbers.T]
    assert segments == [{1, 2, 3}, {4, 5, 6}, {7, 8, 9}]


def test_crop_removes_at_most_its_fraction_from_each_end(tmp_path):
    write_numbered_frames(tmp_path, 100, TRAINING_SUBJECT)
    datamodule = MSRSkeletons(root=str(tmp_path), frames=100, crop=0.2)
    frame_numbers = sample_frame_numbers(datamodule, 100)
    assert 18 <= frame_numbers[:, 0].max() <= 21
    assert 80 <= frame_numbers[:, -1].min() <= 83


def test_normalization_centers_clip_and_keeps_absent_body_zero(tmp_path):
    clip = load_test_clips(NTUSkeletons(root=str(write_ntu_skeletons(tmp_path)), frames=13))[0]
    poses = make_poses(13, 25, seed=2)
    np.testing.assert_allclose(clip[:, :25], poses - poses.mean(axis=(0, 1)), atol=1e-5)
    assert not clip[:, 25:].any()


def test_mirror_swaps_left_and_right_joints(tmp_path):
    datamodule = Florence3D(root=str(write_florence(tmp_path)), mirror=True)
    original, mirrored = load_test_clips(datamodule)[:2]
    mirror_indices = [0, 1, 2, 6, 7, 8, 3, 4, 5, 12, 13, 14, 9, 10, 11]
    torch.testing.assert_close(mirrored, original[:, mirror_indices] * torch.tensor([-1, 1, 1]))
