"""Keeping new tasks off some agents, and waiting for those that they have."""

import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pai_formats.agents import AGENT_ANNOTATION, DRAIN_PREFIX, Drain, read_drains
from pai_formats.health.diagnosis import is_pod_ready as is_ready
from pai_management.config.model import Agent
from pai_management.progress import Progress
from pai_management.services.api import NODE, POD, Api
from pai_management.services.manifests import JOBS_NAMESPACE

LOOK_EVERY_SECONDS = 2


class Task(NamedTuple):
    job: str
    """`user~name`."""
    node: str | None
    agent: str | None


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


def ready_nodes(api: Api) -> set[str]:
    """Pods on any other node are never seen to end."""
    return {node["metadata"]["name"] for node in api.find(NODE) if is_ready(node)}


def unfinished_tasks(api: Api) -> Iterator[Task]:
    unfinished = "status.phase!=Succeeded,status.phase!=Failed"
    for pod in api.find(POD, labels="pai/job", fields=unfinished, namespace=JOBS_NAMESPACE):
        said, node = pod["metadata"].get("annotations", {}), pod["spec"].get("nodeName")
        job = f"{said.get('pai/user')}~{said.get('pai/job-name')}"
        yield Task(job, node, said.get(AGENT_ANNOTATION, node))


def _jobs_on(api: Api, agents: Collection[Agent]) -> set[str]:
    ready = ready_nodes(api)
    names = {agent.id for agent in agents if agent.machine in ready}
    return {task.job for task in unfinished_tasks(api) if task.agent in names}
