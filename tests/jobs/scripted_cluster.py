"""The real controller and PostgreSQL, with a clock and pods that a test moves by hand.

This is for what the lab cannot do at will: a dead GPU, a status that contradicts the last one,
a week that passes. tests/end_to_end/test_jobs.py runs the same controller on Kubernetes.
"""

import threading
from contextlib import ExitStack
from datetime import timedelta
from uuid import uuid4

from pai_formats.jobs import parse_job
from pai_platform import jobs
from pai_platform.jobs.controller import errands, loop
from pai_platform.jobs.controller.cluster import Cluster
from pai_platform.jobs.controller.handover import ANNOUNCE
from pai_platform.jobs.controller.leader import leadership
from pai_platform.jobs.controller.views import read_node, read_pod
from pai_platform.kube.api import KubernetesError
from pai_platform.settings import Settings
from pai_platform.store import utc_now
from pai_platform.store.artifacts import FolderStore
from tests.support.job_texts import job_text


def shortage(used, resource="ephemeral-storage"):
    """kubelet's words for an eviction from a disk of 100 GiB."""
    return (
        f"The node was low on resource: {resource}. Threshold quantity: 5368709200, available: "
        f"4194304Ki. Container task was using {used}, request is 0, has larger consumption of "
        f"{resource}. "
    )


