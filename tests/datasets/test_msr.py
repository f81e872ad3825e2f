"""MSR-Action3D's depth files."""

import os
import shutil

import numpy as np
import pytest
import torch
from scipy.io import loadmat, savemat

from datamodules import MSRAction3D
from motionfold.errors import InputError
from tests.helpers.datamodules import get_subjects, load_test_batches
from tests.helpers.msr_files import (
    FILE_FORMATS,
    back_project_video,
    make_depth_video,
    write_clouds,
    write_dataset,
    write_video,
)

VIDEO_NAME = "a03_s06_e01"


def create_datamodule(root, **kwargs):
    return MSRAction3D(root=str(root), **{"frames": 4, "points": 16, **kwargs})


def get_preparation_error(root):
    with pytest.raises(InputError) as error_info:
        create_datamodule(root).prepare_data()
    assert "\n" not in str(error_info.value)
    return str(error_info.value)


def sort_points(points):
    points = np.asarray(points, np.float32)
    return points[np.lexsort(points.round(2).T)]


@pytest.mark.parametrize("file_format", FILE_FORMATS)
def test_reader_matches_published_back_projection(tmp_path, file_format):
    depth_video = make_depth_video(frame_count=12)  # Over 10, to require a numeric file order.
    write_video(tmp_path / "any" / "depth", VIDEO_NAME, depth_video, file_format)
    clouds = back_project_video(depth_video)
    for frame_index in (0, 2, 11):
        expected = clouds[frame_index]
        datamodule = create_datamodule(
            tmp_path, frames=12, points=len(expected), normalization="fixed"
        )
        (batch,) = load_test_batches(datamodule)
        actual = batch.clips[0, frame_index]
        np.testing.assert_allclose(sort_points(actual), sort_points(expected), atol=1e-3)
    assert datamodule.class_names[batch.labels[0]] == "hammer"


def test_scan_ignores_duplicates_unrelated_files_and_letter_case(tmp_path):
    (expected,) = load_test_batches(create_datamodule(write_dataset(tmp_path / "reference")))
    root = tmp_path / "mixed"
    bin_directory = write_dataset(root / "Depth", "bin")
    write_dataset(root / "converted", "npz")
    (bin_directory / "a01_s06_e01_sdepth.bin").unlink()
    (bin_directory / "a02_s06_e01_sdepth.bin").rename(bin_directory / "A02_S06_E01_SDEPTH.BIN")
    shutil.copytree(bin_directory, root / "copy")
    (bin_directory / "__MACOSX").mkdir()
    for name in ("._a01_s07_e01_sdepth.bin", "__MACOSX/a01_s08_e01_sdepth.bin", "Thumbs.db"):
        (bin_directory / name).write_bytes(b"invalid")
    (bin_directory / "loop").symlink_to(bin_directory)
    (actual,) = load_test_batches(create_datamodule(root))
    assert actual.split == expected.split
    torch.testing.assert_close(actual._replace(split=None), expected._replace(split=None))


def test_scan_rejects_differing_copies(tmp_path):
    for seed in (0, 1):
        write_video(tmp_path / str(seed), VIDEO_NAME, make_depth_video(seed=seed))
    assert "different copies" in get_preparation_error(tmp_path)


@pytest.mark.parametrize("file_format", FILE_FORMATS)
@pytest.mark.parametrize("size_fraction", [0, 0.01, 0.5, 0.95])
def test_preparation_reports_truncated_file(tmp_path, file_format, size_fraction):
    path = write_video(tmp_path, VIDEO_NAME, make_depth_video(), file_format)
    if file_format == "frames":
        path /= "3.npz"
    os.truncate(path, int(size_fraction * path.stat().st_size))
    assert get_preparation_error(tmp_path).startswith(str(path))


def test_preparation_reports_all_corrupt_files_together(tmp_path):
    corrupt_paths = sorted(write_dataset(tmp_path).iterdir())[::4]
    for path in corrupt_paths:
        path.write_text("<html>Not found</html>" * 10)
    message = get_preparation_error(tmp_path)
    assert all(str(path) in message for path in corrupt_paths)


