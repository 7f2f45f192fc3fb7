"""Submission to first instruction on the lab, beside bare pods of the same image and size.

The first instruction prints the time. The lab's machines share this host's clock.
"""

import json
import secrets
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kubernetes

from benchmarks.figures import Comparison, Figure, Profile, Target
from pai_client import Client
from pai_management.config import load_configuration, resolve_secrets
from pai_management.progress import Progress
from pai_management.services.manifests import JOBS_NAMESPACE

IMAGE = "paictl/python:bundled"
COMMAND = "date +%s.%N"
# Asking for news takes time from the machines, so it begins when the work is likely done.
HEAD_START_SECONDS = 3


def compare_starts(folder: Path, runs: int) -> Iterator[Figure]:
    config = load_configuration(folder)
    kubernetes.config.load_kube_config(str(folder / "kubeconfig"))
    pods = kubernetes.client.CoreV1Api()
    with Client(config.platform_master.address) as client:
        client.login("admin", resolve_secrets(config, None, Progress()).admin_password)
        # In turns, so that both meet the same noise. The first turn only warms the caches.
        turns = [(bare_pods(pods, 1), job(client, 1)) for _ in range(2 * runs + 2)]
        parts = {
            "A job's start": _parts(pods, JOBS_NAMESPACE, lambda: job(client, 1), 2 * runs + 1),
            "A bare pod's start": _parts(pods, "default", lambda: bare_pods(pods, 1), 2 * runs + 1),
        }
    bare, ours = zip(*turns[1:], strict=True)
    yield Comparison("Submit to first instruction", ours, "A bare pod", bare, Target.at_most(1.2))
    yield from (Profile(work, seconds) for work, seconds in parts.items())


def _parts(
    api: kubernetes.client.CoreV1Api, namespace: str, start: Callable[[], float], count: int
) -> list[tuple[str, float]]:
    """In starts of their own, since watching takes time from the machines."""

    def await_binding(version: str) -> float:
        bound = {"field_selector": "spec.nodeName!=", "resource_version": version}
        events = kubernetes.watch.Watch().stream(
            api.list_namespaced_pod, namespace, timeout_seconds=60, **bound
        )
        return next(time.time() for event in events if event["type"] == "ADDED")

    to_bind, to_run = [], []
    with ThreadPoolExecutor(1) as watcher:
        for _ in range(count):
            version = api.list_namespaced_pod(namespace).metadata.resource_version
            binding, submitted = watcher.submit(await_binding, version), time.time()
            seconds = start()
            to_bind.append(binding.result() - submitted)
            to_run.append(seconds - to_bind[-1])
    return [
        ("until its pod has a machine", statistics.median(to_bind)),
        ("on the machine", statistics.median(to_run)),
    ]


def job(client: Client, tasks: int) -> float:
    """Seconds until the last task has begun."""
    role = {
        "instances": tasks,
        "dockerImage": "image",
        "resourcePerInstance": {"cpu": 1, "memoryMB": 128, "gpu": 0},
        "commands": [COMMAND],
    }
    file = {
        "protocolVersion": 2,
        "name": f"job-start-{secrets.token_hex(4)}",
        "type": "job",
        "prerequisites": [{"name": "image", "type": "dockerimage", "uri": IMAGE}],
        "taskRoles": {"main": role},
    }
    submitted = time.time()
    name = client.submit(json.dumps(file)).id
    time.sleep(HEAD_START_SECONDS)
    if not (status := client.wait(name, timeout=300)).succeeded:
        sys.exit(f"{name} did not succeed. {status.reason}")
    begun = max(float(client.logs(name, index=index)) for index in range(tasks))
    client.delete(name)
    time.sleep(HEAD_START_SECONDS)  # Its pods are still being removed.
    return begun - submitted


def bare_pods(api: kubernetes.client.CoreV1Api, tasks: int) -> float:
    container = {
        "name": "main",
        "image": IMAGE,
        "command": ["sh", "-c", COMMAND],
        "resources": {"limits": {"cpu": "1", "memory": "128Mi"}},
    }
    spec = {
        "containers": [container],
        "restartPolicy": "Never",
        "nodeSelector": {"pai-worker": "true"},
    }
    names = [f"job-start-{secrets.token_hex(4)}" for _ in range(tasks)]
    submitted = time.time()
    for name in names:
        api.create_namespaced_pod("default", {"metadata": {"name": name}, "spec": spec})
    time.sleep(HEAD_START_SECONDS)

    def start_of(name: str) -> float:
        try:
            wait(lambda: api.read_namespaced_pod(name, "default").status.phase == "Succeeded")
            return float(api.read_namespaced_pod_log(name, "default"))
        finally:
            api.delete_namespaced_pod(name, "default")

    begun = max(map(start_of, names))
    time.sleep(HEAD_START_SECONDS)
    return begun - submitted


def wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("A bare pod did not succeed within five minutes.")
        time.sleep(0.5)
