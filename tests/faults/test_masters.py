"""One master grows to three, and they are lost in turn. Each test leaves what the next needs."""

import json
import subprocess
from contextlib import contextmanager

import pytest
import yaml

from pai_management import lab
from pai_management.cluster.clean import take_kubernetes_off
from pai_management.cluster.etcd import ETCDCTL
from pai_management.cluster.facts import CLUSTER_CA
from pai_management.cluster.read_facts import read_facts
from pai_management.progress import Progress
from pai_management.remote import connect_all
from tests.support.admin import Admin, eventually
from tests.support.job_texts import job_text, role
from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint, write_quick_start
from tests.support.lab_jobs import WAIT_FOR_GO, pods_of, say_go
from tests.support.outages import power_cut

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1800)]

BLUEPRINT = Blueprint(machines=2, spare=2, services=("-n", "rest-server"))

# By name, and so through DNS, kube-proxy and an API server.
ASK_THE_API = """
import ssl, urllib.request
url, trust = "https://kubernetes.default.svc.cluster.local/readyz", ssl._create_unverified_context()
for _ in range(10):
    assert urllib.request.urlopen(url, timeout=10, context=trust).read() == b"ok"
"""


def voters(machine):
    members = json.loads(run_on(machine, f"{ETCDCTL} member list -w json").stdout)["members"]
    assert not any(member.get("isLearner") for member in members), members
    return {member["name"]: member["ID"] for member in members}


def names(*machines):
    return {machine.name for machine in machines}


def ready_nodes(admin):
    ready = '{.metadata.name}={.status.conditions[?(@.type=="Ready")].status} '
    listing = f"jsonpath={{range .items[*]}}{ready}{{end}}"
    said = admin.kubectl("get", "nodes", "--request-timeout=20s", "-o", listing, check=False)
    return {word.removesuffix("=True") for word in said.split() if word.endswith("=True")}


def join_secrets(admin):
    secrets = admin.get("secrets", "-n", "kube-system")["items"]
    found = (secret["metadata"]["name"] for secret in secrets)
    return [name for name in found if name.startswith(("bootstrap-token", "kubeadm-certs"))]


def await_health(admin):
    eventually(lambda: admin.paictl("cluster", "status", check=False).returncode == 0, 300)


@contextmanager
def switched_off(*machines):
    for machine in machines:
        lab.stop_machine(machine, Progress())
    try:
        yield
    finally:
        for machine in machines:
            lab.start_machine(machine, Progress())


@contextmanager
def job_that_goes_on(admin, researcher):
    """Its one attempt runs through the block, and then ends well."""
    job = researcher.submit("long", role(WAIT_FOR_GO))
    researcher.running(job)
    [pod] = pods_of(admin, researcher)
    yield pod["metadata"]["name"]
    assert [each["metadata"]["uid"] for each in pods_of(admin, researcher)] == [
        pod["metadata"]["uid"]
    ]
    say_go(admin, [pod])
    assert researcher.ended(job).state == "SUCCEEDED"


def assert_kubernetes_answers(admin, dead, alive, pod):
    status = admin.paictl("cluster", "status", "--json", check=False)
    assert status.returncode == 1 and '"Unreachable"' in status.stdout
    # By the time that the dead one is missed, any kubelet that had lost its way would be too.
    eventually(lambda: ready_nodes(admin) == names(*alive), 300)
    for machine in alive:
        run_on(machine, "kubectl get --raw /readyz")
        rules = "iptables -w -t nat -S | grep default/kubernetes:https"
        eventually(lambda m=machine, r=rules: f"{dead.address}:6443" not in run_on(m, r).stdout)
    ask = ("exec", "-n", "pai-jobs", pod, "--", "python3", "-c", ASK_THE_API + "print('answered')")
    eventually(lambda: admin.kubectl(*ask, check=False).strip() == "answered")
    # The kubeconfig in the admin's home too.
    admin.run(admin.home / "kubectl", "get", "nodes")


def test_one_master_grows_to_three_though_a_join_is_interrupted(admin, machines, researcher):
    first, worker, newcomer, _ = machines
    for secret in join_secrets(admin):
        admin.kubectl("delete", "secret", "-n", "kube-system", secret, "--ignore-not-found")
    file = admin.folder / "cluster-configuration.yaml"
    listing = yaml.safe_load(file.read_text())
    entries = listing["machine-list"]
    entries[1]["k8s-role"] = "master"
    entries.append(entries[1] | {"hostname": newcomer.name, "hostip": newcomer.address})
    del entries[2]["pai-worker"]

    with job_that_goes_on(admin, researcher):
        file.write_text(yaml.safe_dump(listing))
        preview = admin.paictl("cluster", "k8s-bootup", "--dry-run").stdout
        assert preview.count("would start a control plane") == 2

        bootup = [*admin.program, "cluster", "k8s-bootup", "-p", admin.folder]
        with subprocess.Popen(bootup, env=admin.environment) as running:
            is_added = "test -e /etc/kubernetes/manifests/etcd.yaml"
            wait = f"timeout 20 sh -c 'until {is_added}; do sleep 0.2; done'"
            while run_on(worker, wait, check=False).returncode:
                assert running.poll() is None
            running.kill()
        assert join_secrets(admin)

        said = admin.paictl("cluster", "k8s-bootup").stdout
        assert "Take the stale member" in said
    assert voters(first).keys() == names(first, worker, newcomer)
    assert not join_secrets(admin)
    assert "Nothing needed to change" in admin.paictl("cluster", "k8s-bootup").stdout
    await_health(admin)


