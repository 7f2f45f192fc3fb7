"""Machines that are cut off or restart under a job, and the scheduler's own restart."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from pai_platform.firewall.fence import GIVEN_UP
from pai_platform.jobs import State
from pai_platform.jobs.controller import storage_watch
from pai_platform.kube.api import KubernetesError
from tests.jobs.test_storage_watch import StoragePod, add
from tests.support.admin import eventually
from tests.support.job_texts import role
from tests.support.postgres import free_port

WHOLE_CLUSTER = role(instances=2, gpus=4)
FREE = "uses none of its retries"


def is_fenced(pod):
    return GIVEN_UP in pod.metadata["labels"]


def test_a_lost_machine_is_fenced_and_its_mount_ended_before_its_task_runs_again(platform):
    add(platform, "mount", "node-1", "node-2")
    kubernetes, job = platform.kubernetes, platform.submit().starts()
    (old,) = job.pods
    kubernetes.ready[old.node] = False
    platform.settle()
    platform.settle(after=119)
    assert not is_fenced(old)

    kubernetes.refusal = KubernetesError("It does not answer.")
    platform.settle(after=2)
    assert job.detail.attempt.number == 0
    kubernetes.refusal = None
    platform.settle(after=2)
    assert (job.detail.attempt.number, is_fenced(old), is_fenced(job.pods[1])) == (1, True, False)
    mounts = (pod.manifest for pod in kubernetes.pods.values() if isinstance(pod, StoragePod))
    ended = [pod["spec"]["nodeName"] for pod in mounts if "deletionTimestamp" in pod["metadata"]]
    assert ended == [old.node]


def test_a_task_that_is_slow_to_stop_fences_nothing(platform):
    job = platform.submit().starts()
    job.stop()
    platform.settle(after=400)
    assert (job.summary.state, is_fenced(job.pods[0])) == (State.STOPPED, False)


def test_a_patient_admins_job_waits_for_its_machine_and_pays_no_retry(platform_with):
    platform = platform_with(job_timeouts={"machine_lost_seconds": 1800})
    job = platform.submit(WHOLE_CLUSTER).starts()
    survivor, lost = job.pods
    survivor.exits(1)
    platform.settle()
    platform.kubernetes.ready[lost.node] = False
    platform.settle(after=50)
    platform.settle(after=1700)
    assert job.detail.attempt.number == 0
    platform.settle(after=101)
    assert FREE in job.events["Retrying"] and is_fenced(lost)


def test_a_crash_is_free_even_if_the_link_returns_before_the_machine_is_given_up(platform):
    job = platform.submit(WHOLE_CLUSTER).starts()
    survivor, cut_off = job.pods
    survivor.exits(1)
    platform.settle()
    for is_ready in (False, True):
        platform.kubernetes.ready[cut_off.node] = is_ready
        platform.settle(after=50)
    job.exits(143)
    assert f"{cut_off.node} stopped answering" in job.events["Retrying"]
    assert FREE in job.events["Retrying"] and not is_fenced(cut_off)


def test_a_crash_is_free_if_a_peers_machine_restarts_before_it_is_missed(platform):
    job = platform.submit(WHOLE_CLUSTER).starts()
    survivor, restarted = job.pods
    survivor.exits(1)
    platform.settle()
    platform.kubernetes.boots[restarted.node] = "second"
    restarted.exits(255, "Unknown")
    platform.settle(after=30)
    platform.settle()
    assert f"{restarted.node} restarted" in job.events["Retrying"]
    assert FREE in job.events["Retrying"]


@pytest.mark.parametrize(("seconds", "state"), [(10, State.STARTING), (70, State.FAILED)])
def test_an_absence_explains_a_failure_only_for_a_minute(platform, seconds, state):
    job = platform.submit().starts()
    for is_ready in (False, True):
        platform.kubernetes.ready[job.pods[0].node] = is_ready
        platform.settle()
    platform.settle(after=seconds)
    job.exits(1)
    platform.settle()
    assert job.summary.state == state


def run_service(platform, app, *, is_ready=True, restarts=0, part=None):
    pod = platform.kubernetes.pods[app] = StoragePod(part or app, "node-1")
    running = {"running": {"startedAt": platform.now().isoformat()}}
    pod.manifest["metadata"]["labels"] = {"app": app, "pai/storage": part}
    pod.manifest["status"] |= {
        "conditions": [{"type": "Ready", "status": str(is_ready)}],
        "containerStatuses": [{"state": running, "restartCount": restarts}],
    }


def waits_after_a_power_cut(platform):
    run_service(platform, "scheduler", restarts=1)
    job = platform.submit()
    assert not job.pods
    return job


def test_after_a_power_cut_tasks_wait_for_the_services_and_later_faults_hold_up_nothing(platform):
    run_service(platform, "registry", is_ready=False)
    job = waits_after_a_power_cut(platform)
    assert "waiting for registry after the master's restart" in job.summary.reason
    run_service(platform, "registry")
    platform.settle()
    assert job.pods
    run_service(platform, "registry", is_ready=False)
    assert platform.submit(name="later").pods


def test_a_service_that_stays_away_holds_tasks_for_five_minutes(platform):
    run_service(platform, "registry", is_ready=False)
    job = waits_after_a_power_cut(platform)
    platform.settle(after=280)
    assert not job.pods
    platform.settle(after=21)
    assert job.pods


def test_an_update_of_the_scheduler_holds_up_nothing(platform):
    run_service(platform, "registry", is_ready=False)
    run_service(platform, "scheduler")
    assert platform.submit().pods


def test_tasks_wait_for_a_storage_machine_that_only_looks_ready(platform, monkeypatch):
    monkeypatch.setitem(storage_watch.PORTS, "disks", free_port())
    run_service(platform, "storage-disks", part="disks")
    run_service(platform, "rest-server", is_ready=False)
    job = waits_after_a_power_cut(platform)
    eventually(lambda: platform.settle() or platform._controller._storage.silent_machines())
    run_service(platform, "rest-server")
    platform.settle()
    assert "waiting for storage-disks" in job.summary.reason


def test_tasks_wait_for_hdfs_to_leave_safe_mode(platform_with):
    about = {"Safemode": "Safe mode is ON."}

    class NameNode(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"beans": [about]}).encode())

    with HTTPServer(("127.0.0.1", 0), NameNode) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        platform = platform_with(hdfs={"webhdfs_url": f"http://127.0.0.1:{server.server_port}"})
        run_service(platform, "hadoop-name-node")
        job = waits_after_a_power_cut(platform)
        assert "HDFS to leave safe mode" in job.summary.reason
        about["Safemode"] = ""
        platform.settle()
        server.shutdown()
    assert job.pods
