#!/bin/bash
# Shard a sweep over the tasks of a job array of any size: sbatch --array=0-9.
# The arguments are passed to `motionfold sweep`.
#SBATCH --job-name=motionfold-sweep
#SBATCH --array=0-3
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=USR1@300
#SBATCH --open-mode=append
#SBATCH --output=%x-%A_%a.log
set -eo pipefail
# shellcheck source=/dev/null
[[ -z ${MOTIONFOLD_SETUP:-} ]] || source "$MOTIONFOLD_SETUP"
common_script_path=$(motionfold slurm common)
# shellcheck source=slurm/common.sh
source "$common_script_path"

if ((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 != SLURM_ARRAY_TASK_COUNT)); then
    echo "--array must be a contiguous range such as 0-9, got $SLURM_ARRAY_TASK_COUNT task IDs" \
        "from $SLURM_ARRAY_TASK_MIN to $SLURM_ARRAY_TASK_MAX. Some runs would have no task." >&2
    exit 2
fi
run_or_requeue motionfold sweep --output "runs/sweep-$SLURM_ARRAY_JOB_ID" --jobs 1 \
    --part "$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))/$SLURM_ARRAY_TASK_COUNT" \
    "${training[@]}" "$@"
