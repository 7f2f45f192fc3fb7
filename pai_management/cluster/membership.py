"""The note on each machine that says which cluster it is part of, and on what terms."""

import json
from dataclasses import asdict, dataclass, fields

from pai_formats.problems import PaiError, Problem
from pai_management.config.model import Configuration
from pai_management.machine_paths import SETTINGS

MEMBERSHIP_FILE = f"{SETTINGS}/membership.json"
FORMAT = 2


@dataclass(frozen=True)
class Membership:
    """Apart from the masters, what cannot change while the machine stays in the cluster."""

    masters: tuple[str, ...]
    """Their addresses, when this was last written."""
    address: str
    node_name: str
    kubernetes_version: str
    bundle_source: str
    service_range: str
    pod_range: str
    pod_subnet: str
    pod_network: str
    etcd_data_path: str

    @property
    def is_master(self) -> bool:
        return self.address in self.masters

    def belongs_to(self, config: Configuration) -> bool:
        return any(master.address in self.masters for master in config.masters)

    def to_json(self) -> str:
        stored = asdict(self)
        if len(self.masters) > 1:
            return _dump({"format": FORMAT, **stored})
        # Format 1 has room for one master, and a paictl that knows no other can still run those.
        return _dump({"format": 1, "master_address": stored.pop("masters")[0], **stored})

    @classmethod
    def from_json(cls, text: str, machine: str) -> "Membership":
        try:
            stored = json.loads(text)
            if stored["format"] > FORMAT:
                cause = "A newer paictl set this machine up."
                raise PaiError(Problem(cause, "Upgrade this paictl.", machine))
            masters = [stored["master_address"]] if stored["format"] == 1 else stored["masters"]
            stored["masters"] = tuple(masters)
            return cls(**{field.name: stored[field.name] for field in fields(cls)})
        except (ValueError, KeyError, TypeError):
            fix = "Restore it, or delete it and run `paictl cluster k8s-clean`."
            raise PaiError(Problem(f"{MEMBERSHIP_FILE} is damaged.", fix, machine)) from None


def _dump(stored: dict[str, object]) -> str:
    return json.dumps(stored, indent=2) + "\n"
