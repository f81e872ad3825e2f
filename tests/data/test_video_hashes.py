"""The content hashes of videos, and the detection of changed source files."""

import json
import os
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from datamodules import HOI4D, SHREC2017, CustomPoints, CustomSkeletons, Mixture, MSRAction3D
from motionfold.data.store import lookup
from motionfold.data.transforms.preprocessing import PreprocessingConfig
from motionfold.data.video_hashes import HashedFrames
from motionfold.datasets import hoi4d
from motionfold.datasets.synthetic.depth import write_hoi4d
from motionfold.errors import InputError
from tests.datasets import test_ntu_depth as ntu
from tests.datasets import test_shrec as shrec
from tests.helpers.custom_files import write_custom_dataset
from tests.helpers.msr_files import make_depth_video, write_dataset, write_video

FRAMES = np.arange(1, 37, dtype=np.float32).reshape(3, 4, 3)
HOI4D_SIZES = {"num_subjects": 1, "num_repetitions": 1, "num_frames": 30, "num_points": 16}


def hash_frames(frames):
    return HashedFrames(frames).compute_hash()


def get_decoded_hashes(datamodule):
    return [hashes.decoded for hashes in datamodule.store.hashes]


def open_manifest(directory, video_paths, **kwargs):
    path = directory / "listing.csv"
    path.write_text("path,label\n" + "".join(f"{video_path},a\n" for video_path in video_paths))
    return CustomPoints(root=str(path), frames=2, points=8, **kwargs)


def convert_to_earlier_store(store):
    """Remove the hashes from the manifest of `store`, and return their value."""
    path = store.directory / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["hashes"]
    path.write_text(json.dumps(manifest))
    return store.hashes


def test_hash_is_stable_across_releases():
    assert hash_frames(FRAMES) == "816e6c8bb58205d9"


def test_hash_ignores_representation():
    padded_frames = [np.vstack([frame[::-1], [[0, -0.0, 0]]]) for frame in FRAMES]
    gapped_frames = [np.empty((0, 3)), FRAMES[0], FRAMES[0], FRAMES[1], np.zeros((4, 3)), FRAMES[2]]
    for frames in (FRAMES.astype(np.uint16), FRAMES.astype(">f8"), padded_frames, gapped_frames):
        assert hash_frames(frames) == hash_frames(FRAMES)


def test_hash_depends_on_every_coordinate_and_on_frame_order():
    variants = [FRAMES, FRAMES[::-1], FRAMES[:2], FRAMES[..., ::-1], -FRAMES]
    for index in np.ndindex(FRAMES.shape):
        variants.append(FRAMES.copy())
        variants[-1][index] = np.nextafter(FRAMES[index], np.inf)
    swapped_depths = FRAMES.copy()
    swapped_depths[0, :2, 2] = FRAMES[0, 1::-1, 2]
    variants.append(swapped_depths)
    assert len(set(map(hash_frames, variants))) == len(variants)


def test_msr_video_has_same_hash_through_manifest_with_any_options(tmp_path):
    depth_video = make_depth_video(6)
    mat_path = write_video(tmp_path / "msr", "a01_s01_e01", depth_video)
    npz_path = write_video(tmp_path / "msr", "a02_s01_e01", make_depth_video(seed=1), "npz")
    bin_path = write_video(tmp_path / "other", "renamed", depth_video, "bin")
    mat_hash, npz_hash = get_decoded_hashes(MSRAction3D(root=str(tmp_path / "msr")))
    cleanup = PreprocessingConfig(unit=0.01, depth_range=(3, 5), fps=30, resample_fps=10)
    expected = [mat_hash, npz_hash, mat_hash]
    paths = [mat_path, npz_path, bin_path]
    assert get_decoded_hashes(open_manifest(tmp_path, paths)) == expected
    limited = open_manifest(tmp_path, paths, stored_points=8, cleanup=cleanup)
    assert get_decoded_hashes(limited) == expected


@pytest.mark.parametrize("write_files", [ntu.write_directories, ntu.write_npz_files])
def test_ntu_video_has_same_hash_through_manifest(tmp_path, write_files):
    datamodule = ntu.create_datamodule(write_files(tmp_path), points=8, stored_points=8)
    path = next(tmp_path.rglob(f"{ntu.VIDEO_NAMES[0]}*"))
    manifest = open_manifest(tmp_path, [path], camera=(365, 365, 256, 212))
    assert get_decoded_hashes(manifest) == get_decoded_hashes(datamodule)[:1]


@pytest.mark.parametrize("is_raw", [True, False])
def test_shrec_video_has_same_hash_through_manifest(tmp_path, is_raw):
    if is_raw:
        path = shrec.write_raw_video(tmp_path)
    else:
        shrec.write_processed_video(tmp_path)
        path = tmp_path / shrec.VIDEO_PATH / "pts_label.npy"
    manifest = open_manifest(tmp_path, [path], camera=(464, 464, 320, 240))
    assert get_decoded_hashes(manifest) == get_decoded_hashes(SHREC2017(root=str(tmp_path)))


@pytest.mark.parametrize("file_format", ["mat", "bin"])
def test_training_video_under_test_name_is_rejected(tmp_path, file_format):
    write_dataset(tmp_path)
    write_video(tmp_path, "a01_s08_e01", make_depth_video(6, seed=11), file_format)
    with pytest.raises(InputError, match=r"a01_s01_e01 \(train\) and a01_s08_e01 \(test\)"):
        MSRAction3D(root=str(tmp_path)).prepare_data()


