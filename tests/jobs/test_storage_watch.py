"""What tasks mount, and what their jobs are told, as the storage service's pods come and go."""

import json
import socket

import pytest

from pai_platform import accounts
from pai_platform.accounts.users import Changes
from pai_platform.jobs.controller import storage_watch
from pai_platform.storage import quotas
from tests.jobs.scripted_cluster import ScriptedPod
from tests.support.admin import eventually

EARLIER, NOW, LATER = (f"2030-01-01T00:00:0{second}Z" for second in range(3))
NAMED = {"scans": {"claim": "claim-1", "path": "/scans", "read_only": True}}


class StoragePod(ScriptedPod):
    def __init__(self, part, node):
        labels = {"pai/storage": part}
        self.metadata = {"name": f"{part}-{node}", "uid": part + node, "namespace": "pai"}
        self.manifest = {
            "metadata": self.metadata | {"labels": labels},
            "spec": {"nodeName": node, "containers": []},
        }
        self.address, self.variables = "127.0.0.1", {"PAI_JOB_NAME": None}
        started(self, EARLIER)


def started(pod, at):
    pod.runs()
    pod.manifest["status"]["containerStatuses"] = [
        {"ready": True, "state": {"running": {"startedAt": at}}}
    ]


@pytest.fixture
def platform(platform_with, database):
    platform = platform_with(admin_password="the admin's", storage={"named": NAMED})
    accounts.seeding.seed(database, platform.settings)
    accounts.users.create(database, platform.settings, "ada", Changes())
    return platform


def add(platform, part, *nodes):
    for node in nodes:
        platform.kubernetes.pods[f"{part}-{node}"] = StoragePod(part, node)


@pytest.fixture
def job(platform):
    """Running, with the service on."""
    add(platform, "mount", "node-1", "node-2")
    job = platform.submit()
    started(job.pods[0], NOW)
    platform.settle()
    return job


def fails(platform, job):
    job.pods[0].exits(1)
    job.pods[0].manifest["status"]["containerStatuses"][0]["state"]["terminated"]["startedAt"] = NOW
    platform.settle()
    return job.summary.reason


def mounts(pod):
    found = pod.manifest["spec"]["containers"][0]["volumeMounts"]
    return {m["mountPath"]: (m.get("subPath"), m.get("readOnly")) for m in found}


def test_a_task_gets_only_its_own_folders_to_write(platform, job):
    (pod,) = job.pods
    uid = pod.variables["PAI_UID"]
    assert {at: mount for at, mount in mounts(pod).items() if mount[0]} == {
        "/home/ada": (f"homes/ada.{uid}", False),
        "/datasets": ("datasets", True),
        "/datasets/ada": ("datasets/ada", False),
    }
    assert "hostPath" not in json.dumps(pod.manifest)
    assert fails(platform, job) == "Task worker-0: The command exited with code 1."


def test_with_the_service_off_a_task_has_only_named_storages(platform):
    (pod,) = platform.submit(extras={"storages": [{"name": "scans"}]}).pods
    assert mounts(pod)["/mnt/scans"] == (None, True)
    assert "PAI_HOME" not in pod.variables
    copying = platform.submit(name="copying", paictl={"localCopies": ["ada/faces"]})
    assert "the storage service is not running" in copying.summary.reason


def test_no_task_starts_without_its_machines_mount(platform):
    add(platform, "mount", "master")
    job = platform.submit()
    assert not job.pods
    assert "The shared files are not mounted on node-" in job.summary.reason
    add(platform, "mount", "node-1", "node-2")
    platform.settle()
    assert "PAI_HOME" in job.pods[0].variables


def test_a_mount_younger_than_the_task_is_stale(platform, job):
    started(platform.kubernetes.pods[f"mount-{job.pods[0].node}"], LATER)
    platform.settle()
    assert "is stale" in job.events["StaleMount"]
    assert "is stale" in fails(platform, job)


def test_a_full_quota_is_named_even_if_the_task_fails_at_once(platform, job, database):
    quotas.record(database, int(job.pods[0].variables["PAI_UID"]), 101 * 2**30)
    assert "take 101 GiB, and the quota is 100 GiB" in fails(platform, job)


def test_a_silent_storage_machine_is_named_before_kubernetes_misses_it(platform, job, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as disks:
        monkeypatch.setitem(storage_watch.PORTS, "disks", disks.getsockname()[1])
        add(platform, "disks", "node-2")
        platform.settle()
        assert "StorageMachineLost" not in job.events
    eventually(lambda: platform.settle() or "StorageMachineLost" in job.events)
    assert "The storage on node-2 does not answer" in fails(platform, job)


def test_copying_may_take_long_and_its_failure_is_final(platform):
    add(platform, "mount", "node-1", "node-2")
    job = platform.submit(paictl={"localCopies": ["/datasets/bob/faces/"]})
    (pod,) = job.pods
    assert mounts(pod)["/local-datasets/bob/faces"][1] is True
    pod.manifest["status"]["initContainerStatuses"] = [{"state": {"running": {}}}]
    platform.settle(after=24 * 3600)
    assert "copying its data sets" in job.summary.reason

    ended = {"terminated": {"exitCode": 1, "message": "There is no room.\n"}}
    pod.manifest["status"] |= {"phase": "Failed", "initContainerStatuses": [{"state": ended}]}
    platform.settle()
    assert (job.summary.state, job.summary.reason) == ("failed", "Task worker-0: There is no room.")
