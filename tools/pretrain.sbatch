#!/usr/bin/env bash
# Two nodes of four GPUs, requeued until the run is done. With the environment active:
#   sbatch tools/pretrain.sbatch byol_focus_knee --data-root DIR --gaze-root DIR --work-dir DIR
#SBATCH --job-name=focus
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=5
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR1@120

status=0
# From slurm 22.05, srun does not inherit --cpus-per-task.
srun --wait=60 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    python -m focus_plugin train "$@" --launcher slurm --resume || status=$?
# 138 is 128 + SIGUSR1: time was running out, and the run has saved itself.
if [ "$status" -eq 138 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
