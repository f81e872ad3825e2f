"""Sweeps of a recipe, and their reports."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from lightning import Callback

from motionfold.errors import InputError
from motionfold_experiments import load_config, run_sweep
from motionfold_experiments.cli.main import main
from tests.helpers.commands import get_cli_error, read_metrics, read_starts, read_weights
from tests.helpers.skeleton_files import write_florence

pytestmark = pytest.mark.usefixtures("empty_working_directory")
RECIPE_PATH = "configs/florence/gru.yaml"


class CrashInFoldOne(Callback):
    def on_train_epoch_start(self, trainer, task):
        is_crash_point = trainer.datamodule.fold == 1 and trainer.current_epoch == 1
        if is_crash_point and os.environ.get("TEST_INJECT_CRASH"):
            os._exit(1)


@pytest.fixture(scope="module")
def florence_root(tmp_path_factory):
    return write_florence(tmp_path_factory.mktemp("florence"))


@pytest.fixture
def recipe_flags(florence_root):
    return [f"--config={RECIPE_PATH}", f"--data.root={florence_root}", "--trainer.max_epochs=2"]


def get_json_report(capsys, *directories):
    capsys.readouterr()
    main(["report", *directories, "--json"])
    return json.loads(capsys.readouterr().out)


def test_sweep_runs_every_fold(recipe_flags, capsys):
    main(["sweep", *recipe_flags])
    assert "10/10" in capsys.readouterr().out
    (experiment,) = get_json_report(capsys, "runs")["experiments"]
    (seed_scores,) = experiment["seeds"]
    run_directories = Path("runs").glob("*/fold*")
    correct_count = sum(read_metrics(path)["test/correct_videos"] for path in run_directories)
    assert seed_scores["correct"] == correct_count
    assert seed_scores["videos"] == 20


def test_sweep_isolates_crashed_run_and_resumes_it(recipe_flags, capsys, monkeypatch):
    command = ["sweep", *recipe_flags, f"--trainer.callbacks={__name__}.CrashInFoldOne"]
    command += ["--seeds", "4", "--folds", "0", "1", "--jobs=2"]
    main([*command, "--output=uninterrupted"])
    with monkeypatch.context() as patch:
        patch.setenv("TEST_INJECT_CRASH", "1")
        assert "1 of 2 runs failed" in get_cli_error(main, [*command, "--output=out"])
    assert list(get_json_report(capsys, "out")["not_counted"].values()) == ["failed"]

    main([*command, "--output=out"])
    assert [len(read_starts(f"out/fold{fold}-seed4")) for fold in (0, 1)] == [1, 2]
    torch.testing.assert_close(
        read_weights("out/fold1-seed4"), read_weights("uninterrupted/fold1-seed4"), atol=0, rtol=0
    )
    message = get_cli_error(main, [*command, "--output=out", "--data.frames=6"])
    assert "differs in data.frames" in message
    shutil.rmtree("out/fold0-seed4")
    assert list(get_json_report(capsys, "out")["not_counted"].values()) == ["missing"]


def test_run_sweep_trains_only_overridden_fold_and_returns_report(florence_root):
    overrides = {"data.root": florence_root, "data.fold": 3, "trainer.max_epochs": 1}
    result = run_sweep(load_config(RECIPE_PATH, overrides), seeds=[7], output_directory="out")
    assert result.run_directories == [Path("out/fold3-seed7").resolve()]
    assert result.failed_run_directories == []
    (experiment,) = json.loads(result.report.render("json"))["experiments"]
    assert list(experiment["seeds"][0]["folds"]) == ["3"]


def test_run_sweep_rejects_shard_index_out_of_range():
    with pytest.raises(InputError, match=r"`shard_index` .* `shard_count` \(2\), got 2"):
        run_sweep(load_config(RECIPE_PATH), shard_index=2, shard_count=2, output_directory="out")


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--folds", "10"], "folds 0 to 9"),
        (["--jobs=0"], "--jobs must be at least 1, got 0"),
        (["--part=2/2"], "--part must be K/N"),
        (["--part=0/2"], "Set --output"),
        (["--roots", "/data"], "--roots takes DATA=DIR pairs"),
        (["--rows", "a"], "require a sweep file"),
        (["--trainer.default_root_dir=run"], "--trainer.default_root_dir applies to a single run"),
    ],
)
def test_sweep_rejects_invalid_flags_before_writing(recipe_flags, flags, expected_message):
    assert expected_message in get_cli_error(main, ["sweep", *recipe_flags, *flags])
    assert not list(Path().iterdir())


def write_run(name, *, seed, fold, confusion, is_partial=False, learning_rate=0.1):
    directory = Path("runs", name)
    directory.mkdir(parents=True)
    config = {
        "seed_everything": seed,
        "learning_rate": learning_rate,
        "data": {"init_args": {"fold": fold, "root": name}},
    }
    metrics = {
        "partial": is_partial,
        "data/folds": 2,
        "data/videos": 6,
        "test/confusion": confusion,
    }
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    (directory / "metrics.json").write_text(json.dumps(metrics))
    (directory / "starts.jsonl").touch()


def test_report_pools_folds_and_averages_complete_seeds(capsys):
    write_run("a", seed=0, fold=0, confusion=[[2, 0], [1, 1]])
    write_run("b", seed=0, fold=1, confusion=[[1, 0], [0, 1]])
    write_run("c", seed=1, fold=0, confusion=[[2, 0], [2, 0]])
    write_run("d", seed=1, fold=1, confusion=[[1, 0], [1, 0]])
    # Seed 2 has only one complete fold of two.
    write_run("e", seed=2, fold=0, confusion=[[2, 0], [0, 2]])
    write_run("f", seed=2, fold=1, confusion=[[1, 0], [0, 1]], is_partial=True)
    write_run("g", seed=0, fold=1, confusion=[[0, 1], [1, 0]])  # Duplicates run b.
    write_run("h", seed=0, fold=0, confusion=[[2, 0], [0, 2]], learning_rate=0.2)
    report = get_json_report(capsys, "runs", "runs/a")
    first, second = report["experiments"]
    scores = first["seeds"][0]
    assert (scores["correct"], scores["videos"], scores["over_folds"]["mean"]) == (5, 6, 0.875)
    assert [scores["macro_precision"], scores["macro_recall"]] == pytest.approx([7 / 8, 5 / 6])
    assert first["over_seeds"]["pooled"] == pytest.approx({"mean": 2 / 3, "deviation": 2**0.5 / 6})
    assert second["over_seeds"] == {}
    assert [Path(directory).name for directory in report["not_counted"]] == ["f", "g"]

    main(["report", "runs"])
    output = capsys.readouterr().out
    assert "66.67 ± 23.57" in output
    assert "learning_rate = 0.2" in output


def test_report_rejects_directory_without_runs():
    assert "contains no run" in get_cli_error(main, ["report", "absent"])


def test_report_rejects_multiple_output_options():
    message = get_cli_error(main, ["report", "runs", "--json", "--format=csv"])
    assert "--json, --format and --output are mutually exclusive" in message
