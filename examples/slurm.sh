#!/bin/bash
# A sweep on a Ray cluster that lasts as long as one Slurm job. The arguments are those of `undercroft sweep`:
#     sbatch --gpus-per-node=4 examples/slurm.sh sweeps/katakomba.yaml --out /shared/out
#SBATCH --nodes=4 --exclusive --time=24:00:00
set -euo pipefail
export RAY_USAGE_STATS_ENABLED=0
port=6379
address="$(hostname):$port"

# The other nodes find the token in the shared home folder. Older versions of Ray have none.
ray get-auth-token --generate >/dev/null || true

# This script runs on the job's first node, which is the head. Ray takes all of a node, hence --exclusive.
trap 'ray stop || true' EXIT
ray start --head --port="$port" --include-dashboard=false
others=$((SLURM_JOB_NUM_NODES - 1))
if ((others)); then
    srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" --kill-on-bad-exit=0 \
        ray start --address="$address" --block &
fi

undercroft sweep "$@" --ray "$address"
