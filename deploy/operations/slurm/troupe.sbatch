#!/usr/bin/env bash
# Trains on every node of the allocation. The first also coordinates and learns.
#
#   TROUPE=build/bin/troupe sbatch --nodes=4 [--gpus-per-node=1] troupe.sbatch CONFIG RUN [--set KEY=VALUE]...
#
# CONFIG has no [[nodes]]. Near its time limit the job saves a checkpoint, and goes back into the queue.
#
#SBATCH --job-name=troupe
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -euo pipefail

# Only the time limit sends this signal, so a job that fails or is cancelled stays out of the queue.
out_of_time=
trap 'out_of_time=1' USR1

usage="usage: sbatch troupe.sbatch CONFIG RUN [--set KEY=VALUE]..."
given=${1:?$usage}
run=${2:?$usage}
requeues=${TROUPE_REQUEUES:-100}
restarts=${TROUPE_RESTARTS:-100}
if [[ ! $requeues,$restarts =~ ^[0-9]+,[0-9]+$ ]]; then
  echo "TROUPE_REQUEUES and TROUPE_RESTARTS must be whole numbers" >&2
  exit 2
fi
# Jobs may share a machine.
port=${TROUPE_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
names=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
mapfile -t hosts <<<"$names"
head=${hosts[0]}

# Beside the original, since the paths in a config start from its folder.
config=$(dirname "$given")/.troupe-$SLURM_JOB_ID.toml
secret=$run/nodes/secret-$SLURM_JOB_ID
trap 'rm -f "$config" "$secret"' EXIT
mkdir -p "$run/nodes"
(umask 077 && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$secret")
# The workers are listed, so that the defaults count them and the start waits for them.
{
  cat "$given"
  printf '\n[[nodes]]\nname = "%s"\naddress = "%s:%s"\nbind = "0.0.0.0:%s"\n' "$head" "$head" "$port" "$port"
  echo 'roles = ["coordinator", "learner", "replay", "worker", "evaluator"]'
  for host in "${hosts[@]:1}"; do printf '\n[[nodes]]\nname = "%s"\nroles = ["worker"]\n' "$host"; done
} >"$config"

# Since Slurm 22.05, srun does not take this from the job.
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
node=("${TROUPE:-troupe}" node "$config" "--set=cluster.secret_file=$secret")
if ((${SLURM_GPUS_ON_NODE:-0})); then
  node+=(--set=learners.device=cuda --set=workers.inference=central --set=workers.device=cuda)
fi
node+=("${@:3}")

# A worker's task: keep_running RESTARTS COMMAND...
# shellcheck disable=SC2317 # srun is given its text.
keep_running() {
  local left=$((10#$1)) status
  # The node gets the signal too, and the task lasts until it has left.
  trap 'exit 143' TERM
  while true; do
    "${@:2}" --name="$SLURMD_NODENAME" && return
    status=$?
    # A refusal would only come again, and 143 means that somebody has stopped the node.
    ((status != 2 && status != 143 && left-- > 0)) || return "$status"
    echo "$SLURMD_NODENAME ended with status $status, and starts again in 5 s" >&2
    sleep 5
  done
}

# The workers are a step of their own, so that the job ends with the head, and with its status.
if ((workers = ${#hosts[@]} - 1)); then
  srun --nodes="$workers" --ntasks="$workers" --exclude="$head" --no-kill --kill-on-bad-exit=0 --wait=0 \
    bash -c "$(declare -f keep_running)"'; keep_running "$@"' worker "$restarts" "${node[@]}" &
fi
srun --nodes=1 --ntasks=1 --nodelist="$head" "${node[@]}" --name="$head" --out="$run" --resume &
head_step=$!

# The signal ends the first wait. If the step ends it, the second gives the status again.
[[ $out_of_time ]] || wait "$head_step" || true
trap '' USR1
# This reaches the steps, and not this script.
[[ ! $out_of_time ]] || scancel --signal=TERM "$SLURM_JOB_ID" || true
status=0
wait "$head_step" || status=$?

# Slurm would also requeue a job that was cancelled while its head saved.
if [[ $out_of_time && $status == 143 && $(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T) == RUNNING ]]; then
  if ((${SLURM_RESTART_COUNT:-0} < 10#$requeues)); then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "the $requeues requeues of TROUPE_REQUEUES are spent; submit the job again to go on" >&2
  fi
fi
exit "$status"
