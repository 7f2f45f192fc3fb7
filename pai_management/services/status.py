"""`service status`: what each service is doing."""

from dataclasses import dataclass
from typing import Literal

from pai_management.remote import for_each
from pai_management.services import diagnosis
from pai_management.services.access import Cluster
from pai_management.services.api import CONFIG_MAP, Api
from pai_management.services.catalog import Catalog, Service
from pai_management.services.manifests import WORKLOADS
from pai_management.services.objects import find_objects
from pai_management.services.records import Record, have_run, read_records
from pai_management.services.selection import Selection, Switch, in_use
from pai_management.services.waiting import find_faults

State = Literal["ready", "not ready", "failing", "stopped", "off"]

MACHINE_DOWN = "Not on a machine that is down. `paictl cluster status` names it."
WHY_NOT_RUNNING = {
    Switch.STOPPED: "",
    Switch.OFF: "Stays off until it is started by name.",
    Switch.HELD: "Comes back with its prerequisites.",
}


@dataclass(frozen=True)
class ServiceStatus:
    name: str
    state: State
    ready: int = 0
    wanted: int = 0
    detail: str = ""


def read_status(cluster: Cluster, catalog: Catalog, selection: Selection) -> list[ServiceStatus]:
    api = cluster.api
    records = read_records(api)
    services = selection.services(in_use(catalog, cluster.config, selection, have_run(records)))
    return for_each(services, lambda service: _status(api, service, records[service.name]))


def _status(api: Api, service: Service, record: Record) -> ServiceStatus:
    name = service.name
    if record.switch is not Switch.ON:
        state: State = "off" if record.switch is Switch.OFF else "stopped"
        return ServiceStatus(name, state, detail=WHY_NOT_RUNNING[record.switch])

    kinds = [kind for kind in record.kinds if kind.name in WORKLOADS]
    workloads = find_objects(api, name, kinds)
    if kinds and not workloads:
        return ServiceStatus(name, "failing", detail="Its pods are gone. Start it again.")
    counts = [diagnosis.ready_count(workload) for workload in workloads]
    ready, wanted = sum(count[0] for count in counts), sum(count[1] for count in counts)
    if unready := [workload for workload in workloads if not diagnosis.is_ready(workload)]:
        for _, fault in find_faults(api, name, unready):
            return ServiceStatus(name, "failing", ready, wanted, fault.cause)
        return ServiceStatus(name, "not ready", ready, wanted)

    if not service.declared.result_config_map:
        # A DaemonSet stops wanting the pod of a machine that is down.
        is_short = any(item.get("status", {}).get("numberMisscheduled") for item in workloads)
        return ServiceStatus(name, "ready", ready, wanted, MACHINE_DOWN if is_short else "")
    result = (api.get(CONFIG_MAP, service.declared.result_config_map) or {}).get("data", {})
    state = "failing" if result.get("ok") == "false" else "ready"
    return ServiceStatus(name, state, ready, wanted, result.get("result", "No result yet."))
