"""A single-node SLURM cluster on the loopback interface, with a private config and munge key.

The node declares 64 CPUs and four GPUs, so that the batch scripts run unmodified.
"""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.helpers.commands import build_environment, find_free_port, wait_until

SLURM_CONFIG_TEMPLATE = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={directory}/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
SlurmctldLogFile={directory}/slurmctld.log
SlurmdLogFile={directory}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=64 RealMemory=512000 Gres=gpu:4
PartitionName=main Nodes=localhost Default=YES State=UP
"""
ACTIVE_JOB_STATES = {"PENDING", "RUNNING", "COMPLETING"}


class ClusterClient:
    """Runs SLURM commands against the cluster whose slurm.conf is in `directory`."""

    def __init__(self, directory):
        search_directories = [str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"]
        self.environment = build_environment(
            SLURM_CONF=f"{directory}/slurm.conf",
            PATH=os.pathsep.join(search_directories),
            WANDB_CONFIG_DIR=str(directory),
            WANDB_DATA_DIR=str(directory),
        )

    def run_command(self, *command, check=True, **variables):
        """Run `command` with the environment `variables` added, and return its stdout."""
        process = subprocess.run(
            command, env=self.environment | variables, capture_output=True, text=True
        )
        if check:
            assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    def submit_job(self, script_name, *arguments, sbatch_options=(), **variables):
        """Submit the batch script `script_name` with `arguments`, and return the job ID."""
        script_path = self.run_command("motionfold", "slurm", script_name)
        return self.run_command(
            "sbatch", "--parsable", *sbatch_options, script_path, *map(str, arguments), **variables
        )

    def get_job_states(self, job_id):
        """Return the state of the job `job_id`, or of each of its array tasks, as a list."""
        output = self.run_command("squeue", "-h", "-r", "--states=all", f"--jobs={job_id}", "-o%T")
        return output.split()

    def wait_for_job(self, job_id):
        """Wait until the job or array `job_id` has ended, and return its final states."""

        def has_ended():
            self._skip_requeue_delay(job_id)
            return ACTIVE_JOB_STATES.isdisjoint(self.get_job_states(job_id))

        wait_until(has_ended, timeout_seconds=300, interval_seconds=0.5)
        return self.get_job_states(job_id)

    def _skip_requeue_delay(self, job_id):
        """Start the requeued tasks of `job_id` now instead of after SLURM's two-minute delay."""
        output = self.run_command("squeue", "-h", "-r", "-tPD", f"--jobs={job_id}", "-o%i %r")
        for task_id, reason in map(str.split, output.splitlines()):
            if reason == "BeginTime":
                time.sleep(1.1)  # SLURM fails a job that restarts in the second it was stopped.
                self.run_command(
                    "scontrol", "update", f"JobId={task_id}", "StartTime=now", check=False
                )


def write_cluster_files(directory):
    """Write the SLURM config, the GPU device files and the munge key to `directory`."""
    directory.chmod(0o755)
    slurm_config = SLURM_CONFIG_TEMPLATE.format(
        directory=directory,
        host=socket.gethostname().partition(".")[0],
        user=getpass.getuser(),
        controller_port=find_free_port(),
        node_port=find_free_port(),
    )
    (directory / "slurm.conf").write_text(slurm_config)
    (directory / "gres.conf").write_text(f"Name=gpu File={directory}/gpu[0-3]\n")
    for gpu_index in range(4):
        (directory / f"gpu{gpu_index}").touch()
    for name in ("state", "spool"):
        (directory / name).mkdir()
    (directory / "munge.key").write_bytes(secrets.token_bytes(128))
    (directory / "munge.key").chmod(0o600)


@contextmanager
def start_cluster():
    """Start the daemons, yield a `ClusterClient`, and stop the daemons on exit."""
    with TemporaryDirectory() as directory_name, ExitStack() as stack:
        directory = Path(directory_name)
        client = ClusterClient(directory)
        for program in ("munged", "slurmctld", "slurmd", "sbatch"):
            assert shutil.which(program, path=client.environment["PATH"]), (
                f"{program} not found. Install Debian's slurmctld, slurmd, slurm-client and munge."
            )
        write_cluster_files(directory)

        def start_daemon(*command):
            daemon = subprocess.Popen(
                command,
                env=client.environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        def is_node_idle():
            return client.run_command("sinfo", "-ho%t", check=False) == "idle"

        socket_path = directory / "munge.socket"
        file_flags = [
            f"--{suffix}-file={directory}/munge.{suffix}"
            for suffix in ("key", "pid", "log", "seed")
        ]
        start_daemon("munged", "--foreground", "--force", f"--socket={socket_path}", *file_flags)
        wait_until(socket_path.exists, timeout_seconds=20)
        start_daemon("slurmctld", "-D")
        start_daemon("slurmd", "-D", "-N", "localhost")
        try:
            wait_until(is_node_idle, timeout_seconds=40, interval_seconds=0.3)
            yield client
        finally:
            for log_path in directory.glob("slurm*.log"):
                print(log_path.read_text()[-2000:])
            client.run_command("scancel", "--partition=main", check=False)
