"""What paictl remembers of each service. It is kept in the cluster, so every admin sees it."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from pai_formats.health.services import RECORD_LABEL, RECORD_NAMESPACE, Switch
from pai_formats.problems import PaiError, Problem
from pai_management.services.api import CONFIG_MAP, Api, Kind

FORMAT = "1"


@dataclass(frozen=True)
class Record:
    switch: Switch = Switch.STOPPED
    kinds: frozenset[Kind] = frozenset()
    """Every kind of object that the service may have, so that its leftovers can be found."""
    is_disabled: bool = False
    """It is off because the configuration said so, and not because an admin named it."""


def read_records(api: Api) -> defaultdict[str, Record]:
    stored = api.find(CONFIG_MAP, labels=RECORD_LABEL, namespace=RECORD_NAMESPACE)
    return defaultdict(
        Record, {item["metadata"]["labels"][RECORD_LABEL]: _parse(item["data"]) for item in stored}
    )


def write_record(api: Api, name: str, record: Record) -> None:
    kinds = [[kind.api_version, kind.name] for kind in sorted(record.kinds)]
    metadata = {
        "name": f"paictl-service-{name}",
        "namespace": RECORD_NAMESPACE,
        "labels": {RECORD_LABEL: name},
    }
    data = {"format": FORMAT, "switch": record.switch.value, "kinds": json.dumps(kinds)}
    data |= {"disabled": "true"} if record.is_disabled else {}
    api.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})


def switches_of(records: Mapping[str, Record]) -> dict[str, Switch]:
    return {name: record.switch for name, record in records.items()}


def have_run(records: Mapping[str, Record]) -> set[str]:
    return {name for name, record in records.items() if record.kinds}


def _parse(data: Mapping[str, str]) -> Record:
    if data["format"] != FORMAT:
        cause = "A newer paictl has managed this cluster's services."
        raise PaiError(Problem(cause, "Upgrade paictl on this machine."))
    kinds = frozenset(Kind(*pair) for pair in json.loads(data["kinds"]))
    return Record(Switch(data["switch"]), kinds, "disabled" in data)
