#!/usr/bin/env bash
# A sweep on Slurm, with Peacock's environment active. docs/clusters.md has the rest.
#   sbatch examples/slurm.sbatch sweep components --preset cifar10 --out /shared/sweeps/cifar10
#SBATCH --job-name=peacock
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gres=gpu:1
#SBATCH --time=12:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail

# One node needs no cluster: Peacock starts a private Ray there, within the job's CPUs and GPUs.
if ((SLURM_JOB_NUM_NODES == 1)); then
    export LOKY_MAX_CPU_COUNT=$SLURM_CPUS_PER_TASK  # for a Slurm that does not bind jobs to their CPUs
    exec peacock "$@" --local
fi

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
port=$((20000 + SLURM_JOB_ID % 10000))  # jobs may share a node
address=$(getent ahostsv4 "$SLURMD_NODENAME" | awk 'NR == 1 {print $1}')
export RAY_AUTH_TOKEN RAY_ADDRESS=$address:$port

# Ray's head asks three clouds' metadata services where it runs, unless its home holds this file.
scratch=$(mktemp -d /tmp/peacock-XXXXXX)
echo 'provider: {type: local}' > "$scratch/ray_bootstrap_config.yaml"
trap 'kill $(jobs -p) 2> /dev/null; wait; rm -rf "$scratch"' EXIT

# The head only coordinates. Its node gets a worker too, which keeps the user's home.
HOME=$scratch ray start --block --head --node-ip-address="$address" --port="$port" --num-cpus=0 --num-gpus=0 \
    --dashboard-host=127.0.0.1 --temp-dir="$scratch" --disable-usage-stats > "$scratch/head.log" 2>&1 &
until ray status > /dev/null 2>&1; do
    kill -0 $! || { cat "$scratch/head.log"; exit 1; }
    sleep 2
done
# Slurm 22.05 and 23.02 do not pass the job's --cpus-per-task on to srun.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray start --block --address="$RAY_ADDRESS" --num-cpus="$SLURM_CPUS_PER_TASK" --disable-usage-stats > /dev/null &
timeout 180 python -c '
import os, ray, time
ray.init(logging_level="ERROR")
while len(ray.nodes()) <= int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(1)' || echo "Not every node has joined. A sweep uses the others when they do." >&2

peacock "$@" &
sweep=$!
trap 'kill "$sweep"; wait "$sweep"' TERM
wait "$sweep"
