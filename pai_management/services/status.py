"""`service status`: what each service is doing."""

from functools import partial

from pai_formats.health.services import ServiceStatus, Switch, not_running, running
from pai_management.remote import for_each
from pai_management.services.access import Cluster
from pai_management.services.api import CONFIG_MAP, Api
from pai_management.services.catalog import Catalog, Service
from pai_management.services.manifests import WORKLOADS
from pai_management.services.objects import find_objects
from pai_management.services.records import Record, have_run, read_records
from pai_management.services.selection import Selection, in_use
from pai_management.services.waiting import find_faults


def read_status(cluster: Cluster, catalog: Catalog, selection: Selection) -> list[ServiceStatus]:
    api = cluster.api
    records = read_records(api)
    services = selection.services(in_use(catalog, cluster.config, selection, have_run(records)))
    return for_each(services, lambda service: _status(api, service, records[service.name]))


def _status(api: Api, service: Service, record: Record) -> ServiceStatus:
    name = service.name
    if record.switch is not Switch.ON:
        return not_running(name, record.switch)
    kinds = [kind for kind in record.kinds if kind.name in WORKLOADS]
    workloads = find_objects(api, name, kinds) if kinds else None
    result = None
    if config_map := service.declared.result_config_map:
        result = (api.get(CONFIG_MAP, config_map) or {}).get("data", {})
    return running(name, workloads, partial(find_faults, api, name), result)
