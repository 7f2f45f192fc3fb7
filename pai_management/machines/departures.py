"""The cluster's notes of the machines that are leaving it, or have left."""

import json
from dataclasses import asdict, dataclass
from enum import StrEnum

from pai_formats.health.services import RECORD_NAMESPACE
from pai_formats.problems import PaiError, Problem
from pai_management.services.api import CONFIG_MAP, Api

FORMAT = "1"

_LABEL = "pai/departure"


class Stage(StrEnum):
    LEAVING = "leaving"
    UNCLEANED = "uncleaned"
    """It was dead, so it still has the cluster's keys and outdated copies of its data."""
    GONE = "gone"


@dataclass(frozen=True)
class Departure:
    node_name: str
    hostname: str
    address: str
    is_master: bool
    takes_jobs: bool
    folders: list[str]
    """Those that hold its copies."""
    stage: Stage


def read_departures(api: Api) -> dict[str, Departure]:
    """By node name."""
    departures = {}
    for note in api.find(CONFIG_MAP, labels=_LABEL, namespace=RECORD_NAMESPACE):
        if note["data"]["format"] != FORMAT:
            cause = "A newer paictl has removed machines from this cluster."
            raise PaiError(Problem(cause, "Upgrade paictl on this machine."))
        stored = json.loads(note["data"]["machine"])
        departures[stored["node_name"]] = Departure(**stored | {"stage": Stage(stored["stage"])})
    return departures


def still_leaving(api: Api) -> set[str]:
    return {name for name, each in read_departures(api).items() if each.stage is Stage.LEAVING}


def write_departure(api: Api, departure: Departure) -> None:
    name = _name(departure.node_name)
    metadata = {"name": name, "namespace": RECORD_NAMESPACE, "labels": {_LABEL: "true"}}
    data = {"format": FORMAT, "machine": json.dumps(asdict(departure))}
    api.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})


def drop_departure(api: Api, node_name: str) -> None:
    if note := api.get(CONFIG_MAP, _name(node_name), RECORD_NAMESPACE):
        api.delete(note)


def _name(node_name: str) -> str:
    return f"paictl-departure-{node_name}"
