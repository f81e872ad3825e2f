"""The hooks through which a subclass defines or changes a dataset."""

import importlib
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from datamodules import CustomSkeletons, MSRAction3D
from datamodules.points import PointDataModule
from datamodules.skeletons import SkeletonDataModule
from motionfold.data.sources import Contents, Source, Video
from tests.helpers.datamodules import get_subjects, load_test_clips
from tests.helpers.skeleton_files import make_poses


def find_sources(root):
    sources = []
    for path in sorted(root.glob("*.npy")):
        label, subject = path.stem.split("_")
        video = Video(path.stem, label, int(subject))
        sources.append(Source(video, (path,), partial(np.load, path)))
    return sources


class LabPoints(PointDataModule):
    name = "lab"
    title = "Lab point clouds"
    class_names = ("wave", "clap")

    def find(self, root):
        return Contents(find_sources(root))

    def test_videos(self, videos):
        return [video.subject == 2 for video in videos]


class LabSkeletons(SkeletonDataModule):
    name = "lab-skeletons"
    title = "Lab skeletons"
    class_names = ("wave", "clap")
    joints = 5
    left_right = ((1, 2),)

    def find(self, root):
        return Contents(find_sources(root), skeletons=True)

    def test_videos(self, videos):
        return [video.subject == 2 for video in videos]


@pytest.fixture
def lab_root(tmp_path):
    for seed, name in enumerate(["clap_1", "clap_2", "wave_1", "wave_2"]):
        np.save(tmp_path / f"{name}.npy", make_poses(4, 5, seed))
    return str(tmp_path)


@pytest.mark.parametrize("create_datamodule", [partial(LabPoints, points=5), LabSkeletons])
def test_subclass_hooks_define_dataset(lab_root, create_datamodule):
    datamodule = create_datamodule(root=lab_root, frames=4)
    assert datamodule.splits == {"train": {0: 1, 2: 0}, "val": {}, "test": {1: 1, 3: 0}}
    assert load_test_clips(datamodule).shape == (2, 4, 5, 3)
    assert datamodule.reader_config.dataset_name == datamodule.name


def test_overridden_hooks_change_builtin_dataset(tiny_msr):
    class HighArmWave(MSRAction3D):
        def find(self, root):
            contents = super().find(root)
            sources = [source for source in contents.sources if source.video.name < "a02"]
            return replace(contents, sources=sources)

        def test_videos(self, videos):
            return [video.subject == 1 for video in videos]

    datamodule = HighArmWave(root=str(tiny_msr))
    assert datamodule.get_video_names("test") == ["a01_s01_e01"]
    assert get_subjects(datamodule, "train") == {2, 3, 6, 7}


def test_overridden_test_videos_changes_custom_dataset(lab_root):
    class FixedSplit(CustomSkeletons):
        def test_videos(self, videos):
            return [video.name == "wave_1.npy" for video in videos]

    assert FixedSplit(root=lab_root).get_video_names("test") == ["wave_1.npy"]


EDITED_READER_SOURCE = """
from functools import partial

import numpy as np

from datamodules.points import PointDataModule
from motionfold.data.sources import Contents, Source, Video


def read_video(path):
    return np.full_like(np.load(path), {value})


class Lab(PointDataModule):
    name = title = "edited"

    def find(self, root):
        path = root / "clap_1.npy"
        return Contents([Source(Video("clap_1", "clap", 1), (path,), partial(read_video, path))])
"""


def test_edited_reader_builds_new_store(lab_root, tmp_path, monkeypatch):
    for value in (1, 2):
        module_directory = tmp_path / f"version_{value}"
        module_directory.mkdir()
        (module_directory / "edited_reader.py").write_text(EDITED_READER_SOURCE.format(value=value))
        monkeypatch.syspath_prepend(module_directory)
        store = importlib.import_module("edited_reader").Lab(root=lab_root, points=5).store
        del sys.modules["edited_reader"]
        assert (store.get_video_points(0) == value).all()
