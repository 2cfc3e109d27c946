#!/usr/bin/env bash
# Environment: NNODES, NODE_RANK, MASTER_ADDR, PORT, PYTHON.
[ $# -ge 2 ] || { echo "usage: $0 CONFIG GPUS [train.py's flags]" >&2; exit 2; }
source "$(dirname "$(realpath "$0")")/launchers.sh"
with_torchrun "$2" "$tools/train.py" "$1" "${@:3}"
