"""Waiting for a service to be ready, and for no longer than there is hope."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from pai_formats.health import diagnosis
from pai_formats.health.diagnosis import Fault
from pai_formats.health.objects import describe
from pai_formats.problems import PaiError, Problem
from pai_management.services.api import EVENT, Api, ApiError, namespace_of
from pai_management.services.catalog import Service
from pai_management.services.manifests import Manifest
from pai_management.services.objects import find_pods

LOG_LINES = 15


def await_ready(
    api: Api, service: Service, workloads: list[Manifest], abandoned: threading.Event
) -> None:
    started = time.monotonic()
    first_seen: dict[str, float] = {}
    while workloads := [item for item in workloads if not diagnosis.is_ready(item)]:
        now = time.monotonic()
        faults = list(find_faults(api, service.name, workloads))
        first_seen = {fault.cause: first_seen.get(fault.cause, now) for _, fault in faults}
        for subject, fault in faults:
            if now - first_seen[fault.cause] >= fault.patience_seconds:
                raise PaiError(_explain(api, service, subject, fault))
        if now - started > service.declared.ready_within_seconds or abandoned.is_set():
            raise PaiError(_explain_delay(api, service, workloads, now - started))
        api.await_change(workloads[0], seconds=1)
        workloads = [_reload(api, service, item) for item in workloads]


def restart_stuck_pods(api: Api, name: str) -> None:
    """Their cause may have been mended, and Kubernetes could wait minutes to try them again."""
    for pod in find_pods(api, name):
        if diagnosis.pod_fault(pod):
            api.delete(pod)


def find_faults(api: Api, name: str, workloads: list[Manifest]) -> Iterator[tuple[Manifest, Fault]]:
    return diagnosis.find_faults(workloads, find_pods(api, name), partial(_events, api))


def _reload(api: Api, service: Service, workload: Manifest) -> Manifest:
    if live := api.reload(workload):
        return live
    cause = f"{describe(workload)} was removed while it was starting."
    raise PaiError(Problem(cause, "If nobody meant to stop it, start it again.", service.name))


def _events(api: Api, item: Manifest) -> list[Manifest]:
    fields = f"involvedObject.uid={item['metadata']['uid']}"
    return api.find(EVENT, fields=fields, namespace=namespace_of(item))


def _explain(api: Api, service: Service, subject: Manifest, fault: Fault) -> Problem:
    lines = fault.detail.splitlines()
    if fault.container:
        lines += _last_lines(api, subject, fault.container)
    return Problem(fault.cause, fault.fix, service.name, "\n".join(lines))


def _explain_delay(api: Api, service: Service, workloads: list[Manifest], spent: float) -> Problem:
    pods = diagnosis.unready_pods(workloads, find_pods(api, service.name))
    subject = (pods or workloads)[0]
    warnings = [event for event in _events(api, subject) if event.get("type") == "Warning"]
    lines = [event.get("message", "") for event in warnings[-3:]]
    if pods:
        for container in diagnosis.container_statuses(subject):
            if not container["ready"]:
                lines += _last_lines(api, subject, container["name"])
    what = diagnosis.title(subject) if pods else describe(subject)
    fix = f"Follow it with `paictl service logs -p DIR -f -n {service.name}`. "
    cause = f"{what} is not ready after {spent:.0f} s."
    return Problem(cause, fix + diagnosis.CHECK_MACHINES, service.name, "\n".join(lines))


def _last_lines(api: Api, pod: Manifest, container: str) -> list[str]:
    # A container that never ran has no log, and that must not hide the fault itself.
    with suppress(ApiError):
        return list(api.log(pod, container, LOG_LINES))
    return []
