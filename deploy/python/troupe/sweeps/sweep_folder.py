"""What is in a sweep's folder counts as done, so it must have come from the same config, code and data."""

import fcntl
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .. import paths, pickled
from .trials import Refusal, Runner, Settings, as_overrides, from_toml, write_whole

# The settings that name files end so.
NAMING_FILES = (
    "offline",
    "offline.path",
    "teacher",
    "from",
    "evaluation.env",
    "plugins",
    "env.factory",
    "env.wrappers",
    "model.torch",
)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def inputs_of(resolved: str) -> Iterator[Path]:
    """The data, the weights and the user's own modules that a config names."""
    config = from_toml(paths.with_raw_bytes(resolved))
    env, model, offline = (config.get(table, {}) for table in ("env", "model", "offline"))
    for files_named in [offline.get("path"), offline.get("teacher"), config.get("plugins")]:
        yield from map(Path, as_list(files_named))
    policies, algorithm = config.get("policies", {}).values(), config.get("algorithm", {})
    for table in [model, algorithm, *policies, *(one.get("algorithm", {}) for one in policies)]:
        for run in map(Path, as_list(table.get("from") or table.get("teacher"))):
            yield run / "checkpoints" if (run / "checkpoints").exists() else run
    folders = [*env.get("python_path", []), os.getcwd(), *sys.path]
    named = as_list(model.get("torch"))
    for table in env, config.get("evaluation", {}).get("env", {}):
        named += as_list(table.get("factory")) + as_list(table.get("wrappers"))
    for code in named:
        name = code["name"] if isinstance(code, Mapping) else code
        module = name.partition(":")[0].replace(".", "/")
        files = (Path(folder, module + ending) for folder in folders for ending in (".py", "/__init__.py"))
        if name not in (pickled.FACTORY, pickled.ENCODER) and (
            file := next(filter(Path.exists, files), None)
        ):
            yield file


def fingerprint(path: Path) -> str:
    digest = hashlib.sha256()
    for file in filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path]):
        digest.update(os.fsencode(file.relative_to(path)))
        with file.open("rb") as contents:
            while piece := contents.read(1 << 20):
                digest.update(piece)
    return digest.hexdigest()


def check_inputs(folder: Path, named: Iterable[Path]) -> None:
    """Those that are new are recorded."""
    record = folder / "inputs.json"
    known = json.loads(record.read_text()) if record.exists() else {}
    now = {path: fingerprint(Path(path)) for path in {*known, *map(str, named)} if Path(path).exists()}
    if changed := sorted(path for path in known if now.get(path, known[path]) != known[path]):
        raise Refusal(
            f"{folder} holds scores from before {changed[0]} was changed; choose another --out, or if that "
            f"changes no score, delete {record}"
        )
    write_whole(record, json.dumps(known | now, indent=1))


def check_are_own(runner: Runner, settings: Settings, choices: Mapping[str, list[Any]]) -> None:
    """Settings that were read from the folder may name code only where the user's choices do."""
    for key, value in settings.items():
        names_class = key in ("algorithm", "algorithm.name") and ":" in as_overrides({key: value})[0]
        may_be_code = names_class or re.match(r"(env|evaluation|offline|plugins)\b|model(\.torch)?$", key)
        is_safe = isinstance(value, int | float) or not may_be_code or value in choices.get(key, [])
        if not is_safe or not re.fullmatch(r"[\w.-]+", key):
            raise Refusal(
                f"{runner.out} holds a sweep with {key} = {value!r:.80}; "
                "vary that too, or choose another --out"
            )


