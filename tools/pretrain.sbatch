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
# When a node dies, the other ranks fail at once. srun must wait until slurm has noticed the node
# (SlurmdTimeout) and requeues the job, or the job would count as failed.
srun --wait=1800 --kill-on-bad-exit=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    python -m focus_plugin train "$@" --launcher slurm --resume || status=$?

can_go_on() {
    case $status in
    # SIGUSR1: time was running out, and the run has saved itself.
    138) true ;;
    # SIGTERM: slurm does not requeue a pre-empted job that ends within its grace time.
    143) [[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --Format=PreemptTime) == *[0-9]* ]] ;;
    # The work dir is locked: a node that slurm has lost may still run the earlier attempt.
    75) [ "${SLURM_RESTART_COUNT:-0}" -gt 0 ] ;;
    *) false ;;
    esac
}
if can_go_on; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
