"""The files that deploy a cluster. Nothing here listens or dials."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import jsonpatch
import kubernetes_validate
import pytest
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy/operations"
MANIFESTS = {
    f"{manifest['kind']}/{manifest['metadata']['name']}": manifest
    for path in sorted(DEPLOY.glob("kubernetes/*.yaml"))
    for manifest in yaml.safe_load_all(path.read_text())
}
CONFIGS = {str(path.relative_to(DEPLOY)): path.read_text() for path in sorted(DEPLOY.glob("*/*.toml"))}
CONFIGS["ConfigMap"] = MANIFESTS["ConfigMap/troupe"]["data"]["cluster.toml"]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def port(address):
    return int(address.rpartition(":")[2])


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_passes_check(troupe, tmp_path, name):
    (tmp_path / "cluster.toml").write_text(CONFIGS[name])
    assert tomllib.loads(troupe("check", tmp_path / "cluster.toml").stdout)["nodes"]


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_fits_the_schema(name):
    kubernetes_validate.validate(MANIFESTS[name], "1.31", strict=True)


def test_the_service_leads_to_the_head_before_it_is_ready():
    config = tomllib.loads(CONFIGS["ConfigMap"])
    (head,) = config["nodes"]
    service = MANIFESTS["Service/" + head["address"].partition(":")[0]]["spec"]
    pod = MANIFESTS["Job/troupe-head"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    assert service["publishNotReadyAddresses"]
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    assert f"--name={head['name']}" in container["args"]
    assert port(head["address"]) == port(head["bind"])
    ports = {entry["name"]: entry["containerPort"] for entry in container["ports"]}
    assert ports == {"http": port(config["cluster"]["http"]), "nodes": port(head["bind"])}


def test_compose_starts_the_head_that_its_config_names():
    compose = yaml.safe_load((DEPLOY / "container" / "compose.yaml").read_text())
    config = tomllib.loads(CONFIGS["container/" + compose["configs"]["cluster"]["file"]])
    (head,) = config["nodes"]
    service = compose["services"][head["address"].partition(":")[0]]
    assert f"--name={head['name']}" in service["command"]
    assert [port(entry) for entry in service["ports"]] == [port(config["cluster"]["http"])]


def assert_uses_a_gpu(troupe, tmp_path, config, words):
    (tmp_path / "cluster.toml").write_text(CONFIGS[config])
    given = [word for word in words if word.startswith("--set")]
    resolved = tomllib.loads(troupe("check", tmp_path / "cluster.toml", *given).stdout)
    assert "cuda" in [*resolved["learners"]["device"], resolved["workers"]["device"]]


def test_the_gpu_overlay_gives_each_job_a_gpu_that_it_uses(troupe, tmp_path):
    overlay = yaml.safe_load((DEPLOY / "kubernetes-gpu/kustomization.yaml").read_text())
    assert {(DEPLOY / "kubernetes-gpu" / name).resolve() for name in overlay["resources"]} == {
        path.resolve() for path in DEPLOY.glob("kubernetes/*.yaml")
    }
    assert len(overlay["patches"]) == 2
    for patch in overlay["patches"]:
        job = jsonpatch.apply_patch(
            MANIFESTS["Job/" + patch["target"]["name"]], yaml.safe_load(patch["patch"])
        )
        kubernetes_validate.validate(job, "1.31", strict=True)
        (container,) = job["spec"]["template"]["spec"]["containers"]
        assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
        assert_uses_a_gpu(troupe, tmp_path, "ConfigMap", container["args"])


def test_the_gpu_compose_file_gives_each_service_a_gpu_that_it_uses(troupe, tmp_path):
    base, gpu = (
        yaml.safe_load((DEPLOY / "container" / name).read_text())["services"]
        for name in ["compose.yaml", "compose.gpu.yaml"]
    )
    assert gpu.keys() == base.keys()
    for name, service in gpu.items():
        assert service["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
        assert service["command"][: len(base[name]["command"])] == base[name]["command"]
        assert_uses_a_gpu(troupe, tmp_path, "container/cluster.toml", service["command"])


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


def test_shellcheck_accepts_the_slurm_script():
    subprocess.run([program("shellcheck"), "--severity=warning", DEPLOY / "slurm/troupe.sbatch"], check=True)


@pytest.mark.parametrize("hosts", [["n1"], ["n1", "n2", "n3"]])
def test_the_slurm_script_makes_a_config_and_a_private_secret(troupe, tmp_path, hosts):
    stand_ins = {
        "scontrol": 'echo "$3" | tr , "\\n"',
        "srun": """case "$*" in *--resume)
            stat -c %a run/nodes/secret-7 >mode && "$TROUPE" check .troupe-7.toml
        esac""",
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    shutil.copy(troupe.example("cartpole_impala"), tmp_path / "given.toml")
    job = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "TROUPE": str(troupe.bin.absolute() / "troupe"),
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NODELIST": ",".join(hosts),
        "SLURM_CPUS_PER_TASK": "1",
    }
    command = ["bash", DEPLOY / "slurm/troupe.sbatch", "given.toml", "run"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | job, text=True)
    assert [node["name"] for node in tomllib.loads(printed)["nodes"]] == hosts
    assert (tmp_path / "mode").read_text() == "600\n"
    assert not [*tmp_path.glob(".troupe-*"), *tmp_path.glob("run/nodes/*")]
