"""The marks that paictl puts on Kubernetes' objects, and small ways to read those objects."""

from typing import Any

Manifest = dict[str, Any]

SERVICE_LABEL = "pai/service"
REVISION = "pai/revision"
GUARDED = "pai/guarded"
PERMIT_VOLUME = "pai-guard"


def describe(manifest: Manifest) -> str:
    return f"{manifest['kind']} {manifest['metadata']['name']}"


def pod_template(workload: Manifest) -> Manifest:
    spec = workload["spec"]
    owner = spec["jobTemplate"]["spec"] if workload["kind"] == "CronJob" else spec
    template: Manifest = owner["template"]
    return template


def spares_jobs(workload: Manifest) -> bool:
    """Whether its pods are replaced only on machines where no job runs."""
    strategy = workload["spec"].get("updateStrategy", {})
    return bool(workload["kind"] == "DaemonSet" and strategy.get("type") == "OnDelete")


def revision_of(pod_or_template: Manifest) -> str | None:
    revision: str | None = pod_or_template["metadata"].get("annotations", {}).get(REVISION)
    return revision
