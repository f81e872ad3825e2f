"""SHREC 2017's raw and preprocessed files."""

import tarfile

import numpy as np
import pytest
import torch
from PIL import Image

from datamodules import SHREC2017
from motionfold.datasets.shrec import TEST_SUBJECTS
from motionfold.errors import InputError
from tests.helpers.datamodules import load_test_batches

VIDEO_PATH = "gesture_3/finger_2/subject_5/essai_1"
POINTLSTM_OPTIONS = {"frames": 32, "points": 256, "whole_video": True, "normalization": "image"}


def write_raw_video(root, name_format="{}_depth.png"):
    """Write 12 frames. Frame i has a hand at depth 500 + i, and three other regions."""
    directory = root / "HandGestureDataset_SHREC2017" / VIDEO_PATH
    directory.mkdir(parents=True)
    for frame_index in range(12):
        image = np.zeros((480, 640), np.uint16)
        image[100:120, 300:330] = 500 + frame_index
        image[140:146, 300:306] = 700  # A smaller region inside the box.
        image[110, 310] = 9000  # An outlier inside the hand.
        image[400:, :20] = 2000  # Background outside the box.
        Image.fromarray(image).save(directory / name_format.format(frame_index))
    boxes = "".join(f"{frame_index} 290 90 50 70\r\n" for frame_index in range(12))
    (directory / "general_informations.txt").write_text(boxes)
    return directory


def write_processed_video(root):
    table = np.random.default_rng(len(root.name)).integers(1, 480, (32, 256, 8))
    (root / VIDEO_PATH).mkdir(parents=True)
    np.save(root / VIDEO_PATH / "pts_label.npy", table)
    return table


@pytest.mark.parametrize("name_format", ["{}_depth.png", "depth_{}.png"])
def test_raw_reader_keeps_hand_of_32_evenly_spaced_frames(tmp_path, name_format):
    write_raw_video(tmp_path, name_format)
    store = SHREC2017(root=str(tmp_path)).store
    columns, rows, depths = store.get_video_points(0).reshape(32, 256, 3).T
    assert (depths == 500 + np.arange(32) * 12 // 32).all()
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == (300, 329, 100, 119)


def test_raw_reader_keeps_background_without_hand_box(tmp_path):
    (write_raw_video(tmp_path) / "general_informations.txt").unlink()
    store = SHREC2017(root=str(tmp_path), hand_box=False).store
    assert (store.get_video_points(0)[:, 2] == 2000).mean() > 0.5
    with pytest.raises(InputError, match=r"general_informations\.txt cannot be opened"):
        SHREC2017(root=str(tmp_path)).prepare_data()


def test_raw_reader_reports_missing_frame(tmp_path):
    (write_raw_video(tmp_path) / "4_depth.png").unlink()
    with pytest.raises(InputError, match="lacks frame 4"):
        SHREC2017(root=str(tmp_path)).prepare_data()


@pytest.mark.parametrize("hand_box", [True, False])
def test_processed_reader_matches_pointlstm_input(tmp_path, hand_box):
    background_table = write_processed_video(tmp_path / "BackgroundSHREC2017_")
    hand_table = write_processed_video(tmp_path / "Processed_SHREC2017")
    datamodule = SHREC2017(root=str(tmp_path), hand_box=hand_box, **POINTLSTM_OPTIONS)
    (batch,) = load_test_batches(datamodule)
    pixels = (hand_table if hand_box else background_table)[..., :3]
    centered = pixels - pixels.mean(axis=(0, 1))
    expected = torch.from_numpy(centered / [120, 160, centered[..., 2].std()])
    assert torch.cdist(batch.clips[0].double(), expected).amin(dim=1).max() < 1e-5
    assert batch.labels.tolist() == [2 * (3 - 1) + 2 - 1]
    assert SHREC2017(root=str(tmp_path), classes=14).splits["test"] == {0: 2}


def test_splits_and_labels_match_official_lists(real_data, tmp_path):
    with tarfile.open(real_data("shrec2017") / "shrec2017_sample.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    datamodule = SHREC2017(root=str(tmp_path))
    actual = {
        datamodule.store.videos[video_index].name: (split, label)
        for split, labels in datamodule.splits.items()
        for video_index, label in labels.items()
    }
    official = {}
    for split, test_count in (("train", 0), ("test", 840)):
        rows = np.loadtxt(next(tmp_path.rglob(f"{split}_gestures.txt")), int)
        assert np.isin(rows[:, 2], TEST_SUBJECTS).sum() == test_count
        official |= {"g{:02}_f{}_s{:02}_e{:02}".format(*row): (split, row[5] - 1) for row in rows}
    assert len(actual) == 107
    assert actual.items() <= official.items()
