"""Stop signals during validation and the final test, and the processes that a kill leaves."""

import csv
import os
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from lightning import Callback

from motionfold_experiments.cli.main import main
from tests.helpers.commands import (
    DROPOUT,
    TINY_PSTNET,
    assert_same_run,
    find_free_port,
    read_starts,
    wait_until,
)
from tests.helpers.fork_server import find_session_processes

pytestmark = [
    pytest.mark.usefixtures("empty_working_directory"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc"),
]
TRIAL_COUNT = int(os.environ.get("MOTIONFOLD_KILL_TRIALS", 2))
EVENTS_PATH = Path("events.log")


class EventSignaler(Callback):
    """Appends each event to `EVENTS_PATH`, and acts at the event that $STOP_EVENT names.

    With $STOP_DELAY_SECONDS, it sends $STOP_SIGNAL to the process group after that delay. With
    $STOP_SIGNAL alone, it signals this process at once. With neither, it blocks forever.
    """

    sender_process = None

    def handle_event(self, trainer, name, batch_index=0):
        event = f"{name}:{trainer.global_step}:{batch_index}"
        if trainer.is_global_zero:
            with EVENTS_PATH.open("a") as events_file:
                print(event, file=events_file)
        if event != os.environ.get("STOP_EVENT"):
            return
        if "STOP_SIGNAL" not in os.environ:
            threading.Event().wait()
        signal_number = int(os.environ["STOP_SIGNAL"])
        if "STOP_DELAY_SECONDS" in os.environ:
            assert os.getpgrp() == os.getpid(), "the run must have its own process group"
            # Loader workers obey their parent, so another process must send the signal.
            script = f"sleep $STOP_DELAY_SECONDS; kill -{signal_number} -{os.getpid()}"
            self.sender_process = subprocess.Popen(["sh", "-c", script], start_new_session=True)
        else:
            signal.raise_signal(signal_number)

    def on_train_batch_start(self, trainer, task, batch, batch_index):
        self.handle_event(trainer, "train", batch_index)

    def on_validation_batch_start(self, trainer, task, batch, batch_index):
        self.handle_event(trainer, "validation", batch_index)

    def on_test_batch_start(self, trainer, task, batch, batch_index):
        self.handle_event(trainer, "test", batch_index)

    def on_test_epoch_end(self, trainer, task):
        if self.sender_process:  # The run must not finish before the signal.
            self.sender_process.wait()


def pop_events():
    events = EVENTS_PATH.read_text().split()
    EVENTS_PATH.unlink()
    return events


def read_monitor_curve(run_directory):
    """Return the step and the metrics of each validation, over all starts of a run."""
    rows = []
    for path in sorted(Path(run_directory).glob("curves/*/metrics.csv")):
        for row in csv.DictReader(path.read_text().splitlines()):
            if row.get("monitor/video_accuracy"):
                metrics = {key: value for key, value in row.items() if key.startswith("monitor/")}
                rows.append((row["step"], metrics))
    return rows


@pytest.fixture(scope="module")
def run_flags(tiny_msr):
    """Return the flags of a run of two epochs of three steps, which validates on all test clips."""
    return [
        *TINY_PSTNET,
        *DROPOUT,
        f"--data.root={tiny_msr}",
        "--data.batch_size=4",
        "--data.clips_per_video=2",
        "--data.monitor_clips=null",
        "--trainer.max_epochs=2",
        "--trainer.limit_val_batches=3",
        "--trainer.limit_test_batches=3",
        f"--trainer.callbacks={__name__}.EventSignaler",
    ]


@pytest.mark.parametrize(
    ("flags", "stop_events", "expected_start_steps"),
    [
        ([], ["validation:3:1", "validation:3:2", "validation:6:0", "test:6:1"], [0, 3, 3, 6, 6]),
        (["--trainer.max_epochs=-1", "--trainer.max_steps=3"], ["validation:3:1"], [0, 3]),
        (["--trainer.val_check_interval=2"], ["train:1:1", "validation:5:1"], [0, 2, 5]),
        (  # The second signal interrupts an accumulation, so no new checkpoint is saved.
            ["--trainer.val_check_interval=1", "--trainer.accumulate_grad_batches=2"],
            ["validation:1:0", "validation:2:1", "validation:2:0"],
            [0, 1, 2, 2],
        ),
    ],
    ids=["default", "max_steps", "mid-epoch validation", "gradient accumulation"],
)
def test_signal_stops_evaluation_within_batch_and_run_resumes_exactly(
    run_flags, monkeypatch, flags, stop_events, expected_start_steps
):
    arguments = ["fit", *run_flags, *flags]
    main([*arguments, "--trainer.default_root_dir=uninterrupted"])
    monkeypatch.setenv("STOP_SIGNAL", str(signal.SIGUSR1.value))
    for stop_event in stop_events:
        monkeypatch.setenv("STOP_EVENT", stop_event)
        with pytest.raises(SystemExit) as exit_info:
            main([*arguments, "--trainer.default_root_dir=run"])
        assert exit_info.value.code == 128 + signal.SIGUSR1
        assert pop_events()[-1] == stop_event
    monkeypatch.delenv("STOP_EVENT")
    main([*arguments, "--trainer.default_root_dir=run"])
    assert [record["from_step"] for record in read_starts("run")] == expected_start_steps
    assert_same_run("run", "uninterrupted")
    assert read_monitor_curve("run") == read_monitor_curve("uninterrupted") != []


def test_signal_to_one_rank_stops_evaluation_on_all_ranks(run_flags, fork_server):
    def run_two_ranks(run_directory, **second_rank_variables):
        arguments = ["fit", *run_flags, "--trainer.devices=2", "--trainer.max_epochs=1"]
        arguments.append(f"--trainer.default_root_dir={run_directory}")
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": find_free_port()}
        process_ids = [
            fork_server.start_command(arguments, LOCAL_RANK=0, **address),
            fork_server.start_command(arguments, LOCAL_RANK=1, **address, **second_rank_variables),
        ]
        return list(map(fork_server.wait_for_session, process_ids))

    assert run_two_ranks("uninterrupted") == [0, 0]
    for stop_event in ("validation:3:1", "test:3:0"):
        exit_codes = run_two_ranks("run", STOP_EVENT=stop_event, STOP_SIGNAL=signal.SIGTERM.value)
        assert exit_codes == [143, 0]
        assert pop_events()[-1] == stop_event
    assert run_two_ranks("run") == [0, 0]
    assert_same_run("run", "uninterrupted")


@pytest.fixture(scope="module")
def uninterrupted_run(run_flags, fork_server, tmp_path_factory):
    """Return the directory of a finished run, and its events."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("uninterrupted"))
        assert fork_server.run_command(["fit", *run_flags, "--trainer.default_root_dir=run"]) == 0
        return Path("run").resolve(), pop_events()


@pytest.mark.parametrize("trial_index", range(TRIAL_COUNT))
def test_signal_to_process_group_leaves_checkpoint_and_no_process(
    trial_index, run_flags, fork_server, uninterrupted_run
):
    rng = random.Random(trial_index)
    expected_directory, events = uninterrupted_run
    if trial_index % 2 == 0:
        events = [event for event in events if event.startswith("validation")]
    signal_number = rng.choice([signal.SIGTERM, signal.SIGUSR1])
    arguments = ["fit", *run_flags, "--data.workers=2", "--trainer.default_root_dir=run"]
    exit_code = fork_server.run_command(
        arguments,
        STOP_EVENT=rng.choice(events),
        STOP_SIGNAL=signal_number.value,
        STOP_DELAY_SECONDS=f"{rng.uniform(0, 0.05):.3f}",
    )
    assert Path("run/checkpoints/last.ckpt").exists()
    stop_step = int(pop_events()[-1].split(":")[1])
    # Between training and the test, nothing is unsaved, so the signal has its default action.
    assert exit_code == 128 + signal_number or (exit_code, stop_step) == (-signal_number, 6)
    assert fork_server.run_command(arguments) == 0
    assert read_starts("run")[-1]["from_step"] >= stop_step
    assert_same_run("run", expected_directory)


@pytest.mark.parametrize(
    ("command", "min_process_count"),
    [
        (["fit", "--trainer.devices=2", "--trainer.default_root_dir=run"], 4),
        (["sweep", "--output=sweep", "--jobs=1"], 5),
    ],
    ids=["ranks", "sweep workers"],
)
def test_sigkill_to_main_process_leaves_no_process(
    run_flags, fork_server, command, min_process_count
):
    arguments = [*command, *run_flags, "--data.workers=1"]
    process_id = fork_server.start_command(arguments, STOP_EVENT="train:0:0")
    wait_until(EVENTS_PATH.exists, interval_seconds=0.02)
    assert len(find_session_processes(process_id)) >= min_process_count
    os.kill(process_id, signal.SIGKILL)
    assert fork_server.wait_for_session(process_id) == -signal.SIGKILL
