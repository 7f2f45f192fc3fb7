"""Kubernetes objects go through kubectl on the master, so that SSH is all that bootup needs."""

import json
import shlex
from collections.abc import Sequence

from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.machine_paths import KUBECTL

API_FIX = "Check the control plane with `paictl cluster status`, then run this again."


def apply_script(objects: Sequence[object]) -> str:
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return (
        f"{KUBERNETES_ENVIRONMENT}printf %s {shlex.quote(listing)} | "
        # The server checks the fields itself, and kubectl would first fetch every schema.
        f"{KUBECTL} apply --server-side --force-conflicts --field-manager=paictl --validate=false "
        "-f - >/dev/null\n"
    )
