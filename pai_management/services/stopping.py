"""`service stop` and `service delete`."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.filesize import decimal

from pai_formats.health.objects import SERVICE_LABEL, describe
from pai_management.config import Machine
from pai_management.progress import Progress
from pai_management.remote import for_each
from pai_management.services.access import Cluster
from pai_management.services.api import POD, Api
from pai_management.services.catalog import Catalog, Service
from pai_management.services.data import erase_folder, measure_folder
from pai_management.services.manifests import WORKLOADS
from pai_management.services.objects import await_removal, find_objects, find_pods, remove
from pai_management.services.records import (
    Record,
    have_run,
    read_records,
    switches_of,
    write_record,
)
from pai_management.services.release import refuse_newer_cluster
from pai_management.services.selection import Selection, StopPlan, in_use, plan_stop


@dataclass(frozen=True)
class Loss:
    service: str
    holds: str
    place: str
    size: int = 0


@dataclass(frozen=True)
class Deletion:
    """Nothing has changed yet, so the admin can be asked about the losses."""

    cluster: Cluster
    catalog: Catalog
    plan: StopPlan
    losses: list[Loss]

    def carry_out(self, progress: Progress) -> None:
        api = self.cluster.api
        records = read_records(api)
        for name, switch in self.plan.switches.items():
            record = Record(switch, records[name].kinds)
            with progress.step(f"{'Delete' if name in self.plan.chosen else 'Stop'} {name}"):
                stop_service(api, name, record)
                if name in self.plan.chosen:
                    remove(api, find_objects(api, name, record.kinds))
                    _erase_data(self.cluster, self.catalog[name])


def stop_services(
    cluster: Cluster, catalog: Catalog, selection: Selection, progress: Progress
) -> None:
    refuse_newer_cluster(cluster.api)
    records = read_records(cluster.api)
    catalog = in_use(catalog, cluster.config, selection, have_run(records))
    plan = plan_stop(catalog, selection, switches_of(records))
    for note in plan.notes:
        progress.note(note)
    for name, switch in plan.switches.items():
        with progress.step(f"Stop {name}"):
            stop_service(cluster.api, name, Record(switch, records[name].kinds))


def plan_deletion(cluster: Cluster, catalog: Catalog, selection: Selection) -> Deletion:
    refuse_newer_cluster(cluster.api)
    records = read_records(cluster.api)
    catalog = in_use(catalog, cluster.config, selection, have_run(records))
    plan = plan_stop(catalog, selection, switches_of(records))
    doomed = [catalog[name] for name in plan.switches if name in plan.chosen]
    found = for_each(doomed, lambda service: list(_losses(cluster, service, records[service.name])))
    return Deletion(cluster, catalog, plan, [loss for losses in found for loss in losses])


def stop_service(api: Api, name: str, record: Record) -> None:
    write_record(api, name, record)
    remove(api, find_objects(api, name, (kind for kind in record.kinds if kind.name in WORKLOADS)))
    await_removal(api, find_pods(api, name))


def _losses(cluster: Cluster, service: Service, record: Record) -> Iterator[Loss]:
    if data := service.declared.data:
        places = _data_places(cluster, service)
        sizes = for_each(places, lambda p: measure_folder(cluster.fleet[p[0].login], p[1]))
        for (machine, folder), size in zip(places, sizes, strict=True):
            if size is not None:
                place = f"{folder} on {machine.hostname} ({decimal(size)})"
                yield Loss(service.name, data.holds, place, size)
    for item in find_objects(cluster.api, service.name, record.kinds):
        if item["kind"] == "PersistentVolumeClaim":
            keeps_data = "pai/keeps-data" in item["metadata"].get("annotations", {})
            if not keeps_data and item["spec"]["accessModes"] != ["ReadOnlyMany"]:
                yield Loss(service.name, "what is on the volume", describe(item))
        elif item["kind"] == "Namespace":
            name = item["metadata"]["name"]
            running = "status.phase=Running"
            if pods := cluster.api.find(
                POD, labels=f"!{SERVICE_LABEL}", fields=running, namespace=name
            ):
                yield Loss(service.name, f"running pods ({len(pods)})", describe(item))


def _erase_data(cluster: Cluster, service: Service) -> None:
    if service.declared.data:
        places = _data_places(cluster, service)
        for_each(places, lambda place: erase_folder(cluster.fleet[place[0].login], place[1]))


def _data_places(cluster: Cluster, service: Service) -> list[tuple[Machine, str]]:
    config = cluster.config
    return [(m, f) for m in service.machines(config) for f in service.data_folders(config, m)]
