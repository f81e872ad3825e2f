"""Sampling, normalization and augmentation of point cloud clips."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from datamodules import MSRAction3D
from motionfold.data.clips import PointClipFormat, preprocess_batch
from motionfold.data.transforms.augmentation import Augmentation
from tests.helpers.msr_files import make_depth_video, write_dataset, write_video


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("msr"))


def create_datamodule(root, **kwargs):
    return MSRAction3D(root=str(root), **{"frames": 4, "points": 16, **kwargs})


def load_clips(loader):
    return torch.cat([preprocess_batch(batch).clips for batch in loader])


def load_test_clips(root, **kwargs):
    return load_clips(create_datamodule(root, **kwargs).test_dataloader())


def load_training_clips(root, epoch, **kwargs):
    loader = create_datamodule(root, **kwargs).train_dataloader()
    loader.batch_sampler.sampler.set_epoch(epoch)
    return load_clips(loader)


@pytest.mark.parametrize(
    ("length", "expected"), [(3, [0]), (7, [0]), (8, [0]), (9, [0, 2]), (12, [0, 2, 4])]
)
def test_get_start_indices_returns_clips_within_video_length(length, expected):
    clip_format = PointClipFormat(frames=4, frame_stride=2, points=16, clip_step=2)
    assert list(clip_format.get_start_indices(length, training=False)) == expected


def test_clips_use_strided_frames_and_pad_short_videos_with_last_frame(tmp_path):
    for subject, length in [(6, 9), (7, 4)]:
        depths = np.arange(1, length + 1, dtype=np.uint16)[:, None, None]
        write_video(tmp_path, f"a01_s0{subject}_e01", (make_depth_video(length) > 0) * depths)
    loader = create_datamodule(tmp_path, frame_stride=2, normalization="fixed").test_dataloader()
    assert load_clips(loader)[:, :, 0, 2].tolist() == [[1, 3, 5, 7], [3, 5, 7, 9], [1, 3, 4, 4]]
    assert next(iter(loader)).is_full_length.tolist() == [True, True, False]


def test_clips_repeat_points_evenly_when_frame_has_too_few(root):
    frame = load_test_clips(root, points=100)[0, 0]
    _, repeat_counts = frame.unique(dim=0, return_counts=True)
    assert sorted(repeat_counts.tolist()) == [2] * 20 + [3] * 20


def test_unit_ball_normalization_centers_clips_and_scales_radius_to_one(root):
    clips = load_test_clips(root).flatten(1, 2)
    assert clips.mean(dim=1).abs().max() < 1e-6
    torch.testing.assert_close(clips.norm(dim=-1).amax(dim=1), torch.ones(len(clips)))


def test_height_normalization_centers_bounding_box(root):
    minima, maxima = load_test_clips(root, normalization="height").flatten(1, 2).aminmax(dim=1)
    torch.testing.assert_close(minima, -maxima)
    torch.testing.assert_close(maxima[:, 1], torch.full((len(maxima),), 0.5))


def test_evaluation_clips_depend_only_on_video(root, tmp_path):
    expected = load_test_clips(root, points=2048)
    for kwargs in ({"batch_size": 1}, {"batch_size": 3, "workers": 1}, {"seed": 5}):
        assert torch.equal(load_test_clips(root, points=2048, **kwargs), expected)
    last_video_bytes = (root / "a02_s07_e01_sdepth.mat").read_bytes()
    (tmp_path / "a09_s10_e03_sdepth.mat").write_bytes(last_video_bytes)
    assert torch.equal(load_test_clips(tmp_path, points=2048), expected[-1:])


def test_training_clips_depend_only_on_seed_and_epoch(root):
    kwargs = {"augmentation": Augmentation(stretch=0.1), "batch_size": 4}
    expected = load_training_clips(root, epoch=1, **kwargs)
    assert torch.equal(load_training_clips(root, epoch=1, workers=1, **kwargs), expected)
    for other_clips in (
        load_training_clips(root, epoch=2, **kwargs),
        load_training_clips(root, epoch=1, seed=1, **kwargs),
    ):
        assert torch.cdist(expected.flatten(1), other_clips.flatten(1)).min() > 0.01


@pytest.mark.parametrize(("batch_size", "expected_sizes"), [(7, [7, 7, 4]), (17, [17]), (32, [18])])
def test_batch_sampler_yields_unique_keys_and_drops_single_clip_batch(
    root, batch_size, expected_sizes
):
    loader = create_datamodule(root, batch_size=batch_size).train_dataloader()
    batches = list(loader.batch_sampler)
    assert [len(keys) for keys in batches] == expected_sizes
    assert len({key for keys in batches for key in keys}) == sum(expected_sizes)


def test_augmentation_is_applied_after_normalization(root):
    augmentation = Augmentation(stretch=0.1, rotation=(30, 30, 30))
    batch = next(iter(create_datamodule(root, augmentation=augmentation).train_dataloader()))
    normalized_clips = preprocess_batch(batch._replace(transforms=None)).clips
    expected = normalized_clips @ batch.transforms[..., :3].mT[:, None]
    torch.testing.assert_close(preprocess_batch(batch).clips, expected)


def test_sample_affine_matrix_covers_configured_ranges():
    rng = np.random.default_rng(0)
    rotations = [Augmentation(rotation=(10, 40, 0)).sample_affine_matrix(rng) for _ in range(300)]
    max_angles = np.abs(Rotation.from_matrix(rotations).as_euler("xyz", degrees=True)).max(axis=0)
    np.testing.assert_allclose(max_angles, [10, 40, 0], rtol=0.03, atol=1e-9)
    factors = np.array(
        [Augmentation(stretch=0.1).sample_affine_matrix(rng).diagonal() for _ in range(300)]
    )
    np.testing.assert_allclose([factors.min(), factors.max()], [0.9, 1.1], atol=0.003)
    assert factors.std(axis=1).min() > 0


def test_point_dropout_duplicates_points_only_in_training(root):
    datamodule = create_datamodule(root, points=40, point_dropout=0.4)
    for loader, min_fraction, max_fraction in [
        (datamodule.train_dataloader(), 0.1, 0.3),
        (datamodule.test_dataloader(), 0, 0),
    ]:
        clips = load_clips(loader)
        duplicate_fraction = (clips == clips.roll(1, dims=2)).all(dim=3).float().mean()
        assert min_fraction <= duplicate_fraction <= max_fraction
