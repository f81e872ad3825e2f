#!/bin/bash
# Build a dataset's store without a GPU. The arguments are passed to `motionfold prepare`.
#SBATCH --job-name=motionfold-prepare
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=USR1@300
#SBATCH --open-mode=append
#SBATCH --output=%x-%j.log
set -eo pipefail
# shellcheck source=/dev/null
[[ -z ${MOTIONFOLD_SETUP:-} ]] || source "$MOTIONFOLD_SETUP"
common_script_path=$(motionfold slurm common)
# shellcheck source=slurm/common.sh
source "$common_script_path"

run_or_requeue motionfold prepare "$@"
