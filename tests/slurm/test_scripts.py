"""The batch scripts on a real SLURM cluster, with CPUs instead of GPUs."""

import json
from pathlib import Path

import pytest

from tests.helpers.commands import DROPOUT, TINY_PSTNET, assert_same_run, read_starts, wait_until
from tests.helpers.skeleton_files import write_florence
from tests.slurm.cluster import start_cluster

pytestmark = pytest.mark.usefixtures("empty_working_directory")
CPU_FLAGS = ["--trainer.accelerator=cpu"]


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as client:
        yield client


@pytest.fixture(autouse=True)
def _print_job_logs(empty_working_directory):
    yield
    for log_path in Path().glob("*.log"):
        print(log_path, log_path.read_text(), sep="\n")


def test_requeued_four_rank_job_matches_uninterrupted_job(cluster, tiny_msr):
    flags = [*TINY_PSTNET, *DROPOUT, *CPU_FLAGS, f"--data.root={tiny_msr}", "--data.workers=1"]
    flags += ["--data.clips_per_video=8", "--trainer.max_epochs=4"]
    stage_directory = Path("node's disk").resolve()
    job_id = cluster.submit_job(
        "node", *flags, "--wandb=offline", MOTIONFOLD_STAGE=str(stage_directory)
    )
    run_directory = Path(f"runs/job-{job_id}")
    wait_until((run_directory / "checkpoints/last.ckpt").exists)
    cluster.run_command("scancel", "--signal=USR1", job_id)
    assert cluster.wait_for_job(job_id) == ["COMPLETED"]
    first_start, second_start = read_starts(run_directory)
    assert (first_start["processes"], first_start["from_step"]) == (4, 0)
    assert 6 <= second_start["from_step"] < 24
    assert second_start["store"].startswith(str(stage_directory))
    assert not list(stage_directory.iterdir())
    wandb_ids = [path.name.rpartition("-")[2] for path in run_directory.glob("wandb/offline-run-*")]
    assert wandb_ids == [(run_directory / "wandb_id").read_text()] * 2

    reference_id = cluster.submit_job("nodes", *flags, sbatch_options=["--nodes=1"])
    assert cluster.wait_for_job(reference_id) == ["COMPLETED"]
    assert_same_run(run_directory, f"runs/job-{reference_id}")
    assert not Path(f"runs/job-{reference_id}/wandb").exists()


def test_job_array_runs_sweep_and_requeues_signaled_task(cluster):
    root = write_florence(Path("florence"))
    recipe_flags = ["--config=configs/florence/gru.yaml", f"--data.root={root}"]
    prepare_id = cluster.submit_job("prepare", *recipe_flags)
    flags = [*CPU_FLAGS, "--folds", 0, 1, 2, "--trainer.max_epochs=40"]
    options = ["--array=1-2", f"--dependency=afterok:{prepare_id}", "--kill-on-invalid-dep=yes"]
    job_id = cluster.submit_job("sweep", *recipe_flags, *flags, sbatch_options=options)
    assert cluster.wait_for_job(prepare_id) == ["COMPLETED"]
    output_directory = Path(f"runs/sweep-{job_id}")
    wait_until((output_directory / "fold1-seed0/checkpoints/last.ckpt").exists)
    cluster.run_command("scancel", "--signal=USR1", f"{job_id}_2")
    assert cluster.wait_for_job(job_id) == ["COMPLETED"] * 2
    start_counts = [len(read_starts(output_directory / f"fold{fold}-seed0")) for fold in range(3)]
    assert start_counts == [1, 2, 1]
    report = json.loads(
        cluster.run_command("motionfold", "report", str(output_directory), "--json")
    )
    assert list(report["experiments"][0]["seeds"][0]["folds"]) == ["0", "1", "2"]
    assert not report["not_counted"]


def test_canceled_and_failed_jobs_are_not_requeued(cluster, tiny_msr):
    flags = [*TINY_PSTNET, *CPU_FLAGS, f"--data.root={tiny_msr}"]
    invalid_job_id = cluster.submit_job("gpu", *flags, "--data.batch_size=0")
    canceled_job_id = cluster.submit_job("gpu", *flags, "--trainer.max_epochs=10000")
    wait_until(Path(f"runs/job-{canceled_job_id}/checkpoints/last.ckpt").exists)
    cluster.run_command("scancel", canceled_job_id)
    assert cluster.wait_for_job(canceled_job_id) == ["CANCELLED"]
    assert cluster.wait_for_job(invalid_job_id) == ["FAILED"]