def check_config(runner: Runner, first: Settings, choices: Mapping[str, list[Any]], resolved: str) -> None:
    episodes, record = runner.task["episodes"], runner.out / "sweep.json"
    if not record.exists():
        if taken := [
            name for name in ("ranking.json", "best.toml", "inputs.json") if (runner.out / name).exists()
        ]:
            raise Refusal(f"{runner.out} has a {taken[0]} that a sweep would replace; choose another --out")
        for name, source in runner.task["pickles"].items():
            kept = pickled.file_in(runner.out, name)
            if not (kept.exists() and kept.samefile(source)):
                write_whole(
                    pickled.spare_file_in(runner.out, name) if kept.exists() else kept,
                    Path(source).read_bytes(),
                )
        write_whole(record, json.dumps({"first": first, "config": resolved, "episodes": episodes}))
        return
    earlier = json.loads(record.read_text())
    check_are_own(runner, earlier["first"], choices)
    if (version := int(from_toml(earlier["config"])["config_version"])) < from_toml(resolved)[
        "config_version"
    ]:
        runner.common.append(f"--set=config_version={version}")
    config = on_one_core(runner.resolved(earlier["first"]))
    is_same = config == on_one_core(earlier["config"])
    # That config is the folder's, so it is checked only if it names no other code than the user's own.
    is_same = is_same or (
        code_in(config) == code_in(earlier["config"])
        and config == on_one_core(runner.resolved_again(earlier["config"]))
    )
    if earlier["episodes"] != episodes or not is_same:
        raise Refusal(
            f"{runner.out} holds a sweep of another config or number of episodes; choose another --out"
        )


def check_classes(runner: Runner, names: Iterable[Any]) -> None:
    """Each is known by its record under the sweep's first settings. Those that are new are added."""
    file = runner.out / "sweep.json"
    earlier = json.loads(file.read_text())
    known, records = earlier.setdefault("classes", {}), []
    for name in filter(lambda one: ":" in str(one), names):
        # Its runs fail, and say why.
        with suppress(Refusal):
            records += runner.records({**earlier["first"], "algorithm.name": name})
    for name, checksum in records:
        if known.setdefault(name, checksum) != checksum:
            raise Refusal(f"{runner.out} holds scores from before {name} was changed; choose another --out")
    if records:
        write_whole(file, json.dumps(earlier))


def on_one_core(resolved: str) -> str:
    """`auto` changes no score, and before there was such a choice a config said 1."""
    return re.sub(r'^(count|threads) = "auto"$', r"\1 = 1", resolved, flags=re.MULTILINE)


def code_in(resolved: str) -> list[tuple[str, Any]]:
    """By dotted keys, since a config may spell one in several ways."""

    def dotted(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            yield from (
                dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
            )

    code = r"env\.(id|factory|python|python_path|wrappers)|evaluation\.env\..*"
    code += r"|plugins|algorithm\.name|model\.torch|offline\.teacher"
    named = [item for item in dotted(from_toml(resolved), "") if re.fullmatch(code, item[0], re.DOTALL)]
    return sorted(named, key=repr)


@contextmanager
def claim_folder(runner: Runner, first: Settings, choices: Mapping[str, list[Any]]) -> Iterator[None]:
    """Only sweeps that share a database may share a folder too."""
    configs = [runner.resolved(first)]
    runner.out.mkdir(parents=True, exist_ok=True)
    with (runner.out / ".sweeping").open("a+") as lock:
        # A file system without locks must not stop a sweep.
        with suppress(OSError):
            try:
                fcntl.flock(
                    lock, (fcntl.LOCK_SH if runner.task["storage"] else fcntl.LOCK_EX) | fcntl.LOCK_NB
                )
            except BlockingIOError:
                raise Refusal(
                    f"another sweep is running in {runner.out}; wait for it, or choose another --out"
                ) from None
        check_config(runner, first, choices, configs[0])
        check_classes(runner, choices.get("algorithm.name", [from_toml(configs[0])["algorithm"]["name"]]))
        for key, values in choices.items():
            for value in values[1:] if key.endswith(NAMING_FILES) else []:
                # Its runs fail, and say why.
                with suppress(Refusal):
                    configs.append(runner.resolved({**first, key: value}))
        check_inputs(runner.out, [path for config in configs for path in inputs_of(config)])
        yield
