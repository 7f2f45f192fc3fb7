"""The REST server's and the controller's processes, with a real API server and kube-scheduler."""

import json

import httpx
import pytest

from benchmarks import job_rate
from benchmarks.job_rate_cluster import simulated_cluster
from pai_platform.jobs.controller import kubernetes as calls
from pai_platform.kube.api import KubernetesError
from tests.support.admin import eventually
from tests.support.job_texts import job_text, role

JOBS = "/api/v1/namespaces/pai-jobs"


@pytest.fixture(scope="module")
def cluster():
    with simulated_cluster() as cluster:
        cluster.grow_to(5)
        yield cluster


@pytest.fixture(scope="module")
def platform(cluster):
    with cluster.platform(job_rate.CLIENTS) as platform:
        yield platform


@pytest.fixture
def http(platform):
    url = f"http://127.0.0.1:{platform.port}/api/v2"
    headers = {"Authorization": f"Bearer {platform.tokens[0]}"}
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
        yield client


def pods_of(cluster, prefix):
    pods = cluster.plane.get(f"{JOBS}/pods")["items"]
    return [
        pod for pod in pods if pod["metadata"]["annotations"]["pai/job-name"].startswith(prefix)
    ]


def secret_of(cluster, pod):
    [name] = (v["secret"]["secretName"] for v in pod["spec"]["volumes"] if "secret" in v)
    return cluster.plane.get(f"{JOBS}/secrets/{name}")


def test_each_job_of_a_burst_gets_one_bound_pod(cluster, platform):
    names = [f"burst-{number}" for number in range(24)]
    turn = job_rate.take_turn(cluster, job_rate.jobs_side(platform), names)
    pods = pods_of(cluster, "burst-")
    assert sorted(pod["metadata"]["annotations"]["pai/job-name"] for pod in pods) == sorted(names)
    assert all(pod["spec"]["nodeName"] for pod in pods)
    assert turn.cpu_seconds["REST server"] > 0


@pytest.mark.parametrize("tasks", [1, 3])
def test_a_secret_comes_before_its_pods_and_goes_when_its_job_is_stopped(cluster, http, tasks):
    name = f"of-{tasks}"
    http.post("/jobs", content=job_text(role(instances=tasks), name=name)).raise_for_status()
    eventually(lambda: sum("nodeName" in pod["spec"] for pod in pods_of(cluster, name)) == tasks)
    pods = pods_of(cluster, name)
    # A watch from the Secret's version tells of a pod as new only if it was made later.
    made = secret_of(cluster, pods[0])["metadata"]
    query = {
        "watch": 1,
        "timeoutSeconds": 1,
        "resourceVersion": made["resourceVersion"],
        "labelSelector": f"pai/job={made['labels']['pai/job']}",
    }
    events = cluster.plane.http.get(f"{JOBS}/pods", params=query).text.splitlines()
    assert [json.loads(event)["type"] for event in events].count("ADDED") == tasks

    http.put(f"/jobs/user0~{name}/executionType", json={"value": "STOP"}).raise_for_status()
    eventually(lambda: all("deletionTimestamp" in p["metadata"] for p in pods_of(cluster, name)))
    for pod in pods:  # In place of kubelet.
        cluster.plane.http.delete(f"{JOBS}/pods/{pod['metadata']['name']}?gracePeriodSeconds=0")
    eventually(lambda: secret_of(cluster, pods[0]) is None)


def test_one_list_of_events_gives_every_pod_its_own_last_warning(cluster, monkeypatch):
    plane = cluster.plane

    def tell(pod, kind, message, minute):
        event = {
            "metadata": {"name": f"{pod}-{9 - minute}"},
            "involvedObject": {"kind": "Pod", "name": pod, "namespace": "pai-jobs"},
            "type": kind,
            "message": message,
            "lastTimestamp": f"2030-01-01T00:0{minute}:00Z",
        }
        plane.create(f"{JOBS}/events", event)

    def headers():
        requests.append(token)
        return {"Authorization": f"Bearer {token}"}

    requests, token = [], plane.token_of("scheduler")
    monkeypatch.setattr(calls, "WARNINGS_LAST_SECONDS", 3600)
    tell("a", "Warning", "No volume.", 1)
    tell("a", "Warning", "No network.", 2)
    tell("a", "Normal", "Pulling.", 3)
    tell("b", "Warning", "No room.", 4)
    kubernetes = calls.Kubernetes(plane.url, plane.tls, "pai-jobs", headers)
    assert list(map(kubernetes.last_warning, "abc")) == ["No network.", "No room.", ""]
    assert len(requests) == 1

    monkeypatch.setattr(calls, "WARNINGS_LAST_SECONDS", 0)
    kubernetes = calls.Kubernetes(plane.url, plane.tls, "pai-jobs", headers)
    token = plane.token_of("rest-server")
    with pytest.raises(KubernetesError, match="forbidden"):
        kubernetes.last_warning("c")
    token = plane.token_of("scheduler")
    tell("c", "Warning", "No image.", 5)
    assert kubernetes.last_warning("c") == "No image."
