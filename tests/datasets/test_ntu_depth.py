"""NTU RGB+D's depth files."""

import json
import logging
import os
import shutil
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image

from datamodules import NTUDepth
from motionfold.data.readers import png
from motionfold.data.store import parallel, prepare
from motionfold.errors import InputError
from tests.helpers.datamodules import load_test_batches
from tests.helpers.msr_files import back_project_video

VIDEO_NAMES = ["S001C001P001R001A001", "S001C002P003R001A060", "S018C001P003R002A120"]
DEPTH_DIRECTORY = "nturgb+d_depth_masked"


def make_depth_video(seed, frame_count=3):
    rng = np.random.default_rng(seed)
    images = np.zeros((frame_count, 424, 512), np.uint16)
    images[:, 200:206, 300:310] = rng.integers(2000, 4000, (frame_count, 6, 10))
    return images


def write_directories(root):
    for seed, name in enumerate(VIDEO_NAMES):
        directory = root / DEPTH_DIRECTORY / name
        directory.mkdir(parents=True)
        (directory / "Thumbs.db").write_bytes(b"invalid")
        (directory / "._MDepth-00000001.png").write_bytes(b"invalid")
        for frame_number, image in enumerate(make_depth_video(seed), start=1):
            Image.fromarray(image).save(directory / f"MDepth-{frame_number:08}.png")
    return root


def archive_directories(root):
    for name in VIDEO_NAMES:
        with zipfile.ZipFile(root / f"nturgbd_depth_masked_{name[:4].lower()}.zip", "a") as archive:
            for path in sorted((root / DEPTH_DIRECTORY / name).iterdir(), reverse=True):
                archive.write(path, path.relative_to(root))
                archive.writestr(f"__MACOSX/{path.relative_to(root)}", "invalid")
    shutil.rmtree(root / DEPTH_DIRECTORY)
    return root


def write_archives(root):
    return archive_directories(write_directories(root))


def write_npz_files(root):
    for seed, name in enumerate(VIDEO_NAMES):
        clouds = np.empty(3, object)
        clouds[:] = [cloud / 65535 for cloud in back_project_video(make_depth_video(seed))]
        np.savez_compressed(root / f"{name}.npz", data=clouds)
    return root


def create_datamodule(root, **kwargs):
    defaults = {"frames": 3, "points": 60, "normalization": "fixed"}
    return NTUDepth(root=str(root), **defaults | kwargs)


@pytest.mark.parametrize("write_files", [write_directories, write_archives, write_npz_files])
def test_reader_matches_published_back_projection_in_millimeters(tmp_path, write_files):
    datamodule = create_datamodule(write_files(tmp_path))
    assert [video.name for video in datamodule.store.videos] == VIDEO_NAMES[:2]
    (batch,) = load_test_batches(datamodule)
    assert batch.labels.tolist() == [59]
    expected_clouds = back_project_video(make_depth_video(1))
    for frame, expected in zip(batch.clips[0], expected_clouds, strict=True):
        distances = torch.cdist(frame.double(), torch.from_numpy(expected))
        assert distances.amin(dim=0).max() < 0.01
    assert len(create_datamodule(tmp_path, classes=120).store.videos) == 3


def test_stored_points_limits_frame_size(tmp_path):
    store = create_datamodule(write_directories(tmp_path), points=8, stored_points=16).store
    assert (store.directory / "points.bin").stat().st_size == 2 * 3 * 16 * 6
    with pytest.raises(InputError, match="stored_points"):
        create_datamodule(tmp_path, points=32, stored_points=16)


