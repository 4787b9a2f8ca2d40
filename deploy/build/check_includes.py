"""Checks that each folder includes only what its layer may use. Usage: check_includes.py ROOT."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

TORCH = ("torch/", "ATen/", "c10/")
NVIDIA = ("cuda.h", "cuda_", "cublas", "cudnn", "nvrtc")
CAF = ("caf/",)
ASIO = ("boost/asio", "boost/beast")
ABOVE = ("deploy/", "examples/", "tests/")

FORBIDDEN: dict[str, tuple[str, ...]] = {
    "core": (*CAF, *ASIO, "algorithms/", "actors/", "net/", *ABOVE),
    "algorithms": (*CAF, *ASIO, "actors/", "net/", *ABOVE),
    "actors": (*ASIO, "caf/io/", "algorithms/", "net/", *ABOVE),
    "net": ("algorithms/", *ABOVE),
}

# Each folder of core/ may include only those before it.
CORE_ORDER = (
    "support",
    "data",
    "options",
    "reporting",
    "kernels",
    "envs",
    "graph",
    "model",
    "backends",
    "algorithm",
    "config",
    "spec",
    "learner",
    "replay",
    "rollout",
    "checkpoint",
    "mirror",
    "export",
    "offline",
    "run",
)

TORCH_MODULE = "core/backends/torch/"
CUDA_MODULE = "core/backends/cuda/"
NVIDIA_CALLS = CUDA_MODULE + "nvidia/"
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
# Where threads that are not actors meet.
MEETING_PLACES = (
    "steering.hpp",
    "steering.cpp",
    "handover.hpp",
    "handover.cpp",
    "registry.cpp",
    "module.hpp",
    "thread_pool.cpp",
)
LOCK = re.compile(r"std::(\w*mutex|atomic)\b")


def core_rank(place: str) -> int:
    parts = place.split("/")
    return CORE_ORDER.index(parts[1]) if parts[0] == "core" and parts[1] in CORE_ORDER else -1


def public_headers() -> dict[str, str]:
    """Where each one is, by the name that it is included as."""
    root = Path(__file__).parents[2]
    found = (path for top in (*FORBIDDEN, "deploy") for path in (root / top).rglob("include/troupe/*"))
    return {f"troupe/{path.name}": str(path.relative_to(root)) for path in found}


HOMES = public_headers()


def include_objection(place: str, included: str) -> str | None:
    folder, home = place.split("/")[0], HOMES.get(included, included)
    if ".." in Path(included).parts:
        return f"write {included} from the root of the project"
    if home.startswith(FORBIDDEN[folder]):
        return f"{folder}/ may not include {included}"
    if folder == "core" and core_rank(home) > core_rank(place):
        return f"{included} comes later in the order of core/"
    if home.startswith((*TORCH, TORCH_MODULE)) and not place.startswith(TORCH_MODULE):
        return f"only the libtorch module, {TORCH_MODULE}, may include {included}"
    for names, owner in [((CUDA_MODULE,), CUDA_MODULE), ((*NVIDIA, NVIDIA_CALLS), NVIDIA_CALLS)]:
        if home.startswith(names) and not place.startswith(owner):
            return f"only {owner} may include {included}"
    return None


def objection(place: str, line: str) -> str | None:
    if include := INCLUDE.match(line):
        return include_objection(place, include[1])
    may_lock = place.startswith(("net/", NVIDIA_CALLS)) or Path(place).name in MEETING_PLACES
    if not may_lock and LOCK.search(line):
        return "actors own their state, so nothing here needs a lock or an atomic"
    return None


def objections(root: Path) -> Iterator[str]:
    places = {
        path: str(path.relative_to(root)) for top in FORBIDDEN for path in (root / top).rglob("*.[ch]pp")
    }
    for path in sorted(places):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if text := objection(places[path], line):
                yield f"{path.relative_to(root)}:{number}: {text}"


if __name__ == "__main__":
    sys.exit("\n".join(objections(Path(sys.argv[1]))) or 0)
