"""Arguments, readers and assertions for tests of the command line."""

import json
import os
import socket
import sys
import time
from pathlib import Path

import pytest
import torch

REPOSITORY = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "motionfold_experiments"]
TINY_CLIPS = ["--data.frames=4", "--data.frame_stride=1", "--data.points=64", "--data.batch_size=8"]
TINY_COMPACT = ["--config=configs/msr/compact.yaml", *TINY_CLIPS, "--trainer.max_epochs=2"]
# This model has batch norm and MotionPDE.
TINY_PSTNET = [
    "--config=configs/msr/pstnet_motionpde.yaml",
    *TINY_CLIPS,
    "--model.backbone.mid_channels=[4,4,4,4,4,4]",
    "--model.backbone.out_channels=[8,8,8,8,8,8]",
    "--model.regularizer.hidden_channels=16",
]
DROPOUT = ["--model.head=motionfold.heads.ClipHead", "--model.head.dropout=0.3"]


def build_environment(**variables):
    """Return the environment of a single-threaded subprocess, with `variables` added."""
    return {**os.environ, "PYTHONPATH": str(REPOSITORY), "OMP_NUM_THREADS": "1", **variables}


def find_free_port():
    """Return a TCP port that is not in use on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, timeout_seconds=120, interval_seconds=0.002):
    """Call `condition` every `interval_seconds` until it is true; fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"condition is still false after {timeout_seconds} s"
        time.sleep(interval_seconds)


def read_starts(run_directory):
    """Return the records of starts.jsonl in `run_directory`, or [] if the file does not exist."""
    path = Path(run_directory) / "starts.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def read_metrics(run_directory):
    """Return the content of metrics.json in `run_directory`."""
    return json.loads((Path(run_directory) / "metrics.json").read_text())


def read_weights(run_directory):
    """Return the state dict of the last checkpoint in `run_directory`."""
    return torch.load(f"{run_directory}/checkpoints/last.ckpt")["state_dict"]


def assert_same_run(first_directory, second_directory):
    """Assert that two run directories have bitwise equal weights and equal metrics."""
    torch.testing.assert_close(
        read_weights(first_directory), read_weights(second_directory), atol=0, rtol=0
    )
    assert read_metrics(first_directory) == read_metrics(second_directory)


def get_cli_error(function, *args, **kwargs):
    """Call `function` with `args` and `kwargs`, and return the one-line error it exits with."""
    with pytest.raises(SystemExit) as exit_info:
        function(*args, **kwargs)
    message = exit_info.value.code
    assert message.startswith("motionfold: error: ")
    assert "\n" not in message
    return message
