"""Loader workers survive a stop signal that arrives while they start."""

import os
import signal
import sys

import pytest
import torch

from datamodules import MSRAction3D


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGUSR1"])
def test_worker_survives_signal_during_startup(tiny_msr, monkeypatch, signal_name):
    def load_clips(workers):
        datamodule = MSRAction3D(root=str(tiny_msr), frames=4, points=16, workers=workers)
        return torch.cat([batch.clips for batch in datamodule.test_dataloader()])

    def signal_own_process(seed):
        os.kill(os.getpid(), getattr(signal, signal_name))

    expected_clips = load_clips(workers=0)
    monkeypatch.setattr(torch, "manual_seed", signal_own_process)  # Called before worker_init_fn.
    assert torch.equal(load_clips(workers=2), expected_clips)
