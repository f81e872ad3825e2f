"""Tests of fit, validate, test, predict and prepare through the command-line entry point."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from lightning import Callback

from motionfold_experiments.cli.main import COMMANDS, main
from tests.helpers.commands import (
    COMMAND,
    REPOSITORY,
    TINY_CLIPS,
    assert_same_run,
    get_cli_error,
    read_metrics,
    read_starts,
    read_weights,
)

pytestmark = pytest.mark.usefixtures("empty_working_directory")
CHECKPOINT = "run/checkpoints/last.ckpt"
INJECTOR_FLAG = f"--trainer.callbacks={__name__}.FailureInjector"


class FailureInjector(Callback):
    """Writes NaN weights or raises at the start of epoch 1, as $TEST_FAILURE specifies."""

    def on_train_epoch_start(self, trainer, task):
        if trainer.current_epoch == 1 and os.environ.get("TEST_FAILURE") == "nan":
            task.head.classifier.weight.data.fill_(torch.nan)
        if trainer.current_epoch == 1 and os.environ.get("TEST_FAILURE") == "exception":
            raise RuntimeError("simulated crash")


@pytest.fixture
def run_fit(tiny_msr):
    def run_fit_command(*flags, run_directory="run"):
        arguments = ["fit", f"--data.root={tiny_msr}", "--config", "configs/msr/compact.yaml"]
        arguments += [*TINY_CLIPS, "--trainer.max_epochs=2"]
        if run_directory:
            arguments.append(f"--trainer.default_root_dir={run_directory}")
        main([*arguments, *flags])
        return read_metrics(run_directory) if run_directory else None

    return run_fit_command


def test_demo_reaches_high_accuracy(capsys):
    main(["fit", "--config", "configs/demo.yaml"])
    (run_directory,) = Path("runs").iterdir()
    metrics = read_metrics(run_directory)
    assert metrics["test/video_accuracy"] >= 0.9
    assert f"({metrics['test/correct_videos']} of 60 videos)" in capsys.readouterr().out


def test_fit_writes_all_run_files(run_fit, capsys):
    metrics = run_fit("--seed_everything=7")
    assert (metrics["test/videos"], metrics["test/full_length_videos"]) == (4, 3)
    assert (metrics["test/clips"], metrics["partial"]) == (10, False)
    assert "found 10 of the 567 expected" in capsys.readouterr().out
    assert json.loads(Path("run/starts.jsonl").read_text())["seed"] == 7
    assert Path("run/figures/confusion.png").stat().st_size
    assert "monitor/video_accuracy" in Path("run/curves/version_0/metrics.csv").read_text()
    rows = list(csv.DictReader(Path("run/predictions.csv").read_text().splitlines()))
    assert sum(row["label"] == row["prediction"] for row in rows) == metrics["test/correct_videos"]


def test_fit_weights_depend_only_on_seed_and_saved_config(run_fit):
    run_fit()
    main(
        ["fit", "--config=run/config.yaml", "--trainer.default_root_dir=repeat", "--data.workers=1"]
    )
    torch.testing.assert_close(read_weights("repeat"), read_weights("run"), atol=0, rtol=0)
    run_fit("--seed_everything=1", run_directory="reseeded")
    key = "head.classifier.weight"
    assert not torch.equal(read_weights("run")[key], read_weights("reseeded")[key])


def test_evaluation_uses_checkpoint_config_with_flag_overrides(run_fit):
    metrics = run_fit("--data.validation_subjects=[2]")
    copy_path = shutil.copy(CHECKPOINT, "copy.ckpt")
    flags = ["--trainer.default_root_dir=evaluation", "--data.batch_size=3"]
    main(["test", "--ckpt_path", copy_path, *flags])
    assert read_metrics("evaluation")["test/confusion"] == metrics["test/confusion"]
    assert not read_metrics("evaluation")["partial"]

    main(["test", "--data.clip_step=2", "--ckpt_path", CHECKPOINT])
    main(["validate", "--ckpt_path", CHECKPOINT])
    main(["predict", "--ckpt_path", CHECKPOINT])
    predict_directory, test_directory, val_directory = sorted(Path("run/evaluations").iterdir())
    assert read_metrics(test_directory)["test/clips"] == 7
    assert read_metrics(val_directory)["val/confusion"] == metrics["val/confusion"]
    predictions = (predict_directory / "predictions.csv").read_text()
    assert predictions == Path("run/predictions.csv").read_text()
    assert read_metrics("run") == metrics
    assert "do not match this model" in get_cli_error(
        main, ["test", f"--ckpt_path={CHECKPOINT}", "--model.backbone.depth=1"]
    )


@pytest.mark.parametrize("num_workers", [0, 1])
def test_fit_resumes_after_exception_with_same_weights(run_fit, monkeypatch, num_workers):
    flags = [INJECTOR_FLAG, f"--data.workers={num_workers}"]
    run_fit(*flags, run_directory="uninterrupted")
    with monkeypatch.context() as patch:
        patch.setenv("TEST_FAILURE", "exception")
        with pytest.raises(RuntimeError, match="simulated crash"):
            run_fit(*flags)
    checkpoint_flags = ["--ckpt_path", CHECKPOINT, f"--trust_classes={__name__}.FailureInjector"]
    main(["test", *checkpoint_flags, "--trainer.default_root_dir=evaluation"])
    assert read_metrics("evaluation")["partial"]
    main(["fit", *checkpoint_flags])
    assert_same_run("run", "uninterrupted")


def test_fit_stops_on_non_finite_loss_and_keeps_checkpoint(run_fit, monkeypatch):
    monkeypatch.setenv("TEST_FAILURE", "nan")
    assert "last valid checkpoint" in get_cli_error(run_fit, INJECTOR_FLAG)
    assert all(tensor.isfinite().all() for tensor in read_weights("run").values())
    assert not Path("run/metrics.json").exists()


def test_fit_does_not_overwrite_finished_run(run_fit):
    metrics = run_fit()
    assert "cannot change seed_everything (0 to 1)" in get_cli_error(run_fit, "--seed_everything=1")
    run_fit()
    assert len(read_starts("run")) == 1
    assert read_metrics("run") == metrics


@pytest.mark.parametrize(
    "flag",
    [
        "fast_dev_run=true",
        "limit_train_batches=1",
        "limit_test_batches=1",
        "max_steps=4",
        "overfit_batches=1",
    ],
)
def test_fit_marks_debug_run_as_partial(run_fit, flag):
    assert run_fit(f"--trainer.{flag}")["partial"]


def test_fit_without_test_after_fit_ignores_test_split(run_fit):
    metrics = run_fit("--data.validation_subjects=[1,3]", "--test_after_fit=false")
    assert metrics["val/videos"] == 4
    assert not [key for key in metrics if "test" in key]


def test_fit_records_best_test_epoch_under_papers_convention(run_fit):
    metrics = run_fit("--data.monitor_clips=null")
    assert metrics["papers_convention/best_test_epoch_accuracy"] >= metrics["test/video_accuracy"]


@pytest.mark.parametrize(
    ("flag", "expected_message"),
    [
        ("--data.root=absent", "absent is not a directory"),
        ("--model.backbone.temporal_stride=2", "Set --data.frames to 3 or 5"),
        ("--data.points=8", "--data.points must be at least 16"),
        ("--data.batch_size=0", "--data.batch_size must be at least 1"),
        ("--data.frames=many", "frames"),
        ("--data.frmes=4", "frmes"),
        ("--data.frames", "--data.frames expects a value"),
        ("extra", "Unrecognized arguments: extra"),
        ("--model.backbone.radius=-1", "radius must be positive"),
        ("--model.regularizer.heads=7", "7 heads"),
        ("--model.optimizer.lr=-1", "learning rate"),
        ("--model.backbone.dept=2", "'dept' is not accepted"),
        ("--trainer.max_epochs=-1", "needs a finite number of steps"),
        ("--trainer.precision=bf16-true", "bf16-mixed"),
        ("--trainer.devices=3", "a multiple of 3, got 8"),
        ("--config=configs/msr/compakt.yaml", "Did you mean configs/msr/compact.yaml"),
        ("--ckpt_path=absent.ckpt", "absent.ckpt is not a file"),
    ],
)
def test_fit_rejects_invalid_flag_before_writing(run_fit, flag, expected_message):
    assert expected_message in get_cli_error(run_fit, flag, run_directory=None)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("command", "expected_message"), [("fit", "Set --config"), ("test", "needs --ckpt_path")]
)
def test_command_without_arguments_names_required_flag(command, expected_message):
    assert expected_message in get_cli_error(main, [command])


@pytest.mark.parametrize(
    ("arguments", "expected_output"),
    [
        (["test", "-h"], "usage: motionfold test"),
        (["fit", "--data.help", "datamodules.MSRAction3D"], "--data.frame_stride"),
        (["fit", "-c", "configs/demo.yaml", "--print_config", "--wandb_group", "a"], "group: a"),
    ],
)
def test_information_flag_prints_and_exits(arguments, expected_output, capsys):
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    assert not exit_info.value.code
    assert expected_output in capsys.readouterr().out


def test_local_recipe_takes_precedence_and_extends_bundled_recipe(run_fit):
    Path("configs/msr").mkdir(parents=True)
    lines = [
        "extends: pst_transformer_small.yaml",
        "model:",
        " init_args:",
        "  label_smoothing: 1e-2",
    ]
    Path("configs/msr/compact.yaml").write_text("\r\n".join(lines), encoding="utf-8-sig")
    run_fit()
    model = yaml.safe_load(Path("run/config.yaml").read_text())["model"]["init_args"]
    assert (model["label_smoothing"], model["backbone"]["init_args"]["depth"]) == (0.01, 5)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("extends: [custom.yaml]", "extends itself"),
        ("a: [", "not valid YAML"),
        ("", "does not contain a YAML mapping"),
        ("trainer: {epochs: 3}", "epochs"),
    ],
)
def test_invalid_recipe_error_names_file(text, expected_message):
    Path("custom.yaml").write_text(text)
    error = get_cli_error(main, ["fit", "--config=custom.yaml"])
    assert expected_message in error
    assert "custom.yaml" in error


def test_user_modules_do_not_shadow_top_level_packages(tiny_msr):
    for name in ("callbacks", "datamodules", "lightning_modules", "configs"):
        Path(f"{name}.py").write_text("raise RuntimeError('the user module was imported')")
    command = [*COMMAND, "prepare", "--config=configs/msr/pstnet.yaml", f"--data.root={tiny_msr}"]
    environment = {**os.environ, "PYTHONPATH": f".{os.pathsep}{REPOSITORY}"}
    process = subprocess.run(command, capture_output=True, env=environment)
    assert b"The store is" in process.stdout, process.stderr


def test_help_lists_every_command_without_heavy_imports():
    command = [sys.executable, "-X", "importtime", "-m", "motionfold_experiments", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=REPOSITORY, check=True)
    assert all(name in process.stdout for name in COMMANDS)
    assert "torch" not in process.stderr
    assert "jsonargparse" not in process.stderr


def test_fit_validates_last_weights(run_fit):
    metrics = run_fit(
        "--data.validation_subjects=[2]",
        "--trainer.max_epochs=3",
        "--trainer.check_val_every_n_epoch=2",
        "--test_after_fit=false",
    )
    main(["validate", "--ckpt_path", CHECKPOINT, "--trainer.default_root_dir=evaluation"])
    predictions = Path("evaluation/predictions.csv").read_text()
    assert predictions == Path("run/predictions.csv").read_text()
    assert metrics["val/videos"] == 2


def test_resume_rejects_config_changes_except_more_epochs(run_fit):
    metrics = run_fit()
    config_yaml = Path("run/config.yaml").read_text()
    for flag in ("seed_everything=7", "model.optimizer.lr=0.1", "trainer.fast_dev_run=true"):
        error = get_cli_error(main, ["fit", "--ckpt_path", CHECKPOINT, f"--{flag}"])
        assert f"cannot change {flag.partition('=')[0]}" in error
    assert (read_metrics("run"), Path("run/config.yaml").read_text()) == (metrics, config_yaml)
    main(["fit", "--ckpt_path", CHECKPOINT, "--trainer.max_epochs=3", "--data.workers=0"])
    assert read_metrics("run")["epochs"] == 3
    assert json.loads(Path("run/earlier_metrics.json").read_text()) == metrics


def test_validate_rejects_training_videos(run_fit):
    run_fit()
    arguments = ["validate", "--ckpt_path", CHECKPOINT]
    assert "has no validation split" in get_cli_error(main, arguments)
    assert "was trained on 2" in get_cli_error(main, [*arguments, "--data.validation_subjects=[2]"])


def test_early_stopped_run_is_not_partial(run_fit):
    metrics = run_fit(
        "--trainer.callbacks=EarlyStopping",
        "--trainer.callbacks.monitor=val/videos",
        "--trainer.callbacks.patience=1",
        "--data.validation_subjects=[2]",
        "--trainer.max_epochs=9",
    )
    assert (metrics["epochs"], metrics["partial"]) == (2, False)
    main(["test", "--ckpt_path", CHECKPOINT, "--trainer.default_root_dir=evaluation"])
    assert not read_metrics("evaluation")["partial"]


@pytest.mark.parametrize("precision", ["64", "bf16-mixed"])
def test_fit_supports_precision(run_fit, precision):
    assert run_fit(f"--trainer.precision={precision}")["test/videos"] == 4
