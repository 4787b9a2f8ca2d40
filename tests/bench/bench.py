"""Runs the benchmarks, and prints each figure beside its target."""

import sys
from pathlib import Path

from cores import print_cores
from features import FEATURES, print_features
from hosts import enter_own_network
from learners import print_learners
from networks import NETWORKS, print_networks
from runs import chosen, parser
from scale import print_scale
from updates import print_updates
from workloads import WORKLOADS, Method, print_workloads


def main() -> int:
    known = [*WORKLOADS, "updates", *NETWORKS, "cores", "threads", *FEATURES, "scale", "learners"]
    arguments = parser(__doc__, known)
    arguments.add_argument("--repeats", type=int, default=5, help="runs for each median, on seeds from 1")
    arguments.add_argument(
        "--slow-repeats", type=int, default=3, help="the same for libtorch and the peer; 0 leaves them out"
    )
    arguments.add_argument("--peer-python", type=Path, help="an interpreter that has Stable-Baselines3")
    arguments.add_argument(
        "--baseline", type=Path, help="the folder of another `troupe`, to time on one core too"
    )
    given = arguments.parse_args()
    names = chosen(given.names, known)
    if "slow_link" in names or "learners" in names:
        enter_own_network()

    sound = True
    if workloads := [name for name in names if name in WORKLOADS]:
        sound = print_workloads(
            Method(given.bin, given.repeats, given.slow_repeats, given.peer_python, given.baseline), workloads
        )
    if "updates" in names:
        print_updates(given.bin, given.repeats)
    if (networks := [name for name in names if name in NETWORKS]) and given.slow_repeats > 0:
        print_networks(given.bin, given.peer_python, networks, given.slow_repeats)
    if given.slow_repeats > 0:
        print_cores(given.bin, given.peer_python, names, given.slow_repeats)
    if features := [name for name in names if name in FEATURES]:
        print_features(given.bin, features, given.repeats)
    if "scale" in names:
        print_scale(given.bin)
    if "learners" in names:
        print_learners(given.bin)
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
