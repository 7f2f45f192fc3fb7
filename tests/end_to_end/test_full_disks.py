"""The real kubelet ends jobs for their use of the disk. That is the host's, and never fills."""

import json

import pytest

from pai_management.cluster.managed_files import KUBELET_SETTINGS, KUBELET_UNIT
from tests.support.admin import eventually
from tests.support.job_texts import role
from tests.support.lab import run_on
from tests.support.lab_jobs import WAIT_FOR_GO, pods_of, say_go
from tests.support.services import copy_of, editing

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

ROOM_MIB = 2048


def write(path, mebibytes):
    return f"/pai/runtime/busybox fallocate -l {mebibytes * 2**20} {path}"


@pytest.fixture
def small_limit(admin, tmp_path):
    strict = copy_of(admin, tmp_path)
    with editing(strict.folder / "services-configuration.yaml") as sections:
        sections["pools"] = {"default": {"task-disk-limit": "32Mi"}}
    try:
        strict.paictl("service", "start", "-n", "rest-server")
        yield
    finally:
        admin.paictl("service", "start", "-n", "rest-server")


def test_a_task_over_its_limit_fails_alone(small_limit, admin, researcher):
    modest = role(write("/tmp/file", 8), write("/dev/shm/file", 64), WAIT_FOR_GO)
    researcher.running(researcher.submit("modest", modest))
    folders = {"container": "/tmp", "work": "/pai/work"}
    for job, folder in folders.items():
        researcher.submit(job, role(write(f"{folder}/file", 64), WAIT_FOR_GO))
    for job in folders:
        ended = researcher.until(job, lambda status: status.has_ended, 300)
        assert (ended.state, ended.attempt) == ("FAILED", 0)
        assert "more than its 32 MiB" in ended.reason
        assert "MachineFault" not in researcher.events(job)
    say_go(admin, pods_of(admin, researcher, "modest"))
    ended = researcher.ended("modest")
    assert (ended.state, ended.attempt) == ("SUCCEEDED", 0)


def test_a_disk_that_runs_short_ends_its_largest_task_and_blames_no_machine(admin, lab, researcher):
    """kubelet is told to keep nearly all free room, so the task is small beside what is kept."""
    researcher.running(researcher.submit("neighbour", role(WAIT_FOR_GO)))
    filler = role(write("/tmp/a", 256), WAIT_FOR_GO, write("/tmp/b", 2 * ROOM_MIB), "sleep 600")
    [task] = researcher.running(researcher.submit("filler", filler)).tasks
    assert researcher.running("neighbour").tasks[0].machine == task.machine
    machine, drop_in = lab.machine(task.machine), KUBELET_SETTINGS.replace("50-", "90-")
    free_mib = int(run_on(machine, "df -m --output=avail /var/lib/kubelet").stdout.split()[1])
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "evictionHard": {"nodefs.available": f"{free_mib - ROOM_MIB}Mi"},
        "evictionPressureTransitionPeriod": "5s",
    }
    restart = f"systemctl restart {KUBELET_UNIT}"
    try:
        run_on(machine, f"cat >{drop_in}; {restart}", stdin=json.dumps(settings))
        [pod] = pods_of(admin, researcher, "filler")
        touch = ("exec", "-n", "pai-jobs", pod["metadata"]["name"], "--", "touch", "/tmp/go")
        eventually(lambda: not admin.kubectl(*touch, check=False))
        researcher.until("filler", lambda status: status.attempt == 1, 300)
    finally:
        run_on(machine, f"rm {drop_in}; {restart}")
        eventually(lambda: not admin.get("node", task.machine)["spec"].get("taints"), 360)
    events = researcher.events("filler")
    assert f"The disk of {task.machine} was nearly full, and it had written" in events["OutOfDisk"]
    assert "MachineFault" not in events
    assert researcher.running("neighbour").attempt == 0
