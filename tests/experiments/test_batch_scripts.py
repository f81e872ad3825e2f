"""The commands that the batch scripts build, with a stub for srun."""

import os
import re
import subprocess
import sys

import pytest

from tests.helpers.commands import REPOSITORY

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
SCRIPT_DIRECTORY = REPOSITORY / "slurm"
JOB_VARIABLES = {
    "SLURM_JOB_ID": "7",
    "SLURM_NTASKS": "1",
    "SLURM_JOB_NUM_NODES": "1",
    "SLURM_CPUS_PER_TASK": "8",
    "SLURM_ARRAY_JOB_ID": "7",
    "SLURM_ARRAY_TASK_ID": "0",
    "SLURM_ARRAY_TASK_MIN": "0",
    "SLURM_ARRAY_TASK_MAX": "0",
    "SLURM_ARRAY_TASK_COUNT": "1",
}


@pytest.fixture
def run_script(tmp_path):
    """Return a function that runs bash with its arguments, and returns those that srun receives."""
    setup_path = tmp_path / "setup.sh"
    setup_path.write_text(
        'srun() { printf "%s\\n" "$@"; }\nmotionfold() { echo "$COMMON_SCRIPT_PATH"; }\n'
    )
    environment = JOB_VARIABLES | {
        "PATH": os.environ["PATH"],
        "MOTIONFOLD_SETUP": str(setup_path),
        "COMMON_SCRIPT_PATH": str(SCRIPT_DIRECTORY / "common.sh"),
    }
    return lambda *arguments: subprocess.check_output(
        ["bash", *arguments], env=environment, text=True
    ).splitlines()


@pytest.mark.parametrize("script_name", ["gpu", "node", "nodes", "sweep"])
def test_script_adds_no_wandb_flag(run_script, script_name):
    arguments = run_script(SCRIPT_DIRECTORY / f"{script_name}.sbatch", "--config", "my recipe.yaml")
    assert arguments[-4:] == ["--trainer.accelerator", "cuda", "--config", "my recipe.yaml"]
    assert not any("wandb" in argument for argument in arguments)


def test_common_script_keeps_names_that_queued_jobs_call(run_script):
    script = 'set -e; source "$MOTIONFOLD_SETUP"; source "$COMMON_SCRIPT_PATH"; '
    arguments = run_script("-c", script + 'fit --first; run_or_requeue second "${training[@]}"')
    assert "--first" in arguments
    assert arguments[-3:] == ["second", "--trainer.accelerator", "cuda"]


def test_documented_training_jobs_depend_on_prepare_job():
    text = (REPOSITORY / "docs/cluster.md").read_text().replace("\\\n", "")
    commands = re.findall(r"^sbatch .*motionfold slurm (?!prepare).*", text, re.MULTILINE)
    assert commands
    assert all("--dependency=afterok:" in command for command in commands)
