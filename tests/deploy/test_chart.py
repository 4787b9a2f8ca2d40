"""The Helm chart. The last tests need etcd, kube-apiserver, kube-controller-manager and kubectl."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

pytestmark = pytest.mark.skipif(not shutil.which("helm"), reason="helm is not installed")

CHART = Path(__file__).parents[2] / "deploy/operations/helm"
EVERYTHING = {
    "head": {"gpus": 1, "pod": {"serviceAccountName": "writer"}, "env": [{"name": "A", "value": "b"}]},
    "workers": {"gpus": 1, "pod": {"nodeSelector": {"pool": "spot"}}},
    "tls": {"secret": "certificates"},
    "mirror": {"path": "store:bucket/run", "secret": "rclone"},
    "volume": {"persistent": False},
    "secret": "shared",
}


def helm(*words, values=None, env=None):
    command = ["helm", *words, CHART, "--values=-"]
    return subprocess.run(
        command, input=yaml.safe_dump(values or {}), capture_output=True, text=True, env=env
    )


def render(release="a", **values):
    done = helm("template", "--kube-version=1.31.0", "--namespace=lab", release, values=values)
    assert done.returncode == 0, done.stderr
    return {f"{one['kind']}/{one['metadata']['name']}": one for one in yaml.safe_load_all(done.stdout)}


@pytest.fixture(scope="module")
def plain():
    return render()


@pytest.fixture(scope="module")
def full():
    return render(**EVERYTHING)


def pod(job):
    return job["spec"]["template"]


def container(job):
    return pod(job)["spec"]["containers"][0]


def arguments(job):
    """As the kubelet gives them to the program."""
    known = {"$$": "$", "$(POD_NAME)": "a-pod"}
    return [re.sub(r"\$\$|\$\(POD_NAME\)", lambda found: known[found[0]], a) for a in container(job)["args"]]


def selects(selector, job):
    return selector.items() <= pod(job)["metadata"]["labels"].items()


def resolve(troupe, folder, manifests, job):
    (folder / "cluster.toml").write_text(manifests["ConfigMap/a-config"]["data"]["cluster.toml"])
    given = [word for word in arguments(manifests[job]) if word.startswith("--set=")]
    return tomllib.loads(troupe("check", folder / "cluster.toml", *given).stdout)


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_manifests_fit_the_oldest_kubernetes(plain, full):
    for manifest in [*plain.values(), full["Job/a-head"], full["Job/a-workers"]]:
        kubernetes_validate.validate(manifest, "1.31", strict=True)


def test_the_chart_has_the_programs_version(troupe, plain):
    version = troupe("--version").stdout.split()[1]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version
    assert container(plain["Job/a-head"])["image"] == f"troupe:{version}"


def test_the_workers_reach_the_head_before_it_is_ready(troupe, tmp_path, plain):
    config = resolve(troupe, tmp_path, plain, "Job/a-head")
    (head,) = config["nodes"]
    assert arguments(plain["Job/a-workers"])[:2] == ["join", head["address"]]
    host, port = head["address"].split(":")
    assert plain[f"Service/{host}"]["spec"]["publishNotReadyAddresses"]
    ports = {
        one["name"]: f"0.0.0.0:{one['containerPort']}" for one in container(plain["Job/a-head"])["ports"]
    }
    assert ports == {"http": config["cluster"]["http"], "nodes": head["bind"]}
    assert head["bind"].endswith(f":{port}")


def test_two_releases_share_nothing():
    # YAML would read the second name as a boolean.
    ours, theirs = (render(name, monitoring={"enabled": True}) for name in ["a", "no"])
    assert not ours.keys() & theirs.keys()
    assert {one["metadata"]["labels"]["app.kubernetes.io/instance"] for one in theirs.values()} == {"no"}
    jobs = {name: one for name, one in (ours | theirs).items() if one["kind"] == "Job"}
    policy = ours["NetworkPolicy/a-nodes"]["spec"]
    for selector, expected in [
        (ours["Service/a-head"]["spec"]["selector"], {"Job/a-head"}),
        (ours["PodMonitor/a-head"]["spec"]["selector"]["matchLabels"], {"Job/a-head"}),
        (policy["podSelector"]["matchLabels"], {"Job/a-head", "Job/a-workers"}),
        (policy["ingress"][0]["from"][0]["podSelector"]["matchLabels"], {"Job/a-head", "Job/a-workers"}),
    ]:
        assert {name for name, job in jobs.items() if selects(selector, job)} == expected


def test_a_release_has_the_alerts_of_the_file_for_its_own_series():
    manifests = render(monitoring={"enabled": True})
    (endpoint,) = manifests["PodMonitor/a-head"]["spec"]["podMetricsEndpoints"]
    (job,) = [step["replacement"] for step in endpoint["relabelings"] if step.get("targetLabel") == "job"]
    rules = manifests["PrometheusRule/a-alerts"]["spec"]
    assert job == "troupe/lab/a"
    assert rules == yaml.safe_load(
        (CHART.parent / "prometheus/alerts.yaml").read_text().replace('job="troupe"', f'job="{job}"')
    )
    for rule in rules["groups"][0]["rules"]:
        assert set(re.findall(r"\b(?:up|troupe_\w+)\b(\{.*?\})?", rule["expr"])) == {f'{{job="{job}"}}'}


def test_an_empty_list_of_scrapers_admits_nobody():
    policy = render(networkPolicy={"metricsFrom": []})["NetworkPolicy/a-nodes"]["spec"]
    assert [rule["ports"] for rule in policy["ingress"]] == [[{"port": 7101}]]


def test_a_failed_worker_is_retried_alone_and_a_refused_one_never(plain):
    workers = plain["Job/a-workers"]["spec"]
    assert workers["backoffLimitPerIndex"] >= 100
    assert not {"backoffLimit", "maxFailedIndexes"} & workers.keys()
    assert workers["completions"] == workers["parallelism"]
    for job, action in [("Job/a-workers", "FailIndex"), ("Job/a-head", "FailJob")]:
        eviction, refusal = plain[job]["spec"]["podFailurePolicy"]["rules"]
        assert eviction["action"] == "Ignore"
        assert refusal == {"action": action, "onExitCodes": {"operator": "In", "values": [2]}}


def test_the_head_keeps_its_unsaved_work(plain):
    """/healthz fails while checkpoints do, which is when a restart loses most."""
    head = plain["Job/a-head"]
    assert {container(head)[name]["httpGet"]["path"] for name in ["startupProbe", "livenessProbe"]} == {
        "/metrics"
    }
    assert pod(head)["spec"]["terminationGracePeriodSeconds"] >= 600


def test_the_volume_holds_the_largest_checkpoints_of_the_manual(troupe, tmp_path, plain):
    gigabytes = float(
        re.search(r"a checkpoint of ([\d.]+) GB", (troupe.root / "docs/runs.md").read_text())[1]
    )
    kept = resolve(troupe, tmp_path, plain, "Job/a-head")["checkpoint"]["keep"]
    size = plain["PersistentVolumeClaim/a-runs"]["spec"]["resources"]["requests"]["storage"]
    # One is being written, and one is on its way to a mirror.
    assert int(size.removesuffix("Gi")) * 2**30 > (kept + 2) * gigabytes * 1e9


def test_a_pod_uses_its_gpu_and_finds_the_driver(troupe, tmp_path):
    manifests = render(head={"gpus": 2}, workers={"gpus": 1})
    assert resolve(troupe, tmp_path, manifests, "Job/a-head")["learners"]["device"] == ["cuda"]
    assert resolve(troupe, tmp_path, manifests, "Job/a-workers")["workers"]["device"] == "cuda"
    for job, gpus in [("Job/a-head", 2), ("Job/a-workers", 1)]:
        assert container(manifests[job])["resources"]["limits"]["nvidia.com/gpu"] == gpus
        assert {"name": "LD_LIBRARY_PATH", "value": "/usr/local/nvidia/lib64"} in container(manifests[job])[
            "env"
        ]


def test_a_mirror_can_take_the_claims_place(full):
    assert not [name for name in full if name.startswith(("PersistentVolumeClaim/", "Secret/"))]
    assert {"name": "runs", "emptyDir": {}} in pod(full["Job/a-head"])["spec"]["volumes"]
    assert container(full["Job/a-head"])["envFrom"] == [{"secretRef": {"name": "rclone"}}]
    assert "envFrom" not in container(full["Job/a-workers"])


def test_text_stays_text():
    text = '$(POD_NAME) $$ {{ .Release.Name }} "a\\b" <é\x1b\u2028😀>: #\n---\nkind: Pod\n\t \n\n'
    manifests = render(
        config=text, files={"007": text}, mirror={"path": text[:52]}, workers={"set": [f"a={text}"]}
    )
    files = manifests["ConfigMap/a-config"]["data"]
    assert files["007"] == text
    assert files["cluster.toml"].startswith(text + "\n[[nodes]]")
    assert arguments(manifests["Job/a-workers"])[-1] == f"--set=a={text}"
    (mirror,) = [word for word in arguments(manifests["Job/a-head"]) if "mirror" in word]
    assert tomllib.loads(mirror.removeprefix("--set=")) == {"checkpoint": {"mirror": text[:52]}}


@pytest.mark.parametrize(
    ("release", "values", "reason"),
    [
        ("a", {"volume": {"persistent": False}}, "needs mirror.path"),
        ("a", {"workers": {"replica": 2}}, "replica"),
        ("a", {"workers": {"replicas": 0}}, "replicas"),
        ("a", {"head": {"replicas": 2}}, "replicas"),
        ("a", {"files": {"cluster.toml": ""}}, "is taken"),
        ("a", {"head": {"set": ["a=\x1b\uffff"]}}, "control character"),
        ("1.5", {}, "start with a letter"),
        ("a" * 50, {}, "at most 49"),
    ],
)
def test_what_cannot_work_is_refused(release, values, reason):
    done = helm("template", "--kube-version=1.31.0", release, values=values)
    assert done.returncode != 0 and reason in done.stderr


def test_the_pods_commands_train_over_tls(troupe, tmp_path):
    manifests = render(tls={"secret": "certificates"}, head={"set": ["stop.updates=5"]})
    nodes, http = (f"127.0.0.1:{port}" for port in free_ports(2))
    here = {"a-head:7101": nodes, "0.0.0.0:7101": nodes, "0.0.0.0:7100": http}
    here |= {folder: f"{tmp_path}{folder}" for folder in ["/etc/troupe", "/runs/"]}

    def local(text):
        return re.sub("|".join(here), lambda found: here[found[0]], text)

    mounts = {
        mount["name"]: Path(local(mount["mountPath"]))
        for mount in container(manifests["Job/a-workers"])["volumeMounts"]
    }
    for folder in mounts.values():
        folder.mkdir(parents=True)
    (mounts["config"] / "cluster.toml").write_text(
        local(manifests["ConfigMap/a-config"]["data"]["cluster.toml"])
    )
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=node"
    certify += " -keyout tls.key -out tls.crt -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(certify.split(), cwd=mounts["tls"], check=True, capture_output=True)
    shutil.copy(mounts["tls"] / "tls.crt", mounts["tls"] / "ca.crt")

    env = os.environ | {"TROUPE_SECRET": manifests["Secret/a-secret"]["data"]["secret"]}
    head, worker = (
        troupe.command(*map(local, arguments(manifests[f"Job/a-{n}"]))) for n in ["head", "workers"]
    )
    with running(head, env=env) as head, running(worker, env=env) as worker:
        assert (worker.wait(120), head.wait(120)) == (0, 0)
    assert troupe.metrics(tmp_path / "runs/run")[-1]["updates"] == 5
    assert tomllib.loads((tmp_path / "runs/run/config.toml").read_text())["cluster"]["tls"]


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


class Kubernetes:
    """A control plane without machines. The tests report on pods in the kubelets' place."""

    def __init__(self, folder):
        self.env = os.environ | {"KUBECONFIG": str(folder / "config"), "KUBECACHEDIR": str(folder / "cache")}

    def __call__(self, *words, check=True):
        done = subprocess.run(["kubectl", *words], env=self.env, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    def get(self, *words):
        return json.loads(self("get", *words, "--output=json"))

    def deploy(self, release, refused=None, **values):
        done = helm("upgrade", "--install", release, values=values, env=self.env)
        assert (done.returncode == 0) if refused is None else (refused in done.stderr), done.stderr

    def live(self, job):
        """The names of the pods that have not ended, by their index."""
        return {
            int(one["metadata"]["labels"].get("batch.kubernetes.io/job-completion-index", 0)): one[
                "metadata"
            ]["name"]
            for one in self.get("pods", f"--selector=job-name={job}")["items"]
            if one["status"]["phase"] in ("Pending", "Running")
        }

    def await_pods(self, job, count):
        return until(lambda: len(pods := self.live(job)) == count and pods)

    def await_successor(self, job, index, name):
        return until(lambda: (found := self.live(job).get(index)) != name and found)

    def await_status(self, job, **expected):
        until(lambda: expected.items() <= self.get("job", job)["status"].items())

    def report(self, name, **status):
        self("patch", "pod", name, "--subresource=status", "--patch", json.dumps({"status": status}))

    def end(self, name, code, **status):
        state = {"terminated": {"exitCode": code, "finishedAt": time.strftime("%FT%TZ", time.gmtime())}}
        ended = {"name": "troupe", "image": "troupe", "imageID": "", "ready": False, "restartCount": 0}
        phase = "Failed" if code else "Succeeded"
        self.report(name, phase=phase, containerStatuses=[ended | {"state": state}], **status)


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    for name in ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]:
        shutil.which(name) or pytest.skip(f"{name} is not installed")
    folder = tmp_path_factory.mktemp("kubernetes")
    store, peers, port = free_ports(3)
    store, peers = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peers}"
    token = os.urandom(16).hex()
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "accounts.key"], check=True)
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(yaml.safe_dump(config))
    kubernetes = Kubernetes(folder)
    with ExitStack() as stack:

        def start(command):
            log = stack.enter_context((folder / f"{command.split()[0]}.log").open("w"))
            stack.enter_context(running(command.split(), cwd=folder, stdout=log, stderr=log))

        start(f"""etcd --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peers}
            --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}""")
        start(f"""kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port}
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=.
            --token-auth-file=tokens --disable-admission-plugins=ServiceAccount
            --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
            --service-account-issuer=test""")
        until(lambda: kubernetes("get", "--raw=/readyz", check=False) == "ok")
        start("""kube-controller-manager --kubeconfig=config --controllers=job,garbagecollector
            --secure-port=0 --leader-elect=false""")
        kubernetes("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        yield kubernetes


def test_kubernetes_starts_two_releases_in_a_restricted_namespace(kubernetes):
    for release, values in [("plain", {}), ("f" * 49, EVERYTHING)]:
        kubernetes.deploy(release, **values)
        kubernetes.await_pods(f"{release}-head", 1)
        kubernetes.await_pods(f"{release}-workers", 4)


def test_kubernetes_lets_each_worker_fail_alone(kubernetes):
    job = "alone-workers"
    kubernetes.deploy("alone", workers={"replicas": 5, "retries": 1})
    refused, looping, evicted, healthy, late = map(kubernetes.await_pods(job, 5).get, range(5))
    kubernetes.end(refused, 2)
    kubernetes.end(looping, 1)
    kubernetes.end(evicted, 143, conditions=[{"type": "DisruptionTarget", "status": "True"}])
    kubernetes.end(kubernetes.await_successor(job, 1, looping), 137)
    successor = kubernetes.await_successor(job, 2, evicted)
    kubernetes.await_status(job, failedIndexes="0,1", failed=3)
    assert kubernetes.live(job) == {2: successor, 3: healthy, 4: late}

    kubernetes.end(healthy, 0)
    until(lambda: not kubernetes.live(job))


def test_kubernetes_restarts_a_failed_head_but_not_a_bad_config(kubernetes):
    kubernetes.deploy("failing")
    first = kubernetes.await_pods("failing-head", 1)[0]
    kubernetes.end(first, 1)
    kubernetes.end(kubernetes.await_successor("failing-head", 0, first), 2)
    kubernetes("wait", "job/failing-head", "--for=condition=Failed", "--timeout=120s")


def test_kubernetes_scales_the_workers_and_keeps_the_secret(kubernetes):
    def lasting():
        return kubernetes.get("secret", "scaled-secret")["data"], kubernetes.await_pods("scaled-head", 1)

    kubernetes.deploy("scaled", workers={"replicas": 2})
    first, before = kubernetes.await_pods("scaled-workers", 2)[0], lasting()
    for replicas in [6, 1, 3]:
        kubernetes.deploy("scaled", workers={"replicas": replicas})
        assert kubernetes.await_pods("scaled-workers", replicas)[0] == first
    assert lasting() == before


def test_kubernetes_never_has_two_heads_of_one_run(kubernetes):
    kubernetes.deploy("changed")
    head = kubernetes.await_pods("changed-head", 1)[0]
    kubernetes.report(head, phase="Running")
    claim, config = kubernetes.get("pvc", "changed-runs"), kubernetes.get("configmap", "changed-config")
    kubernetes.deploy("changed", config="seed = 2", refused="kubectl delete jobs")
    assert kubernetes.get("configmap", "changed-config") == config

    # The pod outlasts its Job, as one does that is saving.
    kubernetes("delete", "jobs", "--selector=app.kubernetes.io/instance=changed", "--cascade=orphan")
    kubernetes.deploy("changed", config="seed = 2", refused=f"{head} is still running")
    kubernetes("delete", "pods", "--selector=app.kubernetes.io/instance=changed")
    kubernetes.deploy("changed", config="seed = 2")
    kubernetes.await_successor("changed-head", 0, head)

    subprocess.run(["helm", "uninstall", "changed"], env=kubernetes.env, check=True)
    until(lambda: not kubernetes.live("changed-head"))
    kubernetes.deploy("changed")
    kept = kubernetes.get("pvc", "changed-runs")["metadata"]
    assert kept["uid"] == claim["metadata"]["uid"] and "deletionTimestamp" not in kept
