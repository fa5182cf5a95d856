#!/usr/bin/env bash
# Usage: launch.sh PROCESSES SCRIPT [ARGUMENT...]. Several nodes take NNODES, NODE_RANK, MASTER_ADDR and PORT.
set -euo pipefail
processes=$1
script=$(dirname "$0")/$2
shift 2
# torchrun would leave each process one thread, however many cores there are.
threads=$(($(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN) / processes))
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((threads > 0 ? threads : 1))}
export MKL_NUM_THREADS=${MKL_NUM_THREADS:-$OMP_NUM_THREADS}
export MMSEG_SVL_LAUNCHER=$$
exec "${PYTHON:-python}" -m torch.distributed.run --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" --nproc-per-node "$processes" \
    "$script" "$@" --launcher pytorch
