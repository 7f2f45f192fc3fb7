"""Naming a machine's cards, dividing them among its agents, and telling the cluster the result."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass

NVIDIA_RESOURCE = "nvidia.com/gpu"
AMD_RESOURCE = "amd.com/gpu"
AGENT_RESOURCE_PREFIX = "gpu.pai/"
CHECK_RESOURCE = "pai/gpu-check"
"""Shows a pod every healthy card without taking one, so paictl can test a busy machine."""
CARDS_ANNOTATION = "pai/gpus"
SHARES_FILE = "/etc/paictl/gpu-shares.json"
"""On each machine. The device plugin follows it."""
METRICS_FOLDER = "/run/paictl-metrics"
"""Where the device plugin leaves the cards' load for node-exporter."""

_UUID = re.compile(r"(?:gpu-)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_BUS_ID = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})\.([0-7])")
_RESOURCE_NAME = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)


@dataclass(frozen=True)
class Card:
    index: int
    uuid: str
    bus_id: str
    serial: str
    """Empty on GeForce cards. Two chips on one board share it."""
    model: str
    fault: str = ""

    def is_named(self, name: str) -> bool:
        return name in (str(self.index), self.uuid, self.bus_id, self.serial)


@dataclass(frozen=True)
class Share:
    """One agent's cards, and the extended resource under which kubelet hands them out."""

    agent: str
    resource: str
    visible_gpus: tuple[str, ...] | None = None
    """None: every card that no other agent of the machine names."""


@dataclass(frozen=True)
class Slot:
    """A card, as the device plugin publishes it on its node."""

    index: int
    uuid: str
    model: str
    agent: str | None = None
    resource: str | None = None
    fault: str = ""
    pod: str | None = None
    """The `namespace/name` of its holder."""

    @property
    def healthy(self) -> bool:
        return not self.fault


def parse_visible_gpus(text: str) -> tuple[str, ...]:
    """Each name in its one spelling."""
    names: dict[str, None] = {}
    for name in map(card_name, text.split(",")):
        if name in names:
            raise ValueError(f"the card {name} is listed twice.")
        names[name] = None
    return tuple(names)


def card_name(text: str) -> str:
    name = text.strip().lower()
    if re.fullmatch(r"[0-9]{1,3}", name):
        return str(int(name))
    if re.fullmatch(r"[0-9]{10,20}", name):
        return name
    if uuid := _UUID.fullmatch(name):
        return f"GPU-{uuid[1]}"
    if bus_id := _BUS_ID.fullmatch(name):
        domain, bus, device, function = (int(part or "0", 16) for part in bus_id.groups())
        return f"{domain:04x}:{bus:02x}:{device:02x}.{function}"
    if not name:
        raise ValueError("the list of cards has an empty entry.")
    if name.startswith("mig-"):
        raise ValueError("an agent takes whole cards, not MIG devices.")
    raise ValueError(f"`{text.strip()[:50]}` is not a card's index, UUID, PCI bus id or serial.")


def agent_resource(agent_id: str) -> str:
    if _RESOURCE_NAME.fullmatch(agent_id):
        return AGENT_RESOURCE_PREFIX + agent_id
    words = "-".join(re.findall(r"[A-Za-z0-9]+", agent_id))[:50] or "agent"
    return f"{AGENT_RESOURCE_PREFIX}{words}-{hashlib.sha256(agent_id.encode()).hexdigest()[:8]}"


def claimants(card: Card, shares: Sequence[Share]) -> list[Share]:
    """The shares that want this card. More than one is an overlap."""
    naming = [share for share in shares if any(map(card.is_named, share.visible_gpus or ()))]
    return naming or [share for share in shares if share.visible_gpus is None]


def write_shares(shares: Iterable[Share]) -> str:
    return json.dumps([asdict(share) for share in shares], indent=1) + "\n"


def read_shares(text: str) -> list[Share]:
    return [
        Share(
            share["agent"], share["resource"], share["visible_gpus"] and (*share["visible_gpus"],)
        )
        for share in json.loads(text)
    ]


def write_slots(slots: Iterable[Slot]) -> str:
    return json.dumps([asdict(slot) for slot in slots])


def read_slots(annotations: Mapping[str, str]) -> list[Slot]:
    """From a node's annotations. Another vendor's device plugin publishes none."""
    try:
        return [Slot(**slot) for slot in json.loads(annotations.get(CARDS_ANNOTATION, "[]"))]
    except (TypeError, ValueError):
        return []
