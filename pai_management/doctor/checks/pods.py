"""Evidence from a pod that is not ready."""

from pai_formats.health.diagnosis import container_statuses, pod_fault
from pai_management.doctor.reading.objects import log_folder
from pai_management.doctor.reading.observations import Observations
from pai_management.services.manifests import Manifest


def explain_pod(seen: Observations, pod: Manifest) -> str:
    fault = pod_fault(pod)
    lines = [fault.cause, fault.detail] if fault else []
    return "\n".join(filter(None, [*lines, last_words(seen, pod)]))


def last_words(seen: Observations, pod: Manifest) -> str:
    unready = (each["name"] for each in container_statuses(pod) if not each["ready"])
    return "\n".join(filter(None, (seen.log(log_folder(pod, name)) for name in unready)))
