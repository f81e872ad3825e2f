"""Compatibility with files written by earlier releases.

Add a sample to tests/stored/ for each new format, and never change an existing one. Tests use
copies of the samples.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import motionfold
from motionfold.data.store import MemmapVideoStore
from motionfold.inference.export_format import read_export
from motionfold.runs.checkpoints import METADATA_KEY, CheckpointMetadata, read_checkpoint
from motionfold.runs.sweeps import SweepRecord, TableSpec
from motionfold_experiments.cli.main import main
from tests.helpers.commands import REPOSITORY, get_cli_error, read_metrics, read_starts

SAMPLES_DIRECTORY = REPOSITORY / "tests" / "stored"

pytestmark = pytest.mark.usefixtures("empty_working_directory")


def copy_sample(name):
    shutil.copytree(SAMPLES_DIRECTORY / name, ".", dirs_exist_ok=True)


def read_probabilities(run_directory):
    return np.loadtxt(f"{run_directory}/predictions.csv", delimiter=",", skiprows=1, usecols=3)


def list_samples(pattern):
    """Return the paths, relative to the samples directory, of the files that match `pattern`."""
    paths = sorted(SAMPLES_DIRECTORY.rglob(pattern))
    assert paths
    return [str(path.relative_to(SAMPLES_DIRECTORY)) for path in paths]


def assert_evaluation_matches_run(ckpt_path, run_directory, store_directory):
    main(
        [
            "test",
            f"--ckpt_path={ckpt_path}",
            f"--data.root={store_directory}",
            "--data.cache_dir=cache",
            "--trainer.default_root_dir=evaluation",
        ]
    )
    expected = read_probabilities(run_directory)
    np.testing.assert_allclose(read_probabilities("evaluation"), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("sample_name", "run_directory", "store_directory"),
    [
        ("format1", "sweep/fold0-seed0", "store"),
        ("own_data1", "table/plain/mine/fold0-seed0", "store"),
        ("release_0_2_0", "pointlstm", "depth_store"),
        ("release_0_2_0", "fine_tuning", "depth_store"),
        ("release_0_2_0", "sweep/fold0-seed1", "skeleton_store"),
    ],
)
def test_stored_checkpoint_reproduces_predictions(sample_name, run_directory, store_directory):
    copy_sample(sample_name)
    checkpoint_path = f"{run_directory}/checkpoints/last.ckpt"
    assert_evaluation_matches_run(checkpoint_path, run_directory, store_directory)
    store = MemmapVideoStore(Path(store_directory))
    assert len(store.videos) == read_metrics(run_directory)["data/videos"]


@pytest.mark.parametrize(
    ("sample_name", "run_directory", "store_directory"),
    [
        ("format1", "sweep/fold0-seed0", "store"),
        ("release_0_2_0", "pointlstm", "depth_store"),
        ("release_0_2_0", "pretraining", "depth_store"),
        ("release_0_2_0", "sweep/fold0-seed0", "skeleton_store"),
    ],
)
def test_stored_run_resumes_for_more_epochs(sample_name, run_directory, store_directory):
    copy_sample(sample_name)
    stored_step_count = read_metrics(run_directory)["steps"]
    checkpoint_flag = f"--ckpt_path={run_directory}/checkpoints/last.ckpt"
    main(["fit", checkpoint_flag, f"--data.root={store_directory}", "--trainer.max_epochs=3"])
    assert read_starts(run_directory)[-1]["from_step"] == stored_step_count
    assert read_metrics(run_directory)["epochs"] == 3


def test_stored_fine_tuning_run_is_finished_and_resumes():
    copy_sample("release_0_2_0")
    stored_origin = read_metrics("fine_tuning")["pretrained"]
    # Because this path exists, resuming compares its weights hash with the stored one.
    command = ["fit", "--ckpt_path=fine_tuning", "--pretrained=pretraining"]
    command.append("--data.root=depth_store")
    main(command)
    assert len(read_starts("fine_tuning")) == 1

    main([*command, "--trainer.max_epochs=3"])
    metrics = read_metrics("fine_tuning")
    assert (metrics["epochs"], metrics["pretrained"]) == (3, stored_origin)


def test_stored_pretraining_run_keeps_its_hashes_in_new_fine_tuning():
    copy_sample("release_0_2_0")
    main(
        [
            "fit",
            "--config=fine_tuning/config.yaml",
            "--pretrained=pretraining",
            "--data.root=depth_store",
            "--trainer.default_root_dir=new",
        ]
    )
    expected, actual = (
        read_checkpoint(Path(run_directory))[METADATA_KEY]
        for run_directory in ("fine_tuning", "new")
    )
    expected["pretrained"]["summary"]["path"] = actual["pretrained"]["summary"]["path"]
    for key in ("pretrained", "training_videos", "fingerprints", "labels"):
        assert actual[key] == expected[key]


def test_stored_sweep_is_recognized_as_finished():
    copy_sample("release_0_2_0")
    stored_record = Path("sweep/sweep.json").read_text()
    config = yaml.safe_load(Path("sweep/fold0-seed0/config.yaml").read_text())
    config["data"]["init_args"]["root"] = "skeleton_store"
    Path("recipe.yaml").write_text(yaml.safe_dump(config))

    main(["sweep", "--config=recipe.yaml", "--output=sweep", "--seeds", "0", "1"])
    assert len(read_starts("sweep/fold0-seed0")) == 1
    assert len(read_starts("sweep/fold0-seed1")) == 1
    record = json.loads(Path("sweep/sweep.json").read_text())
    assert record == json.loads(stored_record) | {"dataset": "1340293a232f", "sources": {}}


def test_sweep_of_first_release_resumes_with_same_command():
    copy_sample("format1")
    config = yaml.safe_load(Path("sweep/fold0-seed0/config.yaml").read_text())
    config["data"]["init_args"]["root"] = "store"
    Path("recipe.yaml").write_text(yaml.safe_dump(config))
    command = ["sweep", "--config=recipe.yaml", "--output=sweep"]

    assert "differs in data.frames. " in get_cli_error(main, [*command, "--data.frames=3"])
    main([*command, "--trainer.strategy=ddp"])
    main(command)
    assert len(read_starts("sweep/fold0-seed0")) == 1


@pytest.mark.parametrize("ckpt_path", ["sweep/fold0-seed0", "skeleton_export"])
def test_stored_model_rejects_its_training_videos(ckpt_path):
    copy_sample("release_0_2_0")
    manifest_path = Path("skeleton_store/manifest.json")
    manifest = json.loads(manifest_path.read_text())
    for video in manifest["videos"]:
        video["subject"] += 1  # Swaps the splits.
    manifest_path.write_text(json.dumps(manifest))
    command = ["test", f"--ckpt_path={ckpt_path}", "--data.root=skeleton_store"]
    assert "4 of these test videos" in get_cli_error(main, command)


def test_stored_point_export_reproduces_run_prediction():
    copy_sample("own_data1")
    (prediction,) = motionfold.classify("model", ["clap.npy"])
    expected = read_probabilities("table/plain/mine/fold0-seed0")[0]
    assert prediction.probabilities[prediction.label] == pytest.approx(expected, abs=1e-4)


def test_stored_skeleton_export_reproduces_probabilities():
    copy_sample("release_0_2_0")
    (prediction,) = motionfold.classify("skeleton_export", "a1_s2_t1_skeleton.mat")
    expected = json.loads(Path("skeleton_probabilities.json").read_text())
    assert prediction.probabilities == pytest.approx(expected, abs=1e-5)
    assert_evaluation_matches_run("skeleton_export", "sweep/fold0-seed0", "skeleton_store")


def test_export_of_stored_run_equals_stored_export():
    copy_sample("release_0_2_0")
    main(["export", "sweep/fold0-seed0", "new_export", "--data.root=skeleton_store"])
    expected = read_export(Path("skeleton_export"))
    actual = read_export(Path("new_export"))
    torch.testing.assert_close(actual.weights, expected.weights, atol=0, rtol=0)
    current_version = {"motionfold": motionfold.__version__}
    assert actual.description.to_dict() == expected.description.to_dict() | current_version


def test_stored_content_hashes_match_those_of_new_store():
    copy_sample("content_hashes")
    config = yaml.safe_load(Path("sweep/fold0-seed0/config.yaml").read_text())
    config["data"]["init_args"] |= {"root": "data", "cache_dir": "cache"}
    Path("recipe.yaml").write_text(yaml.safe_dump(config))
    main(["sweep", "--config=recipe.yaml", "--output=sweep"])
    main(["fit", "--config=recipe.yaml", "--trainer.default_root_dir=sweep/fold0-seed0"])
    assert len(read_starts("sweep/fold0-seed0")) == 1
    (store_directory,) = Path("cache").glob("custom-*")
    assert MemmapVideoStore(store_directory).hashes == MemmapVideoStore(Path("store")).hashes


def test_stored_run_with_content_hashes_exports_without_data():
    copy_sample("content_hashes")
    main(["export", "sweep/fold0-seed0", "model"])
    (prediction,) = motionfold.classify("model", "data/clap/bo.npy")
    expected = read_probabilities("sweep/fold0-seed0")[0]
    assert prediction.probabilities[prediction.label] == pytest.approx(expected, abs=1e-4)


def test_report_reads_stored_sweep(capsys):
    copy_sample("format1")
    main(["report", "sweep", "--json"])
    (experiment,) = json.loads(capsys.readouterr().out)["experiments"]
    assert experiment["seeds"][0]["videos"] == 4


def test_report_reads_stored_table(capsys):
    copy_sample("own_data1")
    main(["report", "table", "--format=csv"])
    assert "plain,Mine,accuracy,50.00" in capsys.readouterr().out


def test_report_reads_stored_runs_of_each_task(capsys):
    copy_sample("release_0_2_0")
    main(["report", ".", "--json"])
    report = json.loads(capsys.readouterr().out)
    experiments = {Path(record["folder"]).name: record for record in report["experiments"]}
    assert list(experiments) == ["fine_tuning", "pointlstm", "sweep"]
    assert report["not_counted"] == {str(Path("pretraining").resolve()): "not scored"}
    for experiment in experiments.values():
        expected = [read_metrics(run)["test/video_accuracy"] for run in experiment["runs"]]
        assert [seed["pooled"] for seed in experiment["seeds"]] == expected
    assert [seed["seed"] for seed in experiments["sweep"]["seeds"]] == [0, 1]
    pretraining_hash = read_metrics("fine_tuning")["pretrained"]["experiment"]
    assert experiments["fine_tuning"]["settings"]["pretrained from"] == pretraining_hash


@pytest.mark.parametrize("relative_path", list_samples("last.ckpt"))
def test_checkpoint_metadata_round_trips(relative_path):
    checkpoint = read_checkpoint(SAMPLES_DIRECTORY / relative_path)
    record = CheckpointMetadata.from_checkpoint(checkpoint).to_dict()
    # Early checkpoints lack these keys.
    assert record == {"joint_names": None, "pretrained": None} | checkpoint[METADATA_KEY]


@pytest.mark.parametrize("relative_path", list_samples("model.json"))
def test_export_description_round_trips(relative_path):
    path = SAMPLES_DIRECTORY / relative_path
    record = read_export(path.parent).description.to_dict()
    assert json.dumps(record, indent=1) == path.read_text()


@pytest.mark.parametrize(
    ("record_class", "relative_path"),
    [(SweepRecord, path) for path in list_samples("sweep.json")]
    + [(TableSpec, path) for path in list_samples("table.json")],
)
def test_sweep_record_round_trips(record_class, relative_path):
    stored_path = SAMPLES_DIRECTORY / relative_path
    record_class.read(stored_path.parent).write(Path())
    assert Path(stored_path.name).read_text() == stored_path.read_text()
