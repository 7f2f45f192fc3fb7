"""Replacing the pods that running jobs depend on, such as storage's mounts, where none runs.

Their DaemonSet has the update strategy `OnDelete`, so Kubernetes leaves that to paictl.
"""

import time

from pai_formats.health.objects import SERVICE_LABEL, pod_template, revision_of, spares_jobs
from pai_management.progress import Progress
from pai_management.services.api import POD, Api
from pai_management.services.manifests import Manifest
from pai_management.services.objects import REMOVAL_SECONDS, SETTINGS_REVISION

_TASKS = {"labels": "pai/job", "fields": "status.phase!=Succeeded,status.phase!=Failed"}


def replace_where_idle(api: Api, workload: Manifest, progress: Progress) -> Manifest:
    """Returns the workload as it is once the new pods have been made."""
    if not spares_jobs(workload):
        return workload
    deadline = time.monotonic() + REMOVAL_SECONDS
    spared: set[str] = set()
    while time.monotonic() < deadline:
        status = workload["status"]
        # Until the controller has seen the change, it would make the old pod again.
        if status.get("observedGeneration") == workload["metadata"]["generation"]:
            spared = _delete_outdated(api, workload)
            outdated = status["desiredNumberScheduled"] - status.get("updatedNumberScheduled", 0)
            if outdated <= len(spared):
                break
        api.await_change(workload, seconds=1)
        workload = api.reload(workload) or workload
    if spared:
        metadata = workload["metadata"]
        progress.note(
            f"{metadata['name']} stays as it is on {', '.join(sorted(spared))}, where jobs use it. "
            f"Once they have ended: paictl service refresh -n {metadata['labels'][SERVICE_LABEL]}"
        )
    return workload


def machines_with_tasks(api: Api) -> set[str]:
    return {task["spec"].get("nodeName", "") for task in api.find(POD, **_TASKS)}


def _delete_outdated(api: Api, daemon_set: Manifest) -> set[str]:
    template, metadata = pod_template(daemon_set), daemon_set["metadata"]
    outdated = [
        pod
        for pod in api.find(POD, labels=f"{SERVICE_LABEL}={metadata['labels'][SERVICE_LABEL]}")
        if any(o["uid"] == metadata["uid"] for o in pod["metadata"].get("ownerReferences", ()))
        and revision_of(pod) != revision_of(template)
        and not pod["metadata"].get("deletionTimestamp")
    ]
    busy = machines_with_tasks(api) if outdated else set()
    spared = set()
    for pod in outdated:
        if (node := pod["spec"].get("nodeName")) in busy and _may_stay(pod, template):
            spared.add(node)
        else:
            api.delete(pod)
    return spared


def _may_stay(pod: Manifest, template: Manifest) -> bool:
    """An older program still serves. Other keys, or another place for the files, would not."""
    wanted = template["metadata"]["annotations"][SETTINGS_REVISION]
    return bool(pod["metadata"]["annotations"].get(SETTINGS_REVISION, wanted) == wanted)
