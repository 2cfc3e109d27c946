#!/usr/bin/env bash
# Environment: GPUS, GPUS_PER_NODE, CPUS_PER_TASK, GRES, SRUN_ARGS, PORT, PYTHON.
[ $# -ge 4 ] || { echo "usage: $0 PARTITION JOB_NAME CONFIG WORK_DIR [train.py's flags]" >&2; exit 2; }
source "$(dirname "$(realpath "$0")")/launchers.sh"
with_srun "$1" "$2" "$tools/train.py" "$3" --work-dir "$4" "${@:5}"
