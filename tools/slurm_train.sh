#!/usr/bin/env bash
# Usage: slurm_train.sh PARTITION JOB_NAME CONFIG [options of train.py]
# Reads GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS, as mmseg's script does.
set -euo pipefail
gpu_count=${GPUS:-4}
gpus_per_node=${GPUS_PER_NODE:-$((gpu_count < 4 ? gpu_count : 4))}
read -ra srun_args <<<"${SRUN_ARGS:-}"

exec srun --partition="$1" --job-name="$2" \
    --ntasks="$gpu_count" --ntasks-per-node="$gpus_per_node" --gres="gpu:$gpus_per_node" \
    --cpus-per-task="${CPUS_PER_TASK:-8}" --kill-on-bad-exit=1 "${srun_args[@]}" \
    "${PYTHON:-python}" -u "$(dirname "$0")/train.py" "$3" "${@:4}" --launcher slurm