def test_a_member_that_never_started_is_found(admin, machines):
    first, *_, spare = machines
    before = voters(first)
    add = f"{ETCDCTL} member add orphan --learner --peer-urls https://{spare.address}:2380"
    eventually(lambda: run_on(first, add, check=False).returncode == 0)
    said = admin.paictl("cluster", "k8s-bootup").stdout
    assert f"Take the stale member {spare.address} out of etcd" in said
    assert voters(first) == before


def test_a_master_is_lost_and_comes_back_with_damaged_data(admin, machines, researcher, tmp_path):
    first, second, third, _ = machines
    before = voters(first)
    with job_that_goes_on(admin, researcher) as pod:
        run_on(third, "head -c 65536 /dev/zero > /tmp/db; mv /tmp/db /var/lib/etcd/member/snap/db")
        lab.stop_machine(third, Progress())
        assert_kubernetes_answers(admin, third, [first, second], pod)
    assert researcher.run(role("true")).state == "SUCCEEDED"
    refused = admin.paictl("machine", "etcd-fix", check=False)
    assert refused.returncode and "etcd-fix HOST" in " ".join(refused.stdout.split())

    lab.start_machine(third, Progress())
    eventually(lambda: third.name in ready_nodes(admin), 300)
    assert f"etcd-fix {third.name}" in admin.paictl("cluster", "status", check=False).stdout
    node_list = tmp_path / "node-list.yaml"
    entry = {"hostname": third.name, "hostip": third.address, "k8s-role": "master"}
    node_list.write_text(yaml.safe_dump({"machine-list": [entry | {"etcdid": "etcdid3"}]}))
    preview = admin.paictl("machine", "etcd-fix", "-l", node_list, "--dry-run").stdout
    assert f"would take the dead member {third.name}" in preview and voters(first) == before
    admin.paictl("machine", "etcd-fix", "-l", node_list)
    after = voters(third)
    assert after.keys() == before.keys() and after[third.name] != before[third.name]
    assert "Every member of etcd is healthy" in admin.paictl("machine", "etcd-fix").stdout


def test_the_first_master_is_lost_and_another_machine_takes_its_place(admin, machines, tmp_path):
    first, second, third, spare = machines
    with admin.client() as client:
        client.submit(job_text(role(WAIT_FOR_GO), name="outlasting"))
        eventually(lambda: client.status("outlasting").state == "RUNNING", 300)
    [pod] = admin.get("pods", "-n", "pai-jobs", "--field-selector=status.phase=Running")["items"]
    backup = tmp_path / "backup"
    admin.paictl("cluster", "backup", "-o", backup)

    lab.stop_machine(first, Progress())
    assert_kubernetes_answers(admin, first, [second, third], pod["metadata"]["name"])
    refused = admin.paictl("cluster", "k8s-bootup", check=False)
    assert refused.returncode and "--skip-unreachable" in refused.stdout
    assert "It is left out" in admin.paictl("cluster", "k8s-bootup", "--skip-unreachable").stdout

    said = admin.paictl("machine", "etcd-fix", spare.address, "--yes").stdout
    assert "--only-data" in said
    assert voters(spare).keys() == names(second, third, spare) == ready_nodes(admin)
    assert admin.config.platform_master.node_name == spare.name
    assert "Nothing needed" in admin.paictl("machine", "etcd-fix", spare.address).stdout
    now = admin.get("pod", "-n", "pai-jobs", pod["metadata"]["name"])
    assert now["status"]["containerStatuses"] == pod["status"]["containerStatuses"]

    admin.paictl("cluster", "restore", backup, "--only-data", "--yes")
    with admin.client() as client:
        assert client.status("outlasting").name == "outlasting"
        client.stop("outlasting")
    await_health(admin)


def test_a_wiped_master_at_the_head_of_the_list_joins_the_others(admin, machines):
    _, second, third, spare = machines
    wiped = admin.config.master
    assert wiped.node_name == second.name
    authority = run_on(third, f"cat {CLUSTER_CA}").stdout
    with connect_all([wiped.login]) as fleet:
        connection = fleet[wiped.login]
        take_kubernetes_off(read_facts(connection), erase_bundle=False).apply(
            connection, Progress()
        )

    admin.paictl("cluster", "k8s-bootup")
    assert run_on(second, f"cat {CLUSTER_CA}").stdout == authority
    assert voters(second).keys() == names(second, third, spare)
    await_health(admin)


def test_a_lost_quorum_points_to_restore_and_returns_with_the_masters(admin, machines):
    _, second, third, _ = machines
    with switched_off(second, third):
        for command in (
            "machine etcd-fix",
            "cluster k8s-bootup",
            "cluster status",
            "service status",
        ):
            refused = admin.paictl(*command.split(), check=False)
            said = " ".join(refused.stdout.split())
            assert refused.returncode and "quorum" in said and "cluster restore" in said, said
    await_health(admin)


def test_three_masters_from_the_first_boot_come_back_from_a_power_cut(admin, machines, tmp_path):
    admin.paictl("cluster", "k8s-clean", "--yes")
    masters = machines[1:]
    for machine in masters:
        left = "ls -d /var/lib/etcd/member /etc/systemd/system/paictl-*; ss -Hltn 'sport = :6444'"
        assert not run_on(machine, left).stdout

    fresh = Admin(tmp_path / "configuration", tmp_path)
    fresh.generate(write_quick_start(masters, tmp_path, {"masters": 3}), "--no-hadoop")
    fresh.paictl("cluster", "k8s-bootup")
    assert voters(masters[0]).keys() == names(*masters) == ready_nodes(fresh)
    assert "Nothing needed to change" in fresh.paictl("cluster", "k8s-bootup").stdout

    power_cut(masters)
    await_health(fresh)