class ScriptedPod:
    def __init__(self, manifest, address):
        self.manifest, self.address = manifest, address
        self.metadata, spec = manifest["metadata"], manifest["spec"]
        self.metadata |= {"namespace": "pai-jobs", "uid": uuid4().hex}
        pin = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        self.node = spec["nodeName"] = pin["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
        self.variables = {v["name"]: v.get("value") for v in spec["containers"][0]["env"]}
        self.files, self.output, self.announced = {}, b"", []
        self.last_event = ""
        self.waits("ContainerCreating")

    @property
    def is_running(self):
        return self.manifest["status"]["phase"] == "Running"

    @property
    def is_told_to_end(self):
        return "deletionTimestamp" in self.metadata

    def waits(self, reason, message=""):
        self._is("Pending", {"waiting": {"reason": reason, "message": message}})

    def runs(self):
        self._is("Running", {"running": {}})

    def exits(self, code, reason="Error"):
        ended = {"terminated": {"exitCode": code, "reason": reason}}
        self._is("Failed" if code else "Succeeded", ended)

    def is_rejected(self):
        why = {"reason": "UnexpectedAdmissionError", "message": "Allocate failed: GPU is lost"}
        self.manifest["status"] = {"phase": "Failed", **why}

    def is_evicted(self, message):
        self.exits(137)
        self.manifest["status"] |= {"reason": "Evicted", "message": message}

    def _is(self, phase, state):
        statuses = [{"state": state}]
        self.manifest["status"] = {
            "phase": phase,
            "podIP": self.address,
            "containerStatuses": statuses,
        }


class ScriptedKubernetes:
    def __init__(self):
        self.pods, self.secrets, self.made = {}, {}, []
        self.refusal = None
        self.ready = {"node-1": True, "node-2": True}
        self.cards, self.annotations, self.boots = {}, {}, {}

    def create(self, manifest):
        name = manifest["metadata"]["name"]
        if manifest["kind"] == "Secret":
            self.secrets[name] = manifest
        elif self.refusal:
            raise self.refusal
        elif name not in self.pods:
            self.made.append(name)
            self.pods[name] = ScriptedPod(manifest, f"192.0.2.{len(self.made) % 250}")

    def delete_pod(self, name):
        if self.pods[name].is_running:
            self.pods[name].metadata["deletionTimestamp"] = errands.utc_now().isoformat()
        else:
            del self.pods[name]

    def end_at_once(self, namespace, pod):
        self.pods[pod].manifest["metadata"]["deletionTimestamp"] = errands.utc_now().isoformat()

    def label_pod(self, name, label):
        if self.refusal:
            raise self.refusal
        self.pods[name].metadata["labels"][label] = "true"

    def delete_secrets(self, labels):
        for name, secret in list(self.secrets.items()):
            if secret["metadata"]["labels"] == labels:
                del self.secrets[name]

    def secret_labels(self, having):
        return [secret["metadata"]["labels"] for secret in self.secrets.values()]

    def last_warning(self, pod):
        return ""

    def last_event(self, pod):
        return self.pods[pod].last_event if pod in self.pods else ""

    def pod_log(self, pod, **options):
        if pod not in self.pods:
            raise KubernetesError("not found", 404)
        for line in self.pods[pod].output.splitlines(keepends=True):
            yield b"2030-01-01T00:00:00.1Z " + line

    def execute(self, pod, command, stdin):
        if ANNOUNCE in command:
            self.pods[pod].announced.append(command[-1])
        else:
            self.pods[pod].files[command[-2].rpartition("/")[2]] = b"".join(stdin)

    def nodes(self):
        for name, ready in self.ready.items():
            size = {"cpu": "64", "memory": "64Gi", "pods": "110"}
            size |= self.cards.get(name, {"nvidia.com/gpu": "4"})
            conditions = [{"type": "Ready", "status": str(ready)}]
            yield {
                "metadata": {
                    "name": name,
                    "labels": {"pai-worker": "true"},
                    "annotations": self.annotations.get(name, {}),
                },
                "status": {
                    "allocatable": size,
                    "conditions": conditions,
                    "nodeInfo": {"bootID": self.boots.get(name, "first")},
                },
            }


class _AtOnce:
    """In place of the errands' threads."""

    def __init__(self, *_):
        pass

    def submit(self, function, *arguments):
        function(*arguments)

    def shutdown(self, **_):
        pass


class Platform:
    def __init__(self, database, folder, monkeypatch, **settings):
        self.database, self.artifacts = database, FolderStore(folder)
        self.settings = Settings(token_secret="of the tests", **settings)
        self.kubernetes = ScriptedKubernetes()
        self._ahead = timedelta()
        monkeypatch.setattr(errands, "utc_now", self.now)
        monkeypatch.setattr(errands, "ThreadPoolExecutor", _AtOnce)
        monkeypatch.setattr(loop.logger, "exception", _reraise)
        self.start_controller()

    def now(self):
        return utc_now() + self._ahead

    def start_controller(self, *, after=0):
        self._stack, self._cluster, self._seen = ExitStack(), Cluster(), ({}, {})
        self._news = set()
        session = self._stack.enter_context(leadership(self.database))
        self._controller = loop.Controller(
            session, self.settings, self.kubernetes, self.artifacts, self._cluster, self._news.add
        )
        self._stack.callback(self._controller.close)
        self.settle(after=after)

    def kill_controller(self):
        self._stack.close()

    def submit(self, roles=None, *, user="ada", settle=True, **more):
        parsed = parse_job(job_text(roles, **more), "job")
        jobs.submit_job(self.database, self.artifacts, self.settings, user, parsed)
        if settle:
            self.settle()
        return ScriptedJob(self, user, parsed.job.name)

    def settle(self, *, after=0):
        """Lets so many seconds pass, then runs passes until one sets nothing in motion."""
        self._ahead += timedelta(seconds=after)
        self.one_pass()
        while self._news:
            self.one_pass()

    def one_pass(self, told_of=None):
        """A sweep, unless it is told of which jobs' rows have changed."""
        self._news.clear()
        pods = (read_pod(pod.manifest, "pai-jobs") for pod in self.kubernetes.pods.values())
        self._cluster.update_pods(_changes(self._seen[0], pods))
        self._cluster.update_nodes(_changes(self._seen[1], map(read_node, self.kubernetes.nodes())))
        before = set(threading.enumerate())
        self._controller.run_pass(self.now(), told_of or set(), read_jobs=True, sweep=not told_of)
        for thread in before | set(threading.enumerate()):
            pod = self._seen[0].get(thread.name.removeprefix("log-"))
            if pod and pod.is_over:
                thread.join(10)


class ScriptedJob:
    def __init__(self, platform, user, name):
        self._platform, self.id = platform, (platform.database, user, name)

    @property
    def summary(self):
        return jobs.job_summary(*self.id)

    @property
    def detail(self):
        return jobs.job_detail(*self.id)

    @property
    def events(self):
        return {event.reason: event.message for event in jobs.job_events(*self.id)}

    @property
    def pods(self):
        """Oldest first."""
        mine = f"{self.id[1]}~{self.id[2]}"
        pods = self._platform.kubernetes.pods.values()
        return [pod for pod in pods if pod.variables["PAI_JOB_NAME"] == mine]

    def starts(self):
        for pod in self.pods:
            pod.runs()
        self._platform.settle()
        return self

    def exits(self, code=0):
        """All of its pods do."""
        for pod in self.pods:
            pod.exits(code)
        self._platform.settle()
        return self

    def stop(self):
        jobs.stop_job(*self.id, by=self.id[1])
        self._platform.settle()

    def log(self, **which):
        address = jobs.LogAddress(*self.id[1:], **which)
        return jobs.read_log(self.id[0], self._platform.artifacts, address)


def _changes(seen, views):
    now = {view.name: view for view in views}
    changed = [(seen.get(n), now.get(n)) for n in seen | now if seen.get(n) != now.get(n)]
    seen.clear()
    seen.update(now)
    return changed


def _reraise(*_):
    raise
