"""The four things that the dashboard changes."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus

from pai_platform.dashboard.kubernetes import Kubernetes, path_of
from pai_platform.dashboard.manifests import read_node, read_pod
from pai_platform.dashboard.views import Pod
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _

EVICTIONS_AT_ONCE = 10


@dataclass(frozen=True)
class Drained:
    evicted: int
    refusals: list[str]


async def delete_pod(kubernetes: Kubernetes, pod: Pod, seen_uid: str) -> None:
    """With its grace period. Forcing would free its GPUs while they are still in use."""
    if pod.is_static:
        message = _(
            "Its machine runs %(name)s from a file, so deleting it would change nothing.",
            name=pod.name,
        )
        raise PageError(HTTPStatus.CONFLICT, message)
    if seen_uid != pod.uid:
        message = _(
            "%(name)s has been replaced by a newer pod, which was left alone.", name=pod.name
        )
        raise PageError(HTTPStatus.CONFLICT, message)
    options = {"preconditions": {"uid": pod.uid}}
    await kubernetes.call("DELETE", path_of("pods", pod.name, pod.namespace), json=options)


async def cordon(kubernetes: Kubernetes, name: str) -> None:
    path = path_of("nodes", name)
    # Its services can run nowhere else, and this page could not come back to undo it.
    if read_node(await kubernetes.call("GET", path)).holds_platform:
        message = _(
            "%(name)s holds the platform, so it cannot be cordoned or drained here.", name=name
        )
        raise PageError(HTTPStatus.CONFLICT, message)
    await kubernetes.call("PATCH", path, json={"spec": {"unschedulable": True}})


async def uncordon(kubernetes: Kubernetes, name: str) -> None:
    await kubernetes.call("PATCH", path_of("nodes", name), json={"spec": {"unschedulable": None}})


async def drain(kubernetes: Kubernetes, name: str, job_namespace: str) -> Drained:
    """An eviction marks its pod as disrupted, so a task's end costs its job no retry."""
    await cordon(kubernetes, name)
    query = {"fieldSelector": f"spec.nodeName={name}"}
    found = await kubernetes.call("GET", "/api/v1/pods", params=query)
    pods = to_evict(read_pod(item, job_namespace) for item in found["items"])
    turns = asyncio.Semaphore(EVICTIONS_AT_ONCE)
    answers = await asyncio.gather(*(_evict(kubernetes, pod, turns) for pod in pods))
    refusals = [answer for answer in answers if answer]
    return Drained(len(pods) - len(refusals), refusals)


def to_evict(pods: Iterable[Pod]) -> list[Pod]:
    """A task that has ended stays too, until the scheduler has read its result."""
    return [
        pod
        for pod in pods
        if not (pod.is_over or pod.is_ending or pod.is_static or pod.owner[0] == "DaemonSet")
    ]


async def _evict(kubernetes: Kubernetes, pod: Pod, turns: asyncio.Semaphore) -> str:
    """Returns why it stays, if it does."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    try:
        async with turns:
            path = f"{path_of('pods', pod.name, pod.namespace)}/eviction"
            await kubernetes.call("POST", path, json=eviction)
    except PageError as refusal:
        if refusal.status != HTTPStatus.NOT_FOUND:
            return f"{pod.namespace}/{pod.name}: {refusal.message}"
    return ""
