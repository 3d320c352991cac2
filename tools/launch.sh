#!/usr/bin/env bash
# Usage: launch.sh PROCESSES SCRIPT [its arguments]. Runs a script of this directory once per GPU,
# or in CPU processes. For several nodes, set NNODES, NODE_RANK, MASTER_ADDR and PORT.
set -euo pipefail
tools=$(dirname "$0")

# The active environment's Python or, if that lacks the plugin, the one from `make setup`.
python=${PYTHON:-python}
"$python" -c 'import mmengine' 2>/dev/null || python=$tools/../.venv/bin/python

exec "$python" -m torch.distributed.run \
    --nnodes="${NNODES:-1}" \
    --node-rank="${NODE_RANK:-0}" \
    --master-addr="${MASTER_ADDR:-127.0.0.1}" \
    --master-port="${PORT:-29500}" \
    --nproc-per-node="${1:?give the number of processes}" \
    "$tools/$2" "${@:3}" --launcher pytorch
