"""The main job on three machines, by a paictl installed from a wheel outside the checkout.

The tests follow one another, as an admin's commands would. They start the platform several times,
so Hadoop is left to tests/end_to_end, whose cluster has the default configuration.
"""

import json
import shutil
import stat

import httpx
import pytest

from tests.support.admin import Admin, eventually
from tests.support.installs import install_from_wheel
from tests.support.lab import run_on, running_lab

pytestmark = [pytest.mark.lab, pytest.mark.timeout(1200)]

JOB = {
    "jobName": "first",
    "image": "paictl/python:bundled",
    "taskRoles": [{"name": "main", "memoryMB": 128, "command": "python3 -c 'print(6 * 7)'"}],
}


@pytest.fixture(scope="module")
def lab():
    with running_lab(3) as lab:
        yield lab


@pytest.fixture(scope="module")
def admin(lab, tmp_path_factory):
    home = tmp_path_factory.mktemp("admin")
    return Admin(home / "cluster-configuration", home, install_from_wheel(home))


def ready_nodes(admin):
    return [line.split()[:2] for line in admin.kubectl("get", "nodes").splitlines()[1:]]


def service_pods(admin):
    pods = admin.get("-n", "pai", "pods")["items"]
    return {pod["metadata"]["name"]: pod["status"]["phase"] for pod in pods}


def test_three_commands_give_three_ready_nodes_and_a_platform(lab, admin):
    admin.generate(lab.quick_start, "--no-hadoop")
    assert "Prove pod-to-pod traffic and DNS" in admin.paictl("cluster", "k8s-bootup").stdout
    assert "The portal is at http://" in admin.paictl("service", "start").stdout
    assert ready_nodes(admin) == [[machine.name, "Ready"] for machine in lab.machines]
    assert admin.run(admin.home / "kubectl", "get", "nodes").stdout.count(" Ready ") == 3


def test_secrets_are_for_the_admin_s_eyes_only(admin):
    for name in ("cluster-configuration.yaml", "secrets.yaml", "kubeconfig"):
        assert stat.S_IMODE((admin.folder / name).stat().st_mode) == 0o600


def test_a_job_submitted_over_http_succeeds_and_its_log_reads_back(lab, admin):
    gateway = f"http://{lab.machines[0].address}/rest-server/api/v1"
    with httpx.Client(base_url=gateway, trust_env=False, timeout=30) as http:
        login = http.post("/token", data={"username": "admin", "password": "admin-password"})
        http.headers["Authorization"] = f"Bearer {login.json()['token']}"
        assert http.post("/jobs", json=JOB).status_code == 202
    with admin.client() as client:
        assert client.wait("first", timeout=120).succeeded
        assert client.logs("first") == "42\n"


def test_deleting_the_end_to_end_test_leaves_the_rest_running(admin):
    before = service_pods(admin)
    admin.paictl("service", "delete", "-n", "end-to-end-test")
    rest = {name: "Running" for name in before if not name.startswith("end-to-end-test")}
    assert len(rest) == len(before) - 1
    assert service_pods(admin) == rest


def test_generating_into_an_emptied_folder_recovers_the_secrets(lab, admin):
    secrets = (admin.folder / "secrets.yaml").read_text()
    shutil.rmtree(admin.folder)
    admin.generate(lab.quick_start, "--no-hadoop")
    assert (admin.folder / "secrets.yaml").read_text() == secrets
    admin.paictl("service", "start")
    with admin.client() as client:
        assert client.status("first").succeeded


def test_the_platform_comes_back_by_itself_after_the_master_loses_power(lab, admin):
    admin.run(*admin.program, "lab", "restart", "lab-1")
    eventually(lambda: admin.paictl("service", "status", check=False).returncode == 0, 300)
    eventually(lambda: _answers(f"http://{lab.machines[0].address}/rest-server/healthz"), 300)
    with admin.client() as client:
        job = client.submit(json.dumps(JOB | {"jobName": "later"}))
        assert client.wait(job.id, timeout=180).succeeded


def test_clean_keeps_the_data_and_bootup_works_again(lab, admin):
    refused = admin.paictl("cluster", "k8s-clean", stdin="n\n", check=False)
    assert refused.returncode == 1
    assert len(ready_nodes(admin)) == 3

    assert (
        "/datastorage/postgresql on lab-1"
        in admin.paictl("cluster", "k8s-clean", stdin="Y\n").stdout
    )
    admin.paictl("cluster", "k8s-bootup")
    assert ready_nodes(admin) == [[machine.name, "Ready"] for machine in lab.machines]
    assert "pai-jobs" not in admin.kubectl("get", "namespaces")
    admin.paictl("service", "start")
    with admin.client() as client:
        assert client.logs("first") == "42\n"


def test_clean_with_force_leaves_nothing(lab, admin):
    for machine in lab.machines:  # They have no nft but the firewall's.
        run_on(
            machine, "cp -r /var/lib/paictl/firewall /tmp; /tmp/firewall/nft list table inet paictl"
        )
    run_on(lab.machines[0], "kubectl config set-cluster other --server https://127.0.0.1:9")
    admin.paictl("cluster", "k8s-clean", "-f", "--yes")
    assert "name: other" in run_on(lab.machines[0], "cat .kube/config && rm -r .kube").stdout
    leftovers = """
        find / -xdev \\( -name '*paictl*' -o -name 'kube*' -o -path '/datastorage/*' -type f \\) \\
            ! -path '/usr/share/*' ! -path '/usr/libexec/*' ! -path '/var/log/journal/*'
        ls /var/lib/etcd /run/paictl-* 2>/dev/null | grep -v '\\.lock$'
        ip -o link | grep -v -e ' lo:' -e ' eth0' -e 'state DOWN'
        ip route | grep 10.244
        iptables-save | grep -e '^-A' -e KUBE -e PAICTL
        /tmp/firewall/nft list tables | grep pai
        grep -e kubelet -e containerd -e netns /proc/mounts
        grep paictl /etc/hosts
        ps -e -o comm= | grep -e kube -e containerd -e etcd -e postgres -e python -e nginx -e pause
        true
    """
    for machine in lab.machines:
        assert run_on(machine, leftovers).stdout == ""


def _answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
