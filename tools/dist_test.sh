#!/usr/bin/env bash
# Environment: NNODES, NODE_RANK, MASTER_ADDR, PORT, PYTHON.
[ $# -ge 3 ] || { echo "usage: $0 CONFIG CHECKPOINT GPUS [test.py's flags]" >&2; exit 2; }
source "$(dirname "$(realpath "$0")")/launchers.sh"
with_torchrun "$3" "$tools/test.py" "$1" "$2" "${@:4}"
