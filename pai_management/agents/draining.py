"""Keeping new tasks off some agents, and waiting for those that they have."""

import time
from collections.abc import Collection, Mapping

from pai_formats.agents import AGENT_ANNOTATION, DRAIN_PREFIX, Drain, read_drains
from pai_management.config.model import Agent
from pai_management.progress import Progress
from pai_management.services.api import POD, Api, Kind
from pai_management.services.manifests import Manifest

NODE = Kind("v1", "Node")
JOBS_NAMESPACE = "pai-jobs"
LOOK_EVERY_SECONDS = 2


def mark_draining(api: Api, agents: Collection[Agent], how: Drain = Drain.FINISH) -> None:
    """These and no others, so an earlier run that was killed leaves no mark for long."""
    for node in api.find(NODE):
        name = node["metadata"]["name"]
        wanted = {agent.id: how for agent in agents if agent.machine == name}
        if wanted != read_drains(node["metadata"].get("annotations", {})):
            annotations = {DRAIN_PREFIX + agent: how for agent in wanted}
            metadata = {"name": name, "annotations": annotations}
            api.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata}, "paictl-agent")


def await_drained(api: Api, agents: Collection[Agent], progress: Progress) -> None:
    told: set[str] = set()
    quiet_looks = 0
    # One look is not enough: a task that was placed just before the mark has no pod yet.
    while quiet_looks < 2:
        time.sleep(LOOK_EVERY_SECONDS)
        jobs = _jobs_on(api, agents)
        if news := sorted(jobs - told):
            progress.note(f"Waiting for {', '.join(news)} to leave. Ctrl-C calls this off.")
        told |= jobs
        quiet_looks = 0 if jobs else quiet_looks + 1


def _jobs_on(api: Api, agents: Collection[Agent]) -> set[str]:
    # Pods on a machine that does not answer are never seen to end.
    answering = {node["metadata"]["name"] for node in api.find(NODE) if _is_ready(node)}
    names = {agent.id for agent in agents if agent.machine in answering}
    unfinished = "status.phase!=Succeeded,status.phase!=Failed"
    jobs = set()
    for pod in api.find(POD, labels="pai/job", fields=unfinished, namespace=JOBS_NAMESPACE):
        said: Mapping[str, str] = pod["metadata"].get("annotations", {})
        if said.get(AGENT_ANNOTATION, pod["spec"].get("nodeName")) in names:
            jobs.add(f"{said.get('pai/user')}~{said.get('pai/job-name')}")
    return jobs


def _is_ready(node: Manifest) -> bool:
    conditions = node.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
