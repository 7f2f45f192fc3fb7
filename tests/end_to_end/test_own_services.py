"""An admin's own services on the lab, the broken ones too, and the ways to reach the cluster."""

import re
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.admin import PAICTL
from tests.support.lab import run_on
from tests.support.services import add_service, copy_of, states

pytestmark = [pytest.mark.lab, pytest.mark.long]

DECLARED = {"prerequisite": ["cluster-configuration"], "images": ["python"]}
DEPLOYMENT = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: trial}
spec:
  selector: {matchLabels: {app: trial}}
  template:
    metadata: {labels: {app: trial}}
    spec:
      terminationGracePeriodSeconds: 0
      volumes: %(volumes)s
      containers:
        - name: main
          image: %(image)s
          imagePullPolicy: Never
          command: [sh, -c, "%(script)s"]
          readinessProbe: {exec: {command: [test, -e, /tmp/ready]}, periodSeconds: 1}
          volumeMounts: %(mounts)s
          %(more)s
"""
HEALTHY = {
    "image": "{{ images.python }}",
    "script": "echo hello; touch /tmp/ready; sleep 999",
    "volumes": "[]",
    "mounts": "[]",
    "more": "",
}


@pytest.fixture
def owner(admin, tmp_path):
    """An admin with a copy of the folder, to put services in."""
    owner = copy_of(admin, tmp_path)
    yield owner
    for service in (owner.folder / "services").glob("*"):
        owner.paictl("service", "delete", "--yes", "-n", service.name)
        owner.kubectl("delete", "configmap", f"paictl-service-{service.name}", "-n", "kube-system")


def test_the_example_in_the_docs_runs_and_is_erased_only_on_a_yes(owner, lab):
    page = (Path(__file__).parents[2] / "docs" / "services.md").read_text()
    for name, text in re.findall(r"```yaml\n# (?:In )?DIR/(\S+)\n(.*?)```", page, re.DOTALL):
        (owner.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (owner.folder / name).open("a") as file:
            file.write(text)
    owner.paictl("service", "start", "-n", "wiki")
    master = lab.machines[0]
    run_on(master, "echo notes >/datastorage/wiki/page")
    assert httpx.get(f"http://{master.address}:8000/page", trust_env=False).text == "notes\n"

    unanswered = owner.paictl("service", "delete", "-n", "wiki", check=False)
    assert "the wiki's pages, in /datastorage/wiki on" in unanswered.stdout
    assert (unanswered.returncode, states(owner)["wiki"]) == (1, "ready")
    owner.paictl("service", "delete", "-n", "wiki", stdin="Y\n")
    run_on(master, "test ! -e /datastorage/wiki")


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"script": "echo no licence found; exit 3"}, ["crashing (exit code 3)", "no licence"]),
        ({"image": "absent:1"}, ["cannot get the image absent:1"]),
        ({"more": "resources: {requests: {cpu: 999}}"}, ["fits on no machine", "Insufficient cpu"]),
        ({"more": "envFrom: [{secretRef: {name: absent}}]"}, ['secret "absent" not found']),
        ({"more": "comand: [misspelt]"}, ["refused Deployment trial", "comand"]),
        (
            {
                "volumes": "[{name: v, hostPath: {path: /absent, type: Directory}}]",
                "mounts": "[{name: v, mountPath: /v}]",
            },
            ["cannot mount a volume", "/absent"],
        ),
    ],
    ids=["crash", "image", "too-large", "secret", "misspelt", "volume"],
)
def test_a_hopeless_service_ends_the_wait_with_its_cause(owner, fault, expected):
    add_service(owner.folder, "trial", DEPLOYMENT % (HEALTHY | fault), DECLARED)
    failed = owner.paictl("service", "start", "-n", "trial", check=False)
    assert failed.returncode == 1
    assert all(words in failed.stdout for words in [*expected, "fix: "]), failed.stdout
    assert states(owner)["trial"] == "failing"


def test_a_slow_service_meets_its_deadline_and_starts_once_mended(owner):
    stuck = DEPLOYMENT % (HEALTHY | {"script": "echo still thinking; sleep 999"})
    add_service(owner.folder, "trial", stuck, DECLARED | {"ready-within-seconds": 15})
    failed = owner.paictl("service", "start", "-n", "trial", check=False)
    assert "is not ready after" in failed.stdout
    assert "still thinking" in failed.stdout

    add_service(owner.folder, "trial", DEPLOYMENT % HEALTHY, DECLARED)
    owner.paictl("service", "start", "-n", "trial")
    assert "hello" in owner.paictl("service", "logs", "-n", "trial").stdout


def test_a_job_runs_again_when_its_settings_change_and_leftovers_are_pruned(owner):
    template = """
        {apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {WORD: %s}}
        ---
        apiVersion: batch/v1
        kind: Job
        metadata: {name: trial}
        spec:
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: {{ images.python }}
                  command: [printenv, WORD]
                  envFrom: [{configMapRef: {name: %s}}]
    """
    for name, word in [("trial-a", "one"), ("trial-a", "two"), ("trial-b", "three")]:
        add_service(owner.folder, "trial", template % (name, word, name), DECLARED)
        owner.paictl("service", "start", "-n", "trial")
        assert owner.paictl("service", "logs", "-n", "trial").stdout == f"{word}\n"
    assert "trial-a" not in owner.kubectl("get", "configmaps", "-n", "pai")


@pytest.mark.parametrize("damage", ["missing", "garbled", "another authority"])
def test_a_useless_kubeconfig_is_fetched_again(owner, damage):
    file = owner.folder / "kubeconfig"
    good = yaml.safe_load(file.read_text())
    if damage == "missing":
        file.unlink()
    elif damage == "garbled":
        file.write_text("{{{")
    else:
        authority = good["clusters"][0]["cluster"]["certificate-authority-data"]
        other = good["users"][0]["user"]["client-certificate-data"]
        file.write_text(file.read_text().replace(authority, other))
    assert states(owner)["postgresql"] == "ready"
    assert yaml.safe_load(file.read_text()) == good


def test_an_api_that_cannot_be_reached_directly_is_reached_over_ssh(owner):
    file = owner.folder / "kubeconfig"
    # On this host nothing listens there. On the master, the API server does.
    file.write_text(file.read_text().replace(owner.config.master.address, "127.0.0.1"))
    assert states(owner)["postgresql"] == "ready"
    assert "127.0.0.1" in file.read_text()


def test_proxy_variables_are_ignored(owner):
    # With no SSH login to fall back on, only the direct way can work.
    machines = owner.folder / "cluster-configuration.yaml"
    machines.write_text(machines.read_text().replace(owner.config.master.login.password, "wrong"))
    proxy = ["env", "HTTPS_PROXY=http://127.0.0.1:9", "https_proxy=http://127.0.0.1:9"]
    unexempt = ["NO_PROXY=", "no_proxy="]
    shown = owner.run(*proxy, *unexempt, *PAICTL, "service", "status", "-p", owner.folder).stdout
    assert re.search(r"postgresql +ready", shown)
