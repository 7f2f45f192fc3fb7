"""A job fills the disk on which its machine keeps the pods, again and again."""

import json

import pytest

from pai_management.cluster.managed_files import KUBELET_SETTINGS, KUBELET_UNIT
from tests.support.admin import eventually
from tests.support.job_texts import role
from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint
from tests.support.lab_jobs import WAIT_FOR_GO, pods_of, say_go

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1500)]

BLUEPRINT = Blueprint(machines=2, services=("-n", "rest-server", "storage", "job-firewall"))
DROP_IN = KUBELET_SETTINGS.replace("50-", "90-")
# paictl's threshold for a real machine, which it leaves out in a container. The waits are cut.
EVICTION = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "evictionHard": {"nodefs.available": "5%"},
    "evictionPressureTransitionPeriod": "5s",
    "volumeStatsAggPeriod": "2s",
}
SMALL_DISK = f"""
    set -e
    systemctl stop {KUBELET_UNIT}
    cat >{DROP_IN}
    tar -C /var/lib/kubelet --one-file-system --exclude=./pods -cf /run/kubelet.tar .
    mount -t tmpfs -o size=128m,mode=755 tmpfs /var/lib/kubelet
    tar -C /var/lib/kubelet -xf /run/kubelet.tar
    systemctl start {KUBELET_UNIT}
"""
USUAL_DISK = f"""
    systemctl stop {KUBELET_UNIT}
    rm -f {DROP_IN} /run/kubelet.tar
    umount --lazy /var/lib/kubelet
    systemctl start {KUBELET_UNIT}
"""


@pytest.fixture
def worker(admin, machines):
    """The only one that takes jobs. Its kubelet has a file system of 128 MiB."""
    worker = machines[1]
    others = [machine.name for machine in machines if machine != worker]
    admin.kubectl("cordon", *others)
    try:
        run_on(worker, SMALL_DISK, stdin=json.dumps(EVICTION))
        yield worker
    finally:
        run_on(worker, USUAL_DISK)
        admin.kubectl("uncordon", *others)


def services_on(admin, machine):
    pods = admin.get("pods", "-A", "--field-selector", f"spec.nodeName={machine.name}")["items"]
    return {
        pod["metadata"]["name"]: [
            each["containerID"] for each in pod["status"]["containerStatuses"]
        ]
        for pod in pods
        if pod["metadata"]["namespace"] != "pai-jobs" and pod["status"]["phase"] == "Running"
    }


def test_the_job_is_stopped_with_the_reason_and_nothing_else_is_touched(admin, worker, researcher):
    researcher.running(researcher.submit("neighbour", role(WAIT_FOR_GO)))
    services = services_on(admin, worker)
    assert any("storage" in name for name in services)

    # A file in a tmpfs counts as its writer's memory.
    filler = role("cat /dev/zero >/pai/work/large || sleep 3600", memory=512)
    ended = researcher.until(researcher.submit("filler", filler), lambda s: s.has_ended, 900)
    assert (ended.state, ended.attempt) == ("STOPPED", 2)
    assert f"disk has filled up 3 times, last on {worker.name}" in ended.reason
    assert "No space left on device" in researcher.log("filler")

    assert services_on(admin, worker) == services
    say_go(admin, pods_of(admin, researcher, "neighbour"))
    neighbour = researcher.ended("neighbour")
    assert (neighbour.state, neighbour.attempt) == ("SUCCEEDED", 0)
    eventually(lambda: len(admin.get("node", worker.name)["spec"].get("taints", ())) == 0)
    assert researcher.run(role("true")).state == "SUCCEEDED"
