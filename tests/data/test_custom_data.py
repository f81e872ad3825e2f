"""Formats, manifests and splits of custom data."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from datamodules import CustomPoints, CustomSkeletons
from motionfold.data.transforms.preprocessing import PreprocessingConfig
from motionfold.datasets.custom.frame_labels import read_frame_labels
from motionfold.datasets.custom.listing import list_videos
from motionfold.datasets.formats import list_frame_files
from motionfold.errors import InputError
from tests.helpers.custom_files import write_custom_dataset, write_custom_video
from tests.helpers.msr_files import back_project_video, make_depth_video

pytestmark = pytest.mark.usefixtures("empty_working_directory")

MANIFEST = "path,label,subject\nwave/ann.npy,wave,1\nclap/bo.npy,clap,2\n"


def create_point_datamodule(root, **kwargs):
    return CustomPoints(root=str(root), frames=4, points=32, **kwargs)


def get_subjects(datamodule, split):
    return {Path(name).stem for name in datamodule.get_video_names(split)}


@pytest.mark.parametrize(
    "file_format", ["ply", "ply text", "pcd", "pcd text", "png", "npy", "npy frames"]
)
def test_store_has_same_frames_for_every_file_format(file_format):
    write_custom_video(Path("data/wave/video"), file_format, seed=3)
    store = create_point_datamodule("data", camera=(280, 280, 160, 120)).store
    assert (store.videos[0].label, store.lengths.tolist()) == ("wave", [12])
    expected_frames = back_project_video(make_depth_video(12, seed=3, pixel_count=80))
    for frame_index, expected in enumerate(expected_frames):
        actual = store.get_frame_points(0, frame_index)
        np.testing.assert_allclose(np.sort(actual, 0), np.sort(expected, 0) / 1000, rtol=1e-5)


def test_list_frame_files_sorts_timestamps_and_rejects_mixed_sequences():
    directory = Path("video")
    directory.mkdir()
    for stem in ("9.5", "10.25", "10.5", "10.125"):
        (directory / f"{stem}.pcd").touch()
    assert [path.stem for path in list_frame_files(directory)] == ["9.5", "10.125", "10.25", "10.5"]
    (directory / "background.pcd").touch()
    with pytest.raises(InputError, match="mixes frames"):
        list_frame_files(directory)


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST.replace(",", ";"),
        MANIFEST.replace(",", "\t"),
        "\ufeff" + MANIFEST.replace("\n", "\r\n"),
        MANIFEST.replace("\n", "\r"),
        "My videos, by path,,\n,,\n" + MANIFEST.replace("\n", "\n,,\n\n"),
        "sep=;\n" + MANIFEST.replace(",", ";"),
        MANIFEST.replace("/", "\\").replace("ann", "ANN").replace("path,label", "Path, LABEL "),
        MANIFEST.replace("wave/", "C:\\Users\\me\\data\\wave\\")
        .replace(",1", ",01")
        .replace(",2", ",2.0"),
        'notes,"Subject","File","Class"\n"a, b",1,"wave/ann.npy",wave\n,2,./clap/bo.npy,clap',
    ],
)
def test_list_videos_accepts_spreadsheet_manifest_dialects(text):
    root = write_custom_dataset(Path("data"), "npy")
    (root / "manifest.csv").write_bytes(text.encode())
    entries = list_videos(root, skeletons=False)
    assert [(entry.name, entry.label, entry.subject) for entry in entries] == [
        ("clap/bo.npy", "clap", "2"),
        ("wave/ann.npy", "wave", "1"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wave/ann.npy,wave", "no header with a 'path' column"),
        (MANIFEST + "wave/zed.npy,wave,3", "row 4: 'wave/zed.npy' does not exist"),
        (MANIFEST + "wave/ann.npy,wave,3", "row 4 duplicates"),
        (MANIFEST + "wave/cy.npy,wave,", "row 4 has no subject"),
        (MANIFEST + "wave/cy.npy,wave, slowly,3", "row 4: expected at most 3 fields"),
        (MANIFEST + "manifest.csv,wave,3", "row 4: .*not a point cloud"),
        ("path,split\nwave/ann.npy,later", "row 2: split must be .* got 'later'"),
        ("path,subject,split\nwave/ann.npy,a,train\nclap/ann.npy,A,test", "Subject a is in both"),
        ("path,split\nwave/ann.npy,train\nwave/copy.npy,test", "are the same video"),
        ('path,label,notes\nwave/ann.npy,wave,"fast\nclap/bo.npy,clap,\n', "closing quote"),
        ("path,label\nD:\\rec\\zed\\manifest.csv,wave", "row 2: .* does not exist"),
        (MANIFEST.encode("utf-16"), "Save it as CSV UTF-8"),
    ],
)
def test_prepare_data_reports_cause_of_invalid_manifest(text, message):
    write_custom_dataset(Path("data"), "npy")
    shutil.copy("data/wave/ann.npy", "data/wave/copy.npy")
    Path("data/manifest.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(InputError, match=message):
        create_point_datamodule("data/manifest.csv").prepare_data()


def test_subject_protocol_samples_disjoint_subjects_for_each_fold():
    root = write_custom_dataset(Path("data"), "csv")
    distinct_test_splits = set()
    for fold in range(6):
        datamodule = CustomSkeletons(
            root=str(root), test_share=0.5, repeats=6, fold=fold, seed=fold
        )
        train_subjects = get_subjects(datamodule, "train")
        test_subjects = get_subjects(datamodule, "test")
        assert len(train_subjects) == len(test_subjects) == 2
        assert train_subjects.isdisjoint(test_subjects)
        distinct_test_splits.add(frozenset(test_subjects))
    assert len(distinct_test_splits) > 1


def test_sample_protocol_stratifies_by_class():
    root = write_custom_dataset(Path("data"), "csv")
    datamodule = CustomSkeletons(root=str(root), test_share=0.5, protocol="sample")
    assert sorted(datamodule.splits["test"].values()) == [0, 0, 1, 1]


def test_subject_pattern_extracts_subjects_from_paths():
    root = write_custom_dataset(Path("data"), "csv")
    (root / "manifest.csv").unlink()
    datamodule = CustomSkeletons(root=str(root), subject_pattern=r"/(\w+)\.", test_subjects=["Bo"])
    assert datamodule.class_names == ["clap", "wave"]
    assert datamodule.get_video_names("test") == ["clap/bo.csv", "wave/bo.csv"]


def test_resampling_applies_to_frame_labels():
    datamodule = create_point_datamodule(
        write_custom_dataset(Path("data"), "npy"),
        cleanup=PreprocessingConfig(fps=30, resample_fps=15),
        labels_frames=True,
        test_share=0,
    )
    frame_labels = [datamodule.class_names[label] for label in datamodule.splits["train"][0]]
    assert frame_labels == ["rest"] * 2 + ["clap"] * 4


def test_resampling_requires_source_frame_rate():
    root = write_custom_dataset(Path("data"), "npy")
    with pytest.raises(InputError, match="fps column"):
        create_point_datamodule(root, cleanup=PreprocessingConfig(resample_fps=15)).prepare_data()


def test_skeleton_store_matches_joints_by_name_and_persists_names():
    Path("data/wave").mkdir(parents=True)
    Path("data/manifest.json").write_text("{}")
    Path("data/wave/1.csv").write_text("a_x,a_y,a_z,b_x,b_y,b_z\n1,2,3,4,5,6")
    Path("data/wave/2.csv").write_text("B X,B Y,B Z,A X,A Y,A Z\n4,5,7,1,2,3")
    store = CustomSkeletons(root="data").store
    assert store.get_video_points(1).tolist() == [[1, 2, 3], [4, 5, 7]]
    Path("data/wave/3.csv").write_text("a_x,a_y,a_z,c_x,c_y,c_z\n1,2,3,4,5,6")
    with pytest.raises(InputError, match="has the joints a, c, expected a, b"):
        CustomSkeletons(root="data").prepare_data()
    shutil.rmtree("data")
    assert CustomSkeletons(root="data").reader_config.joint_names == ("a", "b")


def test_directory_layout_defines_classes_only_if_unambiguous():
    for seed, name in enumerate(["wave/train/a", "wave/test/c", "clap/train/a"]):
        write_custom_video(Path("parent/data", name), "npy", seed)
    Path("parent/data/wave/test/b.png").touch()
    entries = list_videos(Path("parent/data"), skeletons=False)
    assert [(entry.label, entry.split) for entry in entries] == [
        ("clap", "train"),
        ("wave", "test"),
        ("wave", "train"),
    ]
    with pytest.raises(InputError, match="nested too deeply"):
        list_videos(Path("parent"), skeletons=False)
    shutil.rmtree("parent/data/clap")
    with pytest.raises(InputError, match="only the class 'wave'"):
        create_point_datamodule("parent/data").require_labels()


def test_read_frame_labels_accepts_only_frame_numbers_as_first_column():
    path = Path("labels.csv")
    path.write_text("frame,label\n0,rest\n1,rest\n2,wave\n")
    assert read_frame_labels(path, PreprocessingConfig()) == (("rest", 2), ("wave", 1))
    path.write_text("0.1,rest\n0.2,wave\n")
    with pytest.raises(InputError, match="several columns"):
        read_frame_labels(path, PreprocessingConfig())
