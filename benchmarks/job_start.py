"""Submission to first instruction on the lab, beside bare pods of the same image and size.

The first instruction prints the time. The lab's machines share this host's clock.
"""

import json
import secrets
import sys
import time
from collections.abc import Callable
from pathlib import Path

import kubernetes

from benchmarks.figures import Comparison, Target
from pai_client import Client
from pai_management.config import load_configuration, resolve_secrets
from pai_management.progress import Progress

IMAGE = "paictl/python:bundled"
COMMAND = "date +%s.%N"
# Asking for news takes time from the machines, so it begins when the work is likely done.
HEAD_START_SECONDS = 3


def compare_starts(folder: Path, runs: int) -> Comparison:
    config = load_configuration(folder)
    kubernetes.config.load_kube_config(str(folder / "kubeconfig"))
    pods = kubernetes.client.CoreV1Api()
    with Client(config.platform_master.address) as client:
        client.login("admin", resolve_secrets(config, None, Progress()).admin_password)
        # In turns, so that both meet the same noise. The first turn only warms the caches.
        turns = [(bare_pods(pods, 1), job(client, 1)) for _ in range(2 * runs + 2)]
    bare, ours = zip(*turns[1:], strict=True)
    return Comparison("Submit to first instruction", ours, "A bare pod", bare, Target.at_most(1.2))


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