@pytest.mark.parametrize("is_archived", [False, True])
def test_preparation_reports_or_skips_missing_and_corrupt_frames(tmp_path, is_archived):
    depth_directory = write_directories(tmp_path) / DEPTH_DIRECTORY
    (depth_directory / VIDEO_NAMES[0] / "MDepth-00000002.png").unlink()
    corrupt_path = depth_directory / VIDEO_NAMES[2] / "MDepth-00000003.png"
    content = bytearray(corrupt_path.read_bytes())
    content[len(content) // 2] ^= 1
    corrupt_path.write_bytes(content)
    if is_archived:
        archive_directories(tmp_path)
    pattern = f"{VIDEO_NAMES[0]} lacks frame 2.*{VIDEO_NAMES[2]}/{corrupt_path.name} is"
    with pytest.raises(InputError, match=pattern):
        create_datamodule(tmp_path, classes=120).prepare_data()
    store = create_datamodule(tmp_path, classes=120, skip_bad_files=True).store
    assert list(store.skipped_videos) == VIDEO_NAMES[::2]
    with pytest.raises(InputError, match="skip_bad_files"):  # Also once the store exists.
        create_datamodule(tmp_path, classes=120).prepare_data()


def test_preparation_reports_8_bit_image_and_truncated_archive(tmp_path):
    video_directory = write_directories(tmp_path) / DEPTH_DIRECTORY / VIDEO_NAMES[0]
    Image.new("L", (512, 424)).save(video_directory / "MDepth-00000001.png")
    with pytest.raises(InputError, match="not a 16-bit depth image"):
        create_datamodule(tmp_path).prepare_data()
    os.truncate(archive_directories(tmp_path) / "nturgbd_depth_masked_s001.zip", 500)
    with pytest.raises(InputError, match=r"s001\.zip is truncated"):
        create_datamodule(tmp_path).prepare_data()


@pytest.mark.parametrize("write_files", [write_directories, write_archives])
def test_scan_opens_no_video_when_store_exists(tmp_path, monkeypatch, write_files):
    store_directory = create_datamodule(write_files(tmp_path)).store.directory
    scanned_paths = []
    original_scandir = os.scandir

    def record_scandir(path):
        scanned_paths.append(str(path))
        return original_scandir(path)

    monkeypatch.setattr(os, "scandir", record_scandir)
    monkeypatch.delattr(png, "_open_zip")
    assert create_datamodule(tmp_path).store.directory == store_directory
    assert scanned_paths
    assert not [path for path in scanned_paths if "P00" in path]


def test_interrupted_preparation_resumes_to_identical_store(tmp_path, monkeypatch):
    root = write_archives(tmp_path / "data")
    reference = create_datamodule(root, classes=120, cache_dir=str(tmp_path / "reference")).store
    monkeypatch.setattr(parallel, "VIDEOS_PER_WORKER", 1)
    original_encode_video = parallel.encode_video
    encoded_names = []

    def encode_until_interrupted(source, *args, **kwargs):
        encoded_names.append(source.video.name)
        if len(encoded_names) == 3:
            raise KeyboardInterrupt
        return original_encode_video(source, *args, **kwargs)

    monkeypatch.setattr(parallel, "encode_video", encode_until_interrupted)
    cache_directory = tmp_path / "cache"
    with pytest.raises(KeyboardInterrupt):
        create_datamodule(root, classes=120, cache_dir=str(cache_directory)).prepare_data()
    for partial_path in next(cache_directory.glob("*.partial")).iterdir():
        with partial_path.open("ab") as file:
            file.write(b'[{"sizes": [6')
    resumed = create_datamodule(root, classes=120, cache_dir=str(cache_directory)).store
    assert encoded_names == [*VIDEO_NAMES, VIDEO_NAMES[2]]
    for name in ("points.bin", "frames.npy", "manifest.json"):
        assert (resumed.directory / name).read_bytes() == (reference.directory / name).read_bytes()
    assert json.loads((resumed.directory / "manifest.json").read_text())["lengths"] == [3, 3, 3]


def test_preparation_logs_and_checks_estimated_size(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(prepare, "MIN_VIDEOS_FOR_SIZE_ESTIMATE", 0)
    monkeypatch.setattr(prepare, "SIZE_SAMPLE_COUNT", 1)
    root = write_archives(tmp_path)
    with monkeypatch.context() as patch:
        usage = shutil.disk_usage(tmp_path)
        patch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=2000))
        with pytest.raises(InputError, match="kB free"):
            create_datamodule(root).prepare_data()
    monkeypatch.setattr(logging.getLogger("motionfold"), "handlers", [caplog.handler])
    with caplog.at_level(logging.INFO, "motionfold"):
        directory = create_datamodule(root).store.directory
    assert f"{directory} (about 2.2 kB)" in caplog.text  # 2 videos × 3 frames × 60 points × 6 B.


def test_clips_per_video_samples_new_clips_each_epoch(tmp_path):
    datamodule = create_datamodule(write_directories(tmp_path), frames=1, clips_per_video=2)
    clips = datamodule.train_dataloader().dataset
    assert len(clips) == 2
    depth_sums = {int(clips[2 * epoch].clips[0, 2].long().sum()) for epoch in range(20)}
    assert depth_sums == set(make_depth_video(0).sum(axis=(1, 2)).tolist())
