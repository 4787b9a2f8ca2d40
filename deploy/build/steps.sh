# shellcheck shell=bash
# How ./run reports. Everything goes to standard error, and nothing reads standard input, so that
# both are left to the command that it runs.

say() { printf 'run: %s\n' "$*" >&2; }

die() {
  say "$*"
  exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }

# need_space FOLDER MEGABYTES WHAT: creates the folder, and stops if its disk has less room.
need_space() {
  local reason free
  reason=$(mkdir -p "$1" 2>&1) || die "cannot create $1: ${reason##*: }"
  free=$(df -Pm "$1" | awk 'NR == 2 { print $4 }')
  ((free >= $2)) || die "the disk is too full: $3 needs $2 MB in $1, and $free MB is free"
}

# explain_failure WHAT OUTPUT: stops with the one line of a failed step's output that says most.
explain_failure() {
  local log
  [[ $2 != *'No space left on device'* && $2 != *'enough free space'* ]] || die "$1 failed: the disk is full"
  log=$(mktemp "${TMPDIR:-/tmp}/troupe-XXXXXX.log") && printf '%s\n' "$2" >"$log"
  die "$1 failed: $(
    awk '/^CMake Error/ { while ((getline) > 0 && NF) { $1 = $1; printf "%s%s", gap, $0; gap = " " } found = 1; exit }
         /^E: |ERROR|error:|critical|Killed/ { print; found = 1; exit }
         NF { last = $0 }
         END { if (!found) print last }' <<<"$2"
  ) (all of the output is in ${log:-no file})"
}

# step WHAT COMMAND...: runs a command quietly, and stops if it fails.
step() {
  local output
  say "$1"
  output=$("${@:2}" </dev/null 2>&1) || explain_failure "$1" "$output"
}

# locked FOLDER COMMAND...: runs a command while no other ./run is working in the folder.
locked() {
  need_space "$1" 0 "./run"
  if have flock; then
    { flock 9 && "${@:2}"; } 9<"$1"
  else
    "${@:2}"
  fi
}
