"""The note on each machine that says which cluster it is part of, and on what terms."""

import json
from dataclasses import asdict, dataclass, fields

from pai_formats.problems import PaiError, Problem
from pai_management.machine_paths import SETTINGS

MEMBERSHIP_FILE = f"{SETTINGS}/membership.json"
FORMAT = 1


@dataclass(frozen=True)
class Membership:
    """What cannot change while the machine stays in the cluster."""

    master_address: str
    address: str
    node_name: str
    kubernetes_version: str
    bundle_source: str
    service_range: str
    pod_range: str
    pod_subnet: str
    pod_network: str
    etcd_data_path: str

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str, machine: str) -> "Membership":
        try:
            stored = json.loads(text)
            if stored["format"] > FORMAT:
                cause = "A newer paictl set this machine up."
                raise PaiError(Problem(cause, "Upgrade this paictl.", machine))
            return cls(**{field.name: stored[field.name] for field in fields(cls)})
        except (ValueError, KeyError, TypeError):
            fix = "Restore it, or delete it and run `paictl cluster k8s-clean`."
            raise PaiError(Problem(f"{MEMBERSHIP_FILE} is damaged.", fix, machine)) from None
