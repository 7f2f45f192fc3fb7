"""How a process in a pod reaches Kubernetes."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class ServiceAccount:
    address: str
    tls: ssl.SSLContext

    @classmethod
    def find(cls) -> Self | None:
        host = os.environ.get("KUBERNETES_SERVICE_HOST")
        if not host or not (FOLDER / "token").exists():
            return None
        port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        return cls(f"{host}:{port}", ssl.create_default_context(cafile=FOLDER / "ca.crt"))

    def headers(self) -> dict[str, str]:
        # kubelet replaces the token every hour.
        return {"Authorization": f"Bearer {(FOLDER / 'token').read_text()}"}