def test_bin_reader_rejects_header_that_mismatches_file_size(tmp_path):
    np.array([2**31, 320, 240, 0], "<u4").tofile(tmp_path / f"{VIDEO_NAME}_sdepth.bin")
    assert "but its header" in get_preparation_error(tmp_path)


def test_preparation_reports_missing_frame(tmp_path):
    (write_video(tmp_path, VIDEO_NAME, make_depth_video(), "frames") / "2.npz").unlink()
    assert "lacks frame 2.npz" in get_preparation_error(tmp_path)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("file_format", ["mat", "npz"])
def test_preparation_reports_frame_with_non_finite_value(tmp_path, file_format, value):
    depth_video = make_depth_video().astype(float)
    depth_video[3, 5, 5] = value
    path = write_video(tmp_path, VIDEO_NAME, depth_video, file_format)
    assert f"{path}, frame 3" in get_preparation_error(tmp_path)


def test_preparation_reports_missing_matlab_variable(tmp_path):
    savemat(tmp_path / f"{VIDEO_NAME}_sdepth.mat", {"d_depth": np.ones((2, 2))})
    assert "no variable 'depth'" in get_preparation_error(tmp_path)


def test_preparation_repairs_and_counts_empty_frames(tmp_path):
    depth_video = make_depth_video(6)
    depth_video[[0, 3, 4]] = 0
    write_video(tmp_path, VIDEO_NAME, depth_video)
    store = create_datamodule(tmp_path).store
    assert store.repaired_frame_count == 3
    point_counts = [len(store.get_frame_points(0, frame_index)) for frame_index in range(6)]
    assert point_counts == [41, 41, 42, 42, 42, 45]


def test_preparation_rejects_video_without_points(tmp_path):
    write_video(tmp_path, VIDEO_NAME, 0 * make_depth_video())
    assert "no points in any frame" in get_preparation_error(tmp_path)


def test_npz_reader_does_not_execute_pickled_code(tmp_path):
    marker_directory = tmp_path / "executed"

    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(marker_directory),)

    write_clouds(tmp_path / f"{VIDEO_NAME}_sdepth.npz", [DirectoryCreator()])
    assert "only arrays are loaded" in get_preparation_error(tmp_path)
    assert not marker_directory.exists()


def test_scan_reports_missing_empty_and_archived_root(tmp_path):
    assert "is not a directory" in get_preparation_error(tmp_path / "absent")
    assert "contains no files like" in get_preparation_error(tmp_path)
    (tmp_path / "Depth.rar").touch()
    assert f"Extract {tmp_path / 'Depth.rar'}" in get_preparation_error(tmp_path)


def test_splits_have_disjoint_subjects(tmp_path):
    datamodule = create_datamodule(write_dataset(tmp_path), validation_subjects=[2])
    subjects = {split: get_subjects(datamodule, split) for split in datamodule.splits}
    assert subjects == {"train": {1, 3}, "val": {2}, "test": {6, 7}}
    with pytest.raises(InputError, match=r"Choose from \[1, 2, 3\]"):
        create_datamodule(tmp_path, validation_subjects=[6]).describe_splits()


def test_drop_short_videos_applies_only_to_training_split(tmp_path):
    write_video(write_dataset(tmp_path), "a03_s01_e01", make_depth_video(3))
    assert len(create_datamodule(tmp_path).splits["train"]) == 7
    splits = create_datamodule(tmp_path, drop_short_videos=True).splits
    assert (len(splits["train"]), len(splits["test"])) == (6, 4)


def test_store_matches_real_msr_files(real_data):
    root = real_data("msr-action3d")
    datamodule = MSRAction3D(root=str(root))
    store = datamodule.store
    paths = sorted(root.rglob("*_sdepth.mat"))
    assert [video.name for video in store.videos] == [path.name[:11] for path in paths]
    assert len(datamodule.splits["test"]) == sum(int(path.name[5:7]) > 5 for path in paths)
    image = loadmat(paths[-1])["depth"][:, :, -1]
    u, v, z = store.get_frame_points(len(paths) - 1, store.lengths[-1] - 1).T
    assert len(z) == np.count_nonzero(image)
    assert (image[v, u] == z).all()
