#!/bin/bash
# Train on multiple nodes (sbatch --nodes N). The arguments are passed to `motionfold fit`.
#SBATCH --job-name=motionfold
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --mem=128G
#SBATCH --time=12:00:00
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

fit "$@"
