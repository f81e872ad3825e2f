"""Run many commands on several ranks, in processes that import torch only once."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from lightning import Callback, Trainer
from torch import nn
from torch.utils.data import DataLoader, Subset

from motionfold_experiments.cli.main import main
from tests.helpers.commands import build_environment, find_free_port
from tests.helpers.tasks import TASK_NAMES, TRAINER_KWARGS, create_dataset, create_task

TIMEOUT_SECONDS = 300
PLAIN_TRAINER_COMMAND = "plain_trainer"  # Runs `run_plain_trainer` instead of the command line.


class GradientRecorder(Callback):
    """Save the gradients of every step to gradients.pt in the run directory."""

    def __init__(self):
        self.step_gradients = []

    def on_before_optimizer_step(self, trainer, task, optimizer):
        gradients = {
            name: parameter.grad.clone()
            for name, parameter in task.named_parameters()
            if parameter.grad is not None
        }
        self.step_gradients.append(gradients)

    def on_train_end(self, trainer, task):
        if trainer.is_global_zero:
            torch.save(self.step_gradients, Path(trainer.default_root_dir, "gradients.pt"))


class TorchBatchNormBackbone(nn.Module):
    """A custom backbone that uses PyTorch's batch norm."""

    channels = 8

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 1), nn.BatchNorm2d(8), nn.ReLU())

    def forward(self, clips):
        return self.layers(clips.movedim(3, 1)).movedim(1, 3), clips


def run_plain_trainer(world_size, output_directory):
    """Fit and test each task on (clips, labels) batches, and write the metrics to metrics.json."""
    metrics = {}
    for task_name in TASK_NAMES:
        torch.manual_seed(0)
        task = create_task(task_name)
        loader = DataLoader(create_dataset(task_name), batch_size=6 // world_size)
        # Overfitting on all batches turns off the shuffling of Lightning's DistributedSampler.
        trainer = Trainer(**TRAINER_KWARGS, devices=world_size, overfit_batches=2, precision=64)
        trainer.fit(task, loader)
        # With 11 clips on 2 ranks, the DistributedSampler repeats one, which must count once.
        test_loader = DataLoader(Subset(loader.dataset, range(11)), batch_size=loader.batch_size)
        (metrics[task_name],) = trainer.test(task, test_loader, verbose=False)
    if trainer.is_global_zero:
        Path(output_directory).mkdir(parents=True)
        Path(output_directory, "metrics.json").write_text(json.dumps(metrics))
    if world_size > 1:
        torch.distributed.destroy_process_group()


def run_command(arguments, world_size, output_directory):
    if arguments == [PLAIN_TRAINER_COMMAND]:
        run_plain_trainer(world_size, output_directory)
    else:
        devices_flag = f"--trainer.devices={world_size}"
        main([*arguments, devices_flag, f"--trainer.default_root_dir={output_directory}"])


def run_on_ranks(world_size, commands):
    """Run `commands`, which maps output directories to arguments, on `world_size` processes."""
    jobs = [
        (find_free_port(), arguments, world_size, str(output_directory))
        for output_directory, arguments in commands.items()
    ]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", __name__, json.dumps(jobs)],
            env=build_environment(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1"),
        )
        for rank in range(world_size)
    ]
    try:
        exit_codes = [process.wait(timeout=TIMEOUT_SECONDS) for process in processes]
        assert exit_codes == [0] * world_size
    finally:
        for process in processes:
            process.kill()


if __name__ == "__main__":
    for port, *job in json.loads(sys.argv[1]):
        os.environ["MASTER_PORT"] = str(port)
        run_command(*job)
