# shellcheck shell=bash
# What dist_*.sh and slurm_*.sh share.
set -euo pipefail
tools=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
if [ -z "${PYTHON:-}" ]; then
    PYTHON=python
    # With no environment active, the one that `make` sets up.
    if [ -z "${VIRTUAL_ENV:-}${CONDA_PREFIX:-}" ] && [ -x "$tools/../.venv/bin/python" ]; then
        PYTHON=$tools/../.venv/bin/python
    fi
fi
export PYTHONPATH=$tools/..${PYTHONPATH:+:$PYTHONPATH}

with_torchrun() { # PROCESSES SCRIPT ARGUMENT...
    local meet=(--rdzv-backend=c10d --rdzv-endpoint="127.0.0.1:${PORT:-0}" --local-addr=127.0.0.1)
    if [ "${NNODES:-1}" -gt 1 ]; then # then they must agree on a port; one node takes a free one
        meet=(--node-rank="${NODE_RANK:-0}" --master-addr="${MASTER_ADDR:?name the first node}"
            --master-port="${PORT:-29500}")
    fi
    "$PYTHON" -m torch.distributed.run --nnodes="${NNODES:-1}" --nproc-per-node="$1" \
        "${meet[@]}" "${@:2}" --launcher pytorch &
    local agent=$! status=0
    # torchrun passes on SIGTERM only, and then gives the ranks 30 seconds to save.
    trap 'kill -TERM "$agent" 2>/dev/null || true' TERM USR1 INT
    while wait "$agent" && status=0 || status=$?; kill -0 "$agent" 2>/dev/null; do :; done
    return "$status"
}

with_srun() { # PARTITION JOB_NAME SCRIPT ARGUMENT...
    local tasks=${GPUS:-8}
    local per_node=${GPUS_PER_NODE:-$((tasks < 8 ? tasks : 8))}
    [ -z "${PORT:-}" ] || export MASTER_PORT=$PORT
    # shellcheck disable=SC2086 # SRUN_ARGS holds several words
    exec srun --partition="$1" --job-name="$2" --gres="${GRES:-gpu:$per_node}" --ntasks="$tasks" \
        --ntasks-per-node="$per_node" --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 \
        ${SRUN_ARGS:-} "$PYTHON" -u "${@:3}" --launcher slurm
}
