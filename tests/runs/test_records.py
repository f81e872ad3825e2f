"""The records of runs and sweeps."""

from dataclasses import replace

import pytest
import torch

from motionfold.errors import InputError
from motionfold.runs.checkpoints import CheckpointMetadata, PretrainingOrigin, read_checkpoint
from motionfold.runs.records import read_record
from motionfold.runs.sweeps import SweepRecord
from motionfold.utils.hashing import compute_digest


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "corrupt"), ("[]", "corrupt"), ('{"format": 2}', "version is 2, expected at most 1")],
)
def test_read_record_rejects_corrupt_or_newer_file(tmp_path, content, message):
    path = tmp_path / "metrics.json"
    path.write_text(content)
    with pytest.raises(InputError, match=message):
        read_record(path)


@pytest.mark.parametrize(
    ("checkpoint", "message"),
    [({}, "not a motionfold checkpoint"), ({"motionfold": {"format": 2}}, "newer motionfold")],
)
def test_read_checkpoint_rejects_foreign_or_newer_file(tmp_path, checkpoint, message):
    path = tmp_path / "last.ckpt"
    torch.save(checkpoint, path)
    with pytest.raises(InputError, match=message):
        read_checkpoint(path)


def test_read_checkpoint_accepts_missing_metadata_only_on_request(tmp_path):
    path = tmp_path / "last.ckpt"
    torch.save({"state_dict": {}}, path)
    assert read_checkpoint(path, require_metadata=False) == {"state_dict": {}}
    with pytest.raises(InputError, match="not a motionfold checkpoint"):
        read_checkpoint(path)


def test_seen_video_hashes_include_pretraining_videos():
    origin = PretrainingOrigin(
        path="run",
        experiment_hash="",
        geometry={},
        tensor_count=0,
        video_hashes=["c", "b"],
        weights_hash="",
    )
    metadata = CheckpointMetadata(
        config_yaml="",
        training_video_names=["first", "second"],
        training_video_hashes=["b", "a"],
        pretraining_origin=origin,
    )
    assert metadata.get_seen_video_hashes() == ["a", "b", "c"]


def test_seen_video_hashes_fall_back_to_video_names():
    metadata = CheckpointMetadata(config_yaml="", training_video_names=["first"])
    assert metadata.get_seen_video_hashes() == [compute_digest("first")]


def test_sweep_record_detects_changed_data_and_weights_but_not_new_runs():
    saved = SweepRecord(["fold0-seed0"], {"data.frames": 4}, "data1", "weights1")
    assert SweepRecord.from_dict(saved.to_dict()) == saved
    current = replace(saved, run_names=["fold0-seed1"])
    assert saved.find_changes(current, "data1".__eq__) == []
    current = replace(saved, data_version="data2", pretrained_weights_hash="weights2")
    expected = ["the dataset's files", "the pre-trained weights"]
    assert saved.find_changes(current, "data2".__eq__) == expected


def test_sweep_record_compares_hashes_instead_of_store_version():
    saved = SweepRecord([], {}, "data1", dataset_hash="content1", source_hashes={"a.B": "source1"})
    assert SweepRecord.from_dict(saved.to_dict()) == saved
    assert saved.find_changes(replace(saved, data_version="data2"), "data2".__eq__) == []
    current = replace(saved, dataset_hash="content2", source_hashes={"a.B": "source2"})
    expected = ["the dataset's files", "the source code of a.B"]
    assert saved.find_changes(current, "data1".__eq__) == expected
