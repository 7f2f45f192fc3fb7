"""What must hold of a cluster after a command has finished, however often it was interrupted."""

import base64
from datetime import UTC, datetime, timedelta

from tests.support.admin import eventually
from tests.support.lab import run_on
from tests.support.pods import BUSYBOX, fetches, start_web_pod

# The certificates' timer writes its own folder two minutes after a machine's boot.
_STATE = """
    systemctl show -p ExecMainStartTimestampMonotonic kubelet paictl-containerd paictl-network
    find /etc /opt /var/lib/paictl/applied /var/lib/paictl/blobs \\
        -path /etc/kubernetes/tmp/paictl-renewal -prune -o -type f -printf '%p %T@\\n' | sort
"""
_HALF_DONE = """
    find /etc /opt/paictl -name '.paictl.*' -o -name '.*.[0-9]*[0-9]' -path '/opt/*'
    find /var/lib/paictl/blobs/partial /var/lib/paictl/*-unfinished /run/paictl-kubeadm -type f
    grep -lx kubeadm /proc/[0-9]*/comm
"""


def assert_cluster_works(admin, machines, version=""):
    nodes = admin.get("nodes")["items"]
    assert {node["metadata"]["name"] for node in nodes} == {machine.name for machine in machines}
    for node in nodes:
        assert node["status"]["nodeInfo"]["kubeletVersion"].startswith(f"v{version}")
        assert "pai/machine-type" in node["metadata"]["labels"]
        assert not node["spec"].get("unschedulable")
    assert f'"gitVersion": "v{version}' in admin.kubectl("get", "--raw", "/version")
    _assert_pods_reach_each_other(admin, machines)
    eventually(lambda: _is_settled(admin))
    assert not _lasting_tokens(admin)
    for machine in machines:
        assert run_on(machine, _HALF_DONE, check=False).stdout == ""


def assert_changes_nothing(admin, machines, *arguments):
    def state():
        on_machines = [run_on(machine, _STATE).stdout.splitlines() for machine in machines]
        files = {file: file.read_bytes() for file in admin.folder.rglob("*") if file.is_file()}
        pods = admin.get("pods", "--all-namespaces")["items"]
        return on_machines, files, {pod["metadata"]["uid"] for pod in pods}

    before = state()
    said = admin.paictl(*arguments).stdout
    assert state() == before, said
    return said


def _assert_pods_reach_each_other(admin, machines):
    first, last = machines[0].name, machines[-1].name
    address = start_web_pod(admin, first)
    start_web_pod(admin, last)
    eventually(lambda: fetches(admin, last, f"http://{address}:8080/busybox"))
    look_up = (BUSYBOX, "nslookup", "-type=a", "kubernetes.default.svc.cluster.local")
    eventually(lambda: "Name:" in admin.kubectl("exec", last, "--", *look_up, check=False))
    admin.kubectl("delete", "pods", first, last, "--now")


def _is_settled(admin):
    """No taint but the master's is left, every pod is ready, and none is paictl's own probe."""
    for item in admin.get("nodes,pods", "--all-namespaces")["items"]:
        conditions = {each["type"]: each["status"] for each in item["status"].get("conditions", [])}
        taints = {taint["key"] for taint in item["spec"].get("taints", [])}
        if conditions.get("Ready") != "True" or taints - {"node-role.kubernetes.io/control-plane"}:
            return False
        if "deletionTimestamp" in item["metadata"] or "proof" in item["metadata"]["name"]:
            return False
    return True


def _lasting_tokens(admin):
    """kubeadm init's own is good for a minute."""
    selector = "--field-selector=type=bootstrap.kubernetes.io/token"
    soon = datetime.now(UTC) + timedelta(minutes=1)
    return [
        token["metadata"]["name"]
        for token in admin.get("secrets", "--namespace=kube-system", selector)["items"]
        if datetime.fromisoformat(base64.b64decode(token["data"]["expiration"]).decode()) > soon
    ]
