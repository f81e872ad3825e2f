# shellcheck shell=bash
# Variables and functions shared by the batch scripts. The user's flags come last, so they override
# the flags that are set here.
#
# The names `training`, `fit` and `run_or_requeue` must not change: queued and requeued jobs, and
# users' copies of the scripts, source the installed version of this file.

export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1} PYTHONUNBUFFERED=1
# An explicit accelerator makes a job without a GPU fail instead of falling back to its CPUs.
training=(--trainer.accelerator cuda)
stage_directory=${MOTIONFOLD_STAGE:-}
if [[ $stage_directory == auto ]]; then
    stage_directory=${SLURM_TMPDIR:-${TMPDIR:-/tmp}}
fi
if [[ -n $stage_directory ]]; then
    stage_directory+=/motionfold-$SLURM_JOB_ID
    training+=(--data.stage_dir "$stage_directory")
fi

# Run `motionfold fit` with one rank per SLURM task. The arguments are additional flags.
fit() {
    # SLURM guarantees SLURM_NTASKS only if --ntasks is given.
    local task_count=${SLURM_NTASKS:-$((SLURM_NTASKS_PER_NODE * SLURM_JOB_NUM_NODES))}
    run_or_requeue motionfold fit --trainer.default_root_dir "runs/job-$SLURM_JOB_ID" \
        --trainer.devices "$((task_count / SLURM_JOB_NUM_NODES))" \
        --trainer.num_nodes "$SLURM_JOB_NUM_NODES" "${training[@]}" "$@"
}

# Run the arguments as a command under srun, and requeue the job if a stop signal ended it.
run_or_requeue() {
    local exit_status=0
    local job_id=$SLURM_JOB_ID
    if [[ -n ${SLURM_ARRAY_JOB_ID:-} ]]; then
        job_id=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
    fi
    # SLURM 22.05 to 23.02 does not propagate --cpus-per-task to srun.
    srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 "$@" || exit_status=$?
    if [[ -n $stage_directory ]]; then
        srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 rm -rf -- "$stage_directory" || true
    fi
    # The job is still RUNNING after the time limit's SIGUSR1, or the SIGTERM of a preemption with
    # a grace time, but not after scancel.
    if ((exit_status == 128 + $(kill -l USR1) || exit_status == 128 + $(kill -l TERM))) &&
        [[ $(squeue --noheader --jobs="$job_id" --format=%T) == RUNNING ]]; then
        local max_restarts=${MOTIONFOLD_MAX_RESTARTS:-50}
        if ((${SLURM_RESTART_COUNT:-0} < max_restarts)); then
            scontrol requeue "$job_id"
        else
            echo "Job $job_id reached the limit of $max_restarts restarts and is not requeued." \
                "Increase --time or MOTIONFOLD_MAX_RESTARTS." >&2
        fi
    fi
    return "$exit_status"
}
