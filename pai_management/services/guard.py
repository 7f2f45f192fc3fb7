"""Keeping a pod from starting until the firewall has closed the ports that it wants guarded."""

import hashlib
from typing import Any

from pai_formats.health.objects import GUARDED, PERMIT_VOLUME
from pai_management.machine_paths import FIREWALL_RUN


def await_guard(template: dict[str, Any]) -> None:
    """kubelet starts no pod that lacks a file to mount. The firewall's agent makes this one."""
    if ports := template["metadata"].get("annotations", {}).get(GUARDED):
        name = hashlib.sha256(str(ports).encode()).hexdigest()[:16]
        permit = {"path": f"{FIREWALL_RUN}/guard-{name}", "type": "File"}
        pod, first = template["spec"], template["spec"]["containers"][0]
        pod["volumes"] = [*pod.get("volumes", ()), {"name": PERMIT_VOLUME, "hostPath": permit}]
        mount = {"name": PERMIT_VOLUME, "mountPath": f"/run/{PERMIT_VOLUME}", "readOnly": True}
        first["volumeMounts"] = [*first.get("volumeMounts", ()), mount]
