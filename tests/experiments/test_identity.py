"""Runs, sweeps, reports and exports identify their data and code by content."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from lightning import Callback

import motionfold
from motionfold.errors import InputError
from motionfold.inference import export_format
from motionfold.reports.report import load_report
from motionfold.runs.checkpoints import (
    CorruptCheckpointError,
    find_latest_valid_checkpoint,
    read_checkpoint,
)
from motionfold.runs.sweeps import SweepRecord, TableSpec
from motionfold_experiments import evaluate_run, export_run, fit_model, load_config, run_sweep
from tests.helpers.commands import TINY_CLIPS, read_metrics, read_starts
from tests.helpers.custom_files import CLASSES, SUBJECTS, write_custom_dataset, write_custom_video

pytestmark = pytest.mark.usefixtures("empty_working_directory")

RUN = Path("sweep/fold0-seed0")
BACKBONE_SOURCE = """
from motionfold.backbones import SkeletonGRU

class Net(SkeletonGRU):
    def encode_poses(self, poses):
        return super().encode_poses(poses * 2)
"""


class InterruptSecondEpoch(Callback):
    def on_train_epoch_start(self, trainer, task):
        if trainer.current_epoch == 1:
            raise InputError("Interrupted.")


def create_config(overrides=None):
    defaults = {
        "data.root": "data",
        "data.cache_dir": "cache",
        "data.test_subjects": ["di"],
        "model.backbone.hidden_size": 4,
        "trainer.max_epochs": 2,
        "trainer.enable_progress_bar": False,
    }
    return load_config("configs/custom/gru.yaml", defaults).with_overrides(overrides or {})


def fit(run_directory=RUN, overrides=None):
    overrides = {"trainer.default_root_dir": run_directory, **(overrides or {})}
    return fit_model(create_config(overrides))


def evaluate(ckpt_path=RUN):
    config = load_config(overrides={"data.root": "data", "data.cache_dir": "cache"})
    return evaluate_run(ckpt_path, config)


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("identity")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        write_custom_dataset(Path("data"), "csv")
        fit()
        run_sweep(create_config(), output_directory="sweep")
    return directory


@pytest.fixture
def _finished_sweep(template_directory, tmp_path):
    """Copy a dataset, its store and a sweep with one finished run to the working directory."""
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)


uses_finished_sweep = pytest.mark.usefixtures("_finished_sweep")


def replace_text(path, old_text, new_text):
    text = Path(path).read_text()
    assert old_text in text
    Path(path).write_text(text.replace(old_text, new_text))


def change_test_label():
    replace_text("data/manifest.csv", "clap/di.csv,clap", "clap/di.csv,wave")


def add_test_video():
    write_custom_video(Path("data/wave/di2"), "csv", seed=50)
    with Path("data/manifest.csv").open("a") as file:
        file.write("wave/di2.csv,wave,di,\n")


def change_test_video():
    write_custom_video(Path("data/clap/di"), "csv", seed=51, frame_count=15)


def change_training_video():
    write_custom_video(Path("data/clap/ann"), "csv", seed=52)


def touch_files():
    for path in Path("data").rglob("*.csv"):
        os.utime(path, (1, 1))


def resave_with_crlf(path):
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))


def reorder_joint_columns(path):
    rows = [line.split(",") for line in path.read_text().splitlines()]
    path.write_text("".join(",".join([row[0], *row[7:], *row[1:7]]) + "\n" for row in rows))


def convert_to_earlier_release():
    """Remove the fields that version 0.2 did not write from the sweep and from its store."""

    def remove_keys(path, keys):
        record = json.loads(path.read_text())
        path.write_text(json.dumps({key: record[key] for key in record if key not in keys}))

    for path in Path("cache").glob("*/manifest.json"):
        remove_keys(path, ["hashes"])
    remove_keys(Path("sweep/sweep.json"), ["dataset", "sources"])
    remove_keys(RUN / "metrics.json", ["identity"])
    checkpoint = read_checkpoint(RUN)
    for key in ("identity", "video_hashes", "export"):
        del checkpoint["motionfold"][key]
    torch.save(checkpoint, RUN / "checkpoints/last.ckpt")


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@uses_finished_sweep
@pytest.mark.parametrize(
    "edit_data", [change_test_label, add_test_video, change_test_video, change_training_video]
)
def test_finished_run_and_sweep_reject_changed_data(edit_data):
    edit_data()
    expected_files = read_files("sweep")
    split = "train" if edit_data is change_training_video else "test"
    with pytest.raises(InputError, match=f"cannot change the {split} videos"):
        fit()
    with pytest.raises(InputError, match="sweep that differs in the dataset's files"):
        run_sweep(create_config(), output_directory="sweep")
    assert read_files("sweep") == expected_files


@uses_finished_sweep
@pytest.mark.parametrize("is_earlier_release", [False, True])
def test_finished_run_and_sweep_accept_touched_and_resaved_files(is_earlier_release):
    if is_earlier_release:
        convert_to_earlier_release()
    touch_files()
    resave_with_crlf(Path("data/clap/di.csv"))
    assert "has finished" in fit().summary
    assert not run_sweep(create_config(), output_directory="sweep").failed_run_directories
    assert len(read_starts(RUN)) == 1


@uses_finished_sweep
def test_finished_run_of_earlier_release_is_scored_again_on_changed_test_data():
    convert_to_earlier_release()
    add_test_video()
    with pytest.raises(InputError, match="differs in the dataset's files"):
        run_sweep(create_config(), output_directory="sweep")
    assert fit().metrics["test/videos"] == 3
    assert "has finished" in fit().summary
    change_test_label()
    assert fit().metrics["test/per_class"]["wave"]["videos"] == 3


@uses_finished_sweep
def test_sweep_without_record_rejects_run_on_other_data():
    Path("sweep/sweep.json").unlink()
    change_test_video()
    with pytest.raises(InputError, match="contains a run that differs in the dataset's files"):
        run_sweep(create_config(), output_directory="sweep")


def test_interrupted_run_rejects_edited_backbone(monkeypatch):
    def write_backbone(source):
        Path("edited_backbone.py").write_text(source)
        sys.modules.pop("edited_backbone", None)

    write_custom_dataset(Path("data"), "csv")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    overrides = {
        "model.backbone": "edited_backbone.Net",
        "trainer.callbacks": f"{__name__}.InterruptSecondEpoch",
    }
    write_backbone(BACKBONE_SOURCE)
    with pytest.raises(InputError, match="Interrupted"):
        fit(overrides=overrides)
    write_backbone(BACKBONE_SOURCE.replace("* 2", "* 3"))
    with pytest.raises(InputError, match=r"cannot change the source code of edited_backbone\.Net"):
        fit(overrides=overrides)

    write_backbone(BACKBONE_SOURCE + "# A comment.\n")
    monkeypatch.delattr(InterruptSecondEpoch, "on_train_epoch_start")
    assert fit(overrides=overrides).metrics["epochs"] == 2
    assert read_starts(RUN)[-1]["from_step"] > 0


@uses_finished_sweep
@pytest.mark.parametrize("resave_file", [resave_with_crlf, reorder_joint_columns])
def test_resaved_training_videos_are_not_scored(resave_file):
    export_run(RUN, "model")
    for label in CLASSES:
        Path(f"data/{label}/bo.csv").replace(f"data/{label}/di.csv")
        resave_file(Path(f"data/{label}/di.csv"))
        replace_text("data/manifest.csv", f"{label}/bo.csv,{label},bo,{label}-bo.labels\n", "")
    with pytest.raises(InputError, match="trained on 2 of these test videos"):
        evaluate()
    with pytest.raises(InputError, match="has seen 2 of these test videos"):
        evaluate_run(
            "model", load_config(overrides={"data.root": "data", "data.test_subjects": ["di"]})
        )


def test_pretraining_on_test_files_through_manifest_is_rejected(tiny_msr):
    paths = sorted(tiny_msr.glob("*_s06_*"))
    Path("manifest.csv").write_text("path\n" + "".join(f"{path}\n" for path in paths))
    overrides = dict(flag.removeprefix("--").split("=") for flag in TINY_CLIPS)
    overrides |= {"trainer.max_epochs": 1, "data.points": 32}
    pretraining_overrides = {
        "data.root": "manifest.csv",
        "data.stored_points": 32,
        "trainer.default_root_dir": "pretraining",
    }
    fit_model(
        load_config("configs/custom/compact_pretrain.yaml", overrides | pretraining_overrides)
    )
    overrides |= {"data.root": tiny_msr, "pretrained": "pretraining", "new_geometry": True}
    with pytest.raises(InputError, match="has seen 2 of these test videos"):
        fit_model(load_config("configs/msr/compact.yaml", overrides))


@uses_finished_sweep
def test_report_groups_runs_by_dataset_content():
    def list_seeds():
        experiments = load_report([Path()]).summary.experiments
        return sorted([seed.seed for seed in experiment.seeds] for experiment in experiments)

    touch_files()
    fit("sweep/fold0-seed1", {"seed_everything": 1})
    change_training_video()
    fit("other", {"seed_everything": 2})
    assert list_seeds() == [[0, 1], [2]]
    convert_to_earlier_release()
    assert list_seeds() == [[0, 1], [2]]

    metrics = read_metrics("sweep/fold0-seed1")
    for seed, source_hash in enumerate("ab"):
        metrics["identity"]["sources"] = {"custom.Net": source_hash}
        Path(f"sweep/fold0-seed{seed}/metrics.json").write_text(json.dumps(metrics))
    assert list_seeds() == [[0], [1], [2]]


@uses_finished_sweep
@pytest.mark.parametrize(
    ("is_earlier_release", "overrides"),
    [(False, {}), (False, {"model.vote": "probabilities"}), (True, {})],
)
def test_export_keeps_joint_order_of_run(is_earlier_release, overrides):
    export_run(RUN, "expected")
    if is_earlier_release:
        convert_to_earlier_release()
    reorder_joint_columns(write_custom_video(Path("data/clap/aaa"), "csv", seed=60))
    replace_text("data/manifest.csv", "frame_labels\n", "frame_labels\nclap/aaa.csv,clap,di,\n")
    export_run(RUN, "actual", load_config(overrides={"data.root": "data", **overrides}))
    paths = [f"data/{label}/{subject}.csv" for label in CLASSES for subject in SUBJECTS[:2]]
    expected, actual = (
        [prediction.probabilities for prediction in motionfold.classify(model, paths)]
        for model in ("expected", "actual")
    )
    assert actual == expected


@uses_finished_sweep
def test_export_needs_no_data():
    export_run(RUN, "expected")
    shutil.rmtree("data")
    shutil.rmtree("cache")
    export_run(
        RUN, "actual", load_config(overrides={"data.root": "data", "data.cache_dir": "cache"})
    )
    assert Path("actual/model.json").read_text() == Path("expected/model.json").read_text()


@uses_finished_sweep
def test_failed_export_leaves_only_existing_directory(monkeypatch):
    def raise_disk_full(weights):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(export_format, "save", raise_disk_full)
    Path("existing").mkdir()
    for directory in ("existing", "new"):
        with pytest.raises(InputError, match="No space left"):
            export_run(RUN, directory)
    assert not list(Path("existing").iterdir())
    assert not Path("new").exists()


@uses_finished_sweep
@pytest.mark.parametrize("is_single_bit", [False, True])
def test_checkpoint_with_wrong_checksum_is_rejected_or_replaced_by_backup(is_single_bit):
    path = RUN / "checkpoints/last.ckpt"
    backup_path = Path(shutil.copy(path, path.with_name("previous.ckpt")))
    with zipfile.ZipFile(path) as archive:
        tensor_bytes = max(
            (archive.read(name) for name in archive.namelist() if "/data/" in name), key=len
        )
    flipped_bytes = bytes([tensor_bytes[0] ^ 1]) + tensor_bytes[1:]
    corrupt_bytes = flipped_bytes if is_single_bit else bytes(len(tensor_bytes))
    path.write_bytes(path.read_bytes().replace(tensor_bytes, corrupt_bytes, 1))
    torch.load(path)  # It does not detect the corruption.

    with pytest.raises(CorruptCheckpointError, match=r"last\.ckpt is corrupt"):
        evaluate(path)
    with pytest.raises(CorruptCheckpointError):
        export_run(path, "model")
    assert find_latest_valid_checkpoint(RUN)[0] == backup_path


@pytest.mark.parametrize(
    ("record_class", "filename", "record", "cause"),
    [
        (SweepRecord, "sweep.json", {"format": 1}, "the key 'runs' is missing"),
        (SweepRecord, "sweep.json", {"runs": [1]}, "'runs' must contain only strings"),
        (TableSpec, "table.json", {"title": ""}, "the key 'note' is missing"),
        (TableSpec, "table.json", {"title": 1}, "'title' must be a str"),
        (
            TableSpec,
            "table.json",
            {"title": "", "note": "", "scores": [], "cells": [{"row": ""}]},
            "the key 'column' is missing",
        ),
    ],
)
def test_incomplete_sweep_record_is_rejected(record_class, filename, record, cause):
    Path(filename).write_text(json.dumps(record))
    with pytest.raises(InputError, match=f"{filename} is corrupt.*{cause}"):
        record_class.read(Path())


@pytest.mark.parametrize("foreign_path", ["out/table.json", "out/second/sweep.json"])
def test_rejected_sweep_file_writes_nothing(foreign_path):
    write_custom_dataset(Path("data"), "csv")
    row = {"config": "configs/custom/gru.yaml"}
    Path("sweep.yaml").write_text(json.dumps({"rows": {"first": row, "second": row}}))
    Path(foreign_path).parent.mkdir(parents=True)
    Path(foreign_path).write_text('{"owner": "user"}')
    expected_files = read_files("out")
    config = load_config(overrides={"data.root": "data"})
    with pytest.raises(InputError, match="was not written by a sweep"):
        run_sweep(config, sweep_path="sweep.yaml", output_directory="out")
    assert read_files("out") == expected_files
