"""Tests that an interrupted and resumed run has the same results as an uninterrupted one."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from lightning import Callback

from motionfold.utils.locks import lock_directory
from motionfold_experiments.cli.main import main
from tests.helpers.commands import (
    COMMAND,
    DROPOUT,
    TINY_PSTNET,
    assert_same_run,
    build_environment,
    get_cli_error,
    read_metrics,
    read_starts,
    read_weights,
    wait_until,
)
from tests.helpers.msr_files import write_dataset

pytestmark = pytest.mark.usefixtures("empty_working_directory")
TRIAL_COUNT = int(os.environ.get("MOTIONFOLD_KILL_TRIALS", 2))
TRUST_FLAG = f"--trust_classes={__name__}.SignalSender"
CHECKPOINT_PATH = Path("run/checkpoints/last.ckpt")
TEMPORARY_PATH = CHECKPOINT_PATH.with_name(".last.ckpt.partial")
RUN_FLAGS = [*TINY_PSTNET, *DROPOUT, "--data.clips_per_video=8", "--checkpoint_minutes=0"]


def create_fit_arguments(data_root, world_size, run_directory):
    flags = [f"--trainer.devices={world_size}", f"--trainer.default_root_dir={run_directory}"]
    flags += [f"--data.root={data_root}", "--data.workers=1", "--trainer.max_epochs=5"]
    return ["fit", *RUN_FLAGS, *flags]


@pytest.fixture(scope="module")
def get_uninterrupted_run(tiny_msr, fork_server, tmp_path_factory):
    parent_directory = tmp_path_factory.mktemp("uninterrupted")

    def get_run_directory(world_size):
        run_directory = parent_directory / str(world_size)
        if not run_directory.exists():
            arguments = create_fit_arguments(tiny_msr, world_size, run_directory)
            assert fork_server.run_command(arguments) == 0
        return run_directory

    return get_run_directory


def get_checkpoint_mtime():
    return CHECKPOINT_PATH.stat().st_mtime_ns if CHECKPOINT_PATH.exists() else None


def wait_for_next_checkpoint():
    previous_mtime = get_checkpoint_mtime()
    wait_until(lambda: get_checkpoint_mtime() != previous_mtime)


@pytest.mark.parametrize("trial_index", range(TRIAL_COUNT))
def test_resume_after_random_kills_is_bit_identical(
    trial_index, tiny_msr, fork_server, get_uninterrupted_run
):
    rng = random.Random(trial_index)
    world_size = 1 + trial_index % 2
    arguments = create_fit_arguments(tiny_msr, world_size, "run")
    for interruption in rng.sample(["kill", "terminate", "kill while saving"], 3):
        process_id = fork_server.start_command(arguments)
        # The run has 30 steps. It saves the last one of an epoch before and after validation.
        for _ in range(rng.randint(2, 6)):
            wait_for_next_checkpoint()
        if interruption == "kill while saving":
            wait_until(TEMPORARY_PATH.exists, interval_seconds=0)
        else:
            time.sleep(rng.uniform(0, 0.05))
        signal_number = signal.SIGTERM if interruption == "terminate" else signal.SIGKILL
        os.killpg(process_id, signal_number)  # A scheduler also signals the loader workers.
        expected_exit_code = 143 if interruption == "terminate" else -9
        assert fork_server.wait_for_session(process_id) == expected_exit_code
    assert fork_server.run_command(arguments) == 0
    start_steps = [record["from_step"] for record in read_starts("run")]
    assert len(start_steps) == 4
    assert start_steps == sorted(set(start_steps))
    assert_same_run("run", get_uninterrupted_run(world_size))


class SignalSender(Callback):
    """Sends SIGUSR1 to this process during the step of batch `batch_index`."""

    batch_index = None

    def on_before_backward(self, trainer, task, loss):
        if trainer.fit_loop.epoch_loop.total_batch_idx == self.batch_index:
            signal.raise_signal(signal.SIGUSR1)


@pytest.fixture
def run_fit(tiny_msr, monkeypatch):
    def run_fit_command(*flags, run_directory="run", stop_batch_index=None):
        monkeypatch.setattr(SignalSender, "batch_index", stop_batch_index)
        arguments = ["fit", *RUN_FLAGS, f"--data.root={tiny_msr}", "--trainer.max_epochs=2"]
        if run_directory:
            arguments.append(f"--trainer.default_root_dir={run_directory}")
        arguments += [f"--trainer.callbacks={__name__}.SignalSender", "--checkpoint_minutes=5"]
        arguments += flags
        if stop_batch_index is None:
            main(arguments)
            return
        with pytest.raises(SystemExit) as exit_info:
            main(arguments)
        assert exit_info.value.code == 128 + signal.SIGUSR1

    return run_fit_command


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--trainer.accumulate_grad_batches=4"],
        ["--trainer.max_epochs=-1", "--trainer.max_steps=11"],
        ["--trainer.val_check_interval=0.5"],
    ],
    ids=["default", "gradient accumulation", "max_steps", "mid-epoch validation"],
)
def test_stop_signal_saves_checkpoint_after_next_step(run_fit, flags):
    run_fit(*flags, run_directory="uninterrupted")
    for batch_index in (2, 5) if flags else (0, 4, 5, 8):  # An epoch has six batches.
        run_fit(*flags, stop_batch_index=batch_index)
    run_fit(*flags)
    assert_same_run("run", "uninterrupted")
    if not flags:
        assert [record["from_step"] for record in read_starts("run")] == [0, 1, 5, 6, 9]


def test_fit_finds_interrupted_run_with_same_config(run_fit):
    run_fit(run_directory=None, stop_batch_index=2)
    run_fit("--seed_everything=1", run_directory=None, stop_batch_index=2)
    run_fit("--data.workers=1", run_directory=None)
    starts_by_run = [read_starts(directory) for directory in Path("runs").iterdir()]
    assert {starts[0]["seed"]: len(starts) for starts in starts_by_run} == {0: 2, 1: 1}


def test_resume_accepts_moved_data_and_rejects_changed_data(run_fit):
    run_fit(run_directory="uninterrupted")
    run_fit(stop_batch_index=2)
    moved_root = write_dataset(Path("moved"))
    video_path = moved_root / "a01_s01_e01_sdepth.mat"
    backup_path = video_path.rename("backup")
    error = get_cli_error(run_fit, f"--data.root={moved_root}")
    assert "training videos (6 in the checkpoint, 5 now)" in error
    backup_path.rename(video_path)
    run_fit(
        f"--data.root={moved_root}",
        "--data.stage_dir=local",
        "--model.activation_checkpointing=true",
    )
    assert_same_run("run", "uninterrupted")
    assert "local" in read_starts("run")[-1]["store"]
    assert "local" not in Path("run/config.yaml").read_text()


def test_resume_accepts_different_device_count(run_fit):
    flags = ["--trainer.precision=64", "--model.head.dropout=0"]
    run_fit(*flags, run_directory="uninterrupted")
    run_fit(*flags, stop_batch_index=7)
    command = [*COMMAND, "fit", f"--ckpt_path={CHECKPOINT_PATH}", TRUST_FLAG, "--trainer.devices=2"]
    subprocess.run(command, env=build_environment(), check=True)
    assert [record["processes"] for record in read_starts("run")] == [1, 2]
    torch.testing.assert_close(
        read_weights("run"), read_weights("uninterrupted"), atol=1e-6, rtol=0
    )


def test_resume_uses_backup_when_last_checkpoint_is_corrupt(run_fit):
    run_fit(run_directory="uninterrupted")
    run_fit(stop_batch_index=7)
    CHECKPOINT_PATH.write_bytes(CHECKPOINT_PATH.read_bytes()[:1000])
    TEMPORARY_PATH.symlink_to("absent/file")
    assert "Cannot write" in get_cli_error(run_fit)  # A failed save must keep the backup.
    main(["fit", "--ckpt_path=run", TRUST_FLAG])
    assert read_starts("run")[-1]["from_step"] == 6
    assert_same_run("run", "uninterrupted")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_save_on_full_disk_keeps_checkpoint_intact(run_fit):
    run_fit(stop_batch_index=2)
    expected_content = CHECKPOINT_PATH.read_bytes()
    TEMPORARY_PATH.symlink_to("/dev/full")
    assert "No space left on device" in get_cli_error(run_fit)
    assert CHECKPOINT_PATH.read_bytes() == expected_content
    run_fit()
    assert not read_metrics("run")["partial"]


def test_fit_rejects_locked_run_directory(run_fit, monkeypatch):
    monkeypatch.setattr("motionfold.utils.locks.HEARTBEAT_SECONDS", 0.02)
    run_fit(stop_batch_index=2)
    with lock_directory(Path("run")):
        assert "Another process" in get_cli_error(run_fit)


def test_out_of_memory_error_suggests_activation_checkpointing(run_fit, monkeypatch):
    monkeypatch.setattr(SignalSender, "on_train_start", lambda *_: torch.empty(2**50))
    assert "--model.activation_checkpointing true" in get_cli_error(run_fit)