def test_mixture_rejects_test_video_in_manifest(tiny_msr, tmp_path):
    manifest = open_manifest(tmp_path, [tiny_msr / "a01_s06_e01_sdepth.mat"], test_share=0)
    mixture = Mixture([MSRAction3D(root=str(tiny_msr), frames=2, points=8), manifest])
    with pytest.raises(InputError, match="held-out videos of another, such as a01_s06_e01"):
        mixture.prepare_data()


def rewrite_ntu_frame(root, frame_number):
    """Change a PNG in place, which does not change the signature of its directory."""
    path = root / ntu.DEPTH_DIRECTORY / ntu.VIDEO_NAMES[0] / f"MDepth-{frame_number:08}.png"
    Image.fromarray(ntu.make_depth_video(seed=9)[0]).save(path)


def open_ntu_store(root, checks_all_files=False):
    datamodule = ntu.create_datamodule(root / "data", cache_dir=str(root / "cache"))
    if checks_all_files:
        datamodule.enable_full_file_check()
    return datamodule.store


@pytest.mark.parametrize(
    ("frame_number", "checks_all_files"), [(1, False), (3, False), (2, True)], ids=str
)
@pytest.mark.parametrize("is_earlier_release", [False, True])
def test_ntu_frame_rewritten_in_place_builds_new_store(
    tmp_path, frame_number, checks_all_files, is_earlier_release
):
    root = ntu.write_directories(tmp_path / "data")
    old_store = open_ntu_store(tmp_path)
    directory = old_store.directory
    if is_earlier_release:
        convert_to_earlier_store(old_store)
        contents = ntu.create_datamodule(root).find(root)
        prefix = lookup.make_store_prefix(old_store.dataset_name, root)
        name = f"{prefix}-{lookup._compute_listing_version(contents)}"
        directory = directory.rename(directory.with_name(name))
    assert open_ntu_store(tmp_path, checks_all_files).directory == directory

    rewrite_ntu_frame(root, frame_number)
    new_store = open_ntu_store(tmp_path, checks_all_files)
    assert new_store.hashes[0] != old_store.hashes[0]
    assert new_store.hashes[1] == old_store.hashes[1]
    assert open_ntu_store(tmp_path).directory == new_store.directory


def test_opening_ntu_store_checks_two_frames_per_video_without_listing(tmp_path, monkeypatch):
    ntu.write_directories(tmp_path / "data")
    open_ntu_store(tmp_path)
    checked_paths = []
    get_file_signature = lookup.get_file_signature

    def record_signature(path):
        checked_paths.append(str(path))
        return get_file_signature(path)

    monkeypatch.setattr(lookup, "get_file_signature", record_signature)
    monkeypatch.delattr(lookup, "_list_file_names")
    open_ntu_store(tmp_path)
    frame_suffixes = [path[-5:] for path in checked_paths if path.endswith(".png")]
    assert frame_suffixes == ["1.png", "3.png"] * 2


def test_earlier_standard_store_gets_same_hashes_without_sources(tmp_path):
    root = write_dataset(tmp_path / "data")
    depth_video = make_depth_video(6, seed=99)
    depth_video[[0, 3]] = 0  # The store repeats other frames instead.
    write_video(root, "a03_s01_e01", depth_video)
    store = MSRAction3D(root=str(root)).store
    expected = convert_to_earlier_store(store)
    manifest_bytes = (store.directory / "manifest.json").read_bytes()
    shutil.rmtree(root)
    assert MSRAction3D(root=str(root), stage_dir=str(tmp_path / "stage")).store.hashes == expected
    assert (store.directory / "manifest.json").read_bytes() == manifest_bytes


def test_earlier_custom_store_is_reused_with_hashes_of_its_sources(tmp_path):
    options = {
        "root": str(write_custom_dataset(tmp_path, "csv")),
        "cleanup": PreprocessingConfig(unit=0.5),
    }
    store = CustomSkeletons(**options).store
    expected = convert_to_earlier_store(store)
    reopened_store = CustomSkeletons(**options).store
    assert (reopened_store.directory, reopened_store.hashes) == (store.directory, expected)


def test_hoi4d_identity_follows_content(tmp_path, monkeypatch):
    write_hoi4d(tmp_path, **HOI4D_SIZES)

    def compute_hashes():
        datamodule = HOI4D(root=str(tmp_path), points=8, held_out=2)
        return datamodule.compute_dataset_hash(), datamodule.compute_split_hash("train")

    hashes = [compute_hashes()]
    with monkeypatch.context() as patch:
        patch.setattr(hoi4d, "_compute_hashes", lambda path: pytest.fail("hashed again"))
        assert compute_hashes() == hashes[0]
    os.utime(tmp_path / "train1.h5", (1, 1))
    assert compute_hashes() == hashes[0]
    for key in ("pcd", "label"):
        with h5py.File(tmp_path / "train1.h5", "r+") as file:
            file[key][0, 3] = (file[key][0, 3] + 1) % 19
        hashes.append(compute_hashes())
    assert [len(set(values)) for values in zip(*hashes, strict=True)] == [3, 3]


def test_hoi4d_rejects_training_video_in_held_out_file(tmp_path):
    write_hoi4d(tmp_path, **HOI4D_SIZES)
    shutil.copy(tmp_path / "train1.h5", tmp_path / "train9.h5")
    with pytest.raises(InputError, match=r"\(val\) are the same video"):
        HOI4D(root=str(tmp_path), points=8, held_out=1).prepare_data()
