"""The files that deploy a cluster, but for the chart and the Slurm script. Nothing here listens or dials."""

import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy/operations"
CONFIGS = {str(path.relative_to(DEPLOY)): path.read_text() for path in sorted(DEPLOY.glob("*/*.toml"))}
COMPOSE = yaml.safe_load((DEPLOY / "container/compose.yaml").read_text())
IMAGE = (DEPLOY / "container/Dockerfile").read_text().replace("\\\n", "").rpartition("\nFROM ")[2]
UNIT = dict(re.findall(r"^(\w+)=(.*)", (DEPLOY / "systemd/troupe@.service").read_text(), re.MULTILINE))
ALERTS = DEPLOY / "prometheus/alerts.yaml"
ALERT_TESTS = Path(__file__).with_name("alerts_test.yaml")


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def port(address):
    return int(address.rpartition(":")[2])


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_passes_check(troupe, tmp_path, name):
    (tmp_path / "cluster.toml").write_text(CONFIGS[name])
    assert tomllib.loads(troupe("check", tmp_path / "cluster.toml").stdout)["nodes"]


def test_compose_starts_the_head_that_its_config_names():
    config = tomllib.loads(CONFIGS["container/" + COMPOSE["configs"]["cluster"]["file"]])
    (head,) = config["nodes"]
    service = COMPOSE["services"][head["address"].partition(":")[0]]
    assert f"--name={head['name']}" in service["command"]
    assert [port(entry) for entry in service["ports"]] == [port(config["cluster"]["http"])]
    assert COMPOSE["services"]["worker"]["command"][:2] == ["join", head["address"]]


def test_the_image_has_a_python_that_troupe_finds():
    venv = re.search(r"python3 -m venv (\S+)", IMAGE)[1]
    assert re.search(rf"{venv}/bin/pip install .*gymnasium.* \$TROUPE_PIP_PACKAGES", IMAGE)
    assert f"\nENV TROUPE_PYTHON={venv}/bin/python\n" in IMAGE
    assert "\nARG TROUPE_PIP_PACKAGES" in IMAGE
    assert all("TROUPE_PIP_PACKAGES" in service["build"]["args"] for service in COMPOSE["services"].values())


def test_the_image_tries_python_and_libtorch_as_its_user():
    last_steps = IMAGE.partition("\nUSER ")[2]
    assert re.search(r"backend=torch.* troupe check \S+/gymnasium_cartpole_ppo.toml", last_steps)
    assert (DEPLOY.parents[1] / re.search(r"/src/(examples/\S+)", last_steps)[1]).exists()


def test_the_image_reaps_orphans():
    assert re.search(r"apt-get install .* tini ", IMAGE)
    assert '\nENTRYPOINT ["tini",' in IMAGE


def test_the_image_can_mirror():
    assert re.search(r"apt-get install .* rclone ", IMAGE)


def test_bad_health_restarts_nothing():
    """/healthz fails while checkpoints do, which is when a restart loses most."""
    assert "HEALTHCHECK" not in IMAGE
    assert not any("healthcheck" in service for service in COMPOSE["services"].values())


def test_the_head_has_minutes_for_its_last_checkpoint():
    assert int(COMPOSE["services"]["head"]["stop_grace_period"].removesuffix("m")) >= 10
    assert int(UNIT["TimeoutStopSec"].removesuffix("min")) >= 10


def test_restarts_last_for_a_long_run():
    for service in COMPOSE["services"].values():
        assert int(service["restart"].removeprefix("on-failure:")) >= 100
    assert UNIT["StartLimitIntervalSec"] == "0"


def test_systemd_spares_a_node_that_is_slow_or_loses_an_environment():
    assert UNIT["OOMPolicy"] == "continue"
    assert int(UNIT["WatchdogSec"].removesuffix("min")) >= 2


def test_logs_are_bounded():
    assert all(service["logging"]["driver"] == "local" for service in COMPOSE["services"].values())


@pytest.mark.parametrize("task", [("check", "rules", "--lint-fatal", ALERTS), ("test", "rules", ALERT_TESTS)])
def test_promtool_accepts_the_alerts(task):
    done = subprocess.run([os.environ.get("PROMTOOL", "promtool"), *task], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_seen_firing_and_silent():
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    cases = [
        case for test in yaml.safe_load(ALERT_TESTS.read_text())["tests"] for case in test["alert_rule_test"]
    ]
    assert {(case["alertname"], "exp_alerts" in case) for case in cases} == {
        (rule["alert"], fires) for rule in group["rules"] for fires in [False, True]
    }


def test_no_alert_waits_until_the_coordinator_has_given_up(troupe):
    cluster = tomllib.loads(troupe("check", DEPLOY / "nodes/head_and_workers.toml").stdout)["cluster"]
    a_scrape_and_an_evaluation = 120
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    for rule in group["rules"]:
        seconds = 60 * int(rule.get("for", "0m").removesuffix("m")) + a_scrape_and_an_evaluation
        if "troupe_healthy" in rule["expr"]:
            seconds += cluster["stall_seconds"]
        assert seconds < cluster["patience_seconds"], rule["alert"]


def test_the_gpu_compose_file_gives_each_service_a_gpu_that_it_uses(troupe):
    base, gpu = (
        yaml.safe_load((DEPLOY / "container" / name).read_text())["services"]
        for name in ["compose.yaml", "compose.gpu.yaml"]
    )
    assert gpu.keys() == base.keys()
    for name, service in gpu.items():
        assert service["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
        assert service["command"][: len(base[name]["command"])] == base[name]["command"]
        given = [word for word in service["command"] if word.startswith("--set")]
        resolved = tomllib.loads(troupe("check", DEPLOY / "container/cluster.toml", *given).stdout)
        assert "cuda" in [*resolved["learners"]["device"], resolved["workers"]["device"]]


def test_systemd_accepts_the_unit(tmp_path):
    # It insists that the program exists.
    unit = tmp_path / "troupe@head.service"
    text = (DEPLOY / "systemd" / "troupe@.service").read_text()
    unit.write_text(text.replace("/usr/local/bin/troupe", "/bin/true"))
    done = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # A mistyped key is only a warning. So are the keys that came with systemd 254, before it.
    warnings = [line for line in done.stderr.splitlines() if unit.name in line]
    assert [
        line for line in warnings if "RestartSteps" not in line and "RestartMaxDelaySec" not in line
    ] == []
