"""The manual names only what exists, and its commands and configs work."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A synopsis, or what needs another process, a GPU or a second run.
NOT_AS_IT_STANDS = (
    r"\b(CONFIG|RUN|NAME)\b|cluster\.toml| (status|join|control) |remote:|runs/old|TROUPE_(TORCH|CUDA)=|&$"
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), flags=re.DOTALL)


def commands(page):
    lines = [re.sub(r"\s+#.*", "", line) for block in blocks(page, "sh") for line in block.splitlines()]
    return [line for line in lines if re.search(r"(^|\| |=\S+ )(\./run|troupe) [a-z]", line)]


def pages_with(find):
    return [pytest.param(page, id=str(page.relative_to(ROOT))) for page in PAGES if find(page)]


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert len(PAGES) > 20 and not broken


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_leads_to_every_page():
    index = (ROOT / "README.md").read_text() + (ROOT / "docs/algorithms/README.md").read_text()
    assert [page for page in PAGES[1:] if not re.search(rf"[(/]{page.name}[)#]", index)] == []


def dotted(table, prefix=""):
    for name, value in table.items():
        yield from dotted(value, f"{prefix}{name}.") if isinstance(value, dict) else [prefix + name]


def test_every_key_in_the_text_and_in_configs_is_an_option(troupe):
    options = set(re.findall(r"^\| `([\w.]+)` \|", troupe("list", "--markdown").stdout, flags=re.MULTILINE))
    tables = "|".join({option.split(".")[0] for option in options if "." in option})
    unknown = []
    for page in PAGES:
        keys = re.findall(rf"`((?:{tables})\.(?!toml|safetensors|html|yaml|hpp)[\w.]+)[` ]", page.read_text())
        keys += [key for block in blocks(page, "toml") for key in dotted(tomllib.loads(block))]
        for key in keys:
            parts = re.sub(r"^policies\.\w+", "policies.NAME", key).split(".")
            if key != "nodes" and not options & {".".join(parts[: n + 1]) for n in range(len(parts))}:
                unknown.append((page.name, key))
    assert len(options) > 100 and not unknown, unknown


# test_robots.py has that page's.
@pytest.mark.parametrize("page", pages_with(lambda page: page.name != "robots.md" and commands(page)))
@pytest.mark.usefixtures("example_ports")
def test_the_commands_of_a_page(troupe, trained, tmp_path, monkeypatch, page):
    """They run in order. A run that no later command uses is only checked: the examples have tests."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "runs").mkdir()
    for name in ["runs/first", "runs/corridor"]:
        if f"--out {name}" not in page.read_text():
            (tmp_path / name).symlink_to(trained("cartpole_ppo"))
    if page.name == "offline.md":
        monkeypatch.setenv("TROUPE_PYTHON", sys.executable)
        (tmp_path / "log.toml").write_text(blocks(page, "toml")[0])
        (tmp_path / "log.csv").write_text("temperature,pressure,speed,valve\n20,1,5,30\n25,2,4,60\n")

    for line in commands(page):
        before, verb, rest = re.fullmatch(r"(.*?)(?:\./run|troupe) ([a-z-]+)(.*)", line).groups()
        if re.search(rf"^  (\S+ \| )*{verb}( \| \S+)*\)$", (ROOT / "run").read_text(), flags=re.MULTILINE):
            continue
        usage = troupe(verb, "--help").stdout
        assert [flag for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", rest) if flag not in usage] == [], (
            line
        )
        examples = [(ROOT / name).read_text() for name in re.findall(r"examples/\S+", rest)]
        if re.search(NOT_AS_IT_STANDS, line) or any("# Needs:" in text for text in examples):
            continue
        if verb == "train" and "--out" not in rest:
            verb = "check"
        elif verb in ("train", "cluster"):
            rest += " --set stop.updates=50"
        program = shlex.quote(str(troupe.bin / "troupe"))
        subprocess.run(f"{before}{program} {verb}{rest}", shell=True, cwd=tmp_path, check=True, timeout=900)


@pytest.mark.parametrize("page", ["README.md", "docs/config.md", "docs/rllib.md"])
def test_the_whole_config_of_a_page_is_accepted(troupe, tmp_path, page):
    (tmp_path / "shown.toml").write_text(blocks(ROOT / page, "toml")[0])
    troupe("check", tmp_path / "shown.toml")


def test_the_config_for_rllib_has_its_batch(troupe, tmp_path):
    (tmp_path / "ppo.toml").write_text(blocks(ROOT / "docs/rllib.md", "toml")[0])
    troupe("train", tmp_path / "ppo.toml", "--out", tmp_path / "run", stop__env_steps=1)
    assert troupe.metrics(tmp_path / "run")[-1]["env_steps"] == 4000
