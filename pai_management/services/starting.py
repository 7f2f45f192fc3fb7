"""`service start` and `service refresh`."""

import base64
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pai_formats.health.objects import SERVICE_LABEL
from pai_formats.health.services import Switch
from pai_formats.problems import PaiError, Problem
from pai_management.config import Machine, Secrets, resolve_certificate, resolve_secrets
from pai_management.progress import Progress
from pai_management.remote import for_each
from pai_management.services.access import Cluster
from pai_management.services.api import POD, SECRET, Api
from pai_management.services.catalog import BUILT_IN, Catalog, Service
from pai_management.services.data import prepare_folder
from pai_management.services.dev_boxes import dev_boxes
from pai_management.services.drivers import Drivers
from pai_management.services.hadoop import NAME_NODE, permit_first_format
from pai_management.services.images import ImageDelivery
from pai_management.services.manifests import host_ports, render_service
from pai_management.services.objects import apply_service
from pai_management.services.ports import (
    claim_ports,
    held_ports,
    without_held_det_port,
    without_ports,
)
from pai_management.services.records import Record, have_run, read_records, switches_of
from pai_management.services.registries import Registries
from pai_management.services.release import record_release, refuse_newer_cluster
from pai_management.services.selection import (
    Selection,
    dispensable,
    in_use,
    most_awaited_first,
    plan_refresh,
    plan_start,
)
from pai_management.services.sparing import replace_where_idle
from pai_management.services.waiting import await_ready, restart_stuck_pods


def start_services(
    cluster: Cluster,
    catalog: Catalog,
    selection: Selection,
    progress: Progress,
    *,
    bundle_file: Path | None = None,
    only_running: bool = False,
    before_each: Callable[[str], None] = lambda name: None,
) -> list[str]:
    """Returns the names of those that are now ready.

    `before_each` is given a service's name once its prerequisites are ready.
    """
    refuse_newer_cluster(cluster.api)
    planner = plan_refresh if only_running else plan_start
    records = read_records(cluster.api)
    catalog = in_use(catalog, cluster.config, selection, have_run(records))
    plan = planner(catalog, selection, switches_of(records))
    for note in plan.notes:
        progress.note(note)
    if "pylon" in plan.names:
        cluster = with_free_det_port(cluster, progress)
    if not plan.names:
        return []
    services = [catalog[name].fitted_to(cluster.config) for name in plan.names]
    start = _Start(cluster, services, records, bundle_file, progress, before_each)
    record_release(cluster.api)
    return start.run(dispensable(services, selection, switches_of(records)))


class _Start:
    def __init__(
        self,
        cluster: Cluster,
        services: list[Service],
        records: Mapping[str, Record],
        bundle_file: Path | None,
        progress: Progress,
        before_each: Callable[[str], None],
    ) -> None:
        self._before_each = before_each
        self._cluster = cluster
        self._services = services
        self._progress = progress
        self._records = records
        has_drivers = any(service.folder == BUILT_IN / "drivers" for service in services)
        self._drivers = Drivers(cluster, bundle_file, progress) if has_drivers else None
        self._images = ImageDelivery(cluster, services, bundle_file, progress)
        secrets = resolve_secrets(cluster.config, stored_secrets(cluster.api), progress)
        certificate = resolve_certificate(cluster.config, progress)
        self._registries = Registries(cluster.config, secrets, certificate)
        admins = dev_boxes(cluster) if any(s.name == "job-firewall" for s in services) else []
        rendered = for_each(
            services,
            lambda s: render_service(
                s, cluster.config, secrets, certificate, self._images.references(s), admins
            ),
        )
        self._manifests = {s.name: found for s, found in zip(services, rendered, strict=True)}
        self._abandoned = threading.Event()

    def run(self, dispensable: Collection[str]) -> list[str]:
        left_out = without_ports(self._held_ports(), dispensable, self._progress)
        services = [service for service in self._services if service.name not in left_out]
        starts: dict[str, Future[bool]] = {}
        # One thread prepares the machines, so that what is needed first is sent first.
        with (
            closing(self._images),
            ThreadPoolExecutor(1) as sender,
            ThreadPoolExecutor(len(self._services)) as starter,
        ):
            try:
                urgent = most_awaited_first(services)
                sent = {s.name: sender.submit(self._prepare_machines, s) for s in urgent}
                for service in services:
                    prepared = sent[service.name]
                    needed = [starts[n] for n in service.declared.prerequisite if n in starts]
                    starts[service.name] = starter.submit(self._start, service, prepared, needed)
                problems = _problems_of(starts.values())
            finally:
                # After Ctrl-C, the threads must not sit out their deadlines.
                self._abandoned.set()
        if problems:
            raise PaiError(*problems)
        return list(starts)

    def _held_ports(self) -> list[tuple[str, Problem]]:
        wanted = claim_ports(
            [
                (machine, port, service.name)
                for service in self._services
                for port in host_ports(self._manifests[service.name])
                for machine in service.machines(self._cluster.config)
            ]
        )
        ours = [pod["metadata"]["uid"] for pod in self._cluster.api.find(POD, labels=SERVICE_LABEL)]
        master = self._cluster.config.platform_master

        def look(machine: Machine) -> list[tuple[str, Problem]]:
            try:
                held = held_ports(self._cluster.fleet[machine.login], wanted[machine], ours)
            except PaiError:
                # A worker that cannot be reached draws its warning when its images are sent.
                if machine == master:
                    raise
                return []
            return [(wanted[machine][port], problem) for port, problem in held.items()]

        return [held for found in for_each(list(wanted), look) for held in found]

    def _prepare_machines(self, service: Service) -> None:
        if self._abandoned.is_set():
            return
        if data := service.declared.data:
            machines = service.machines(self._cluster.config)
            for_each(machines, lambda machine: self._prepare_folders(service, machine, data.owner))
        if service.name == NAME_NODE:
            permit_first_format(service, self._cluster.config, self._cluster.fleet, self._progress)
        self._images.send_own(service)

    def _prepare_folders(self, service: Service, machine: Machine, owner: int) -> None:
        config = self._cluster.config
        try:
            for folder in service.data_folders(config, machine):
                prepare_folder(self._cluster.fleet[machine.login], folder, owner)
        except PaiError as error:
            if machine == config.platform_master:
                raise
            cause = f"The folder of {service.name} could not be made, so this machine may lack it."
            fix = "Run `paictl service refresh -p DIR` when the machine is back."
            self._progress.warn(Problem(cause, fix, machine.hostname, str(error)))

    def _start(self, service: Service, prepared: Future[None], needed: list[Future[bool]]) -> bool:
        if not all(start.exception() is None and start.result() for start in needed):
            self._progress.note(f"{service.name} was left as it is, because a prerequisite failed.")
            return False
        prepared.result()
        if self._abandoned.is_set():
            return False
        self._before_each(service.name)
        api, record = self._cluster.api, self._records[service.name]
        if drivers := self._drivers if service.name == "drivers" else None:
            drivers.prepare()
        restart_stuck_pods(api, service.name)
        applied = apply_service(api, service, self._manifests[service.name], record)
        if record.switch is not Switch.ON:
            title = f"Start {service.name}"
        else:
            title = f"Update {service.name}" if applied.changed else f"{service.name} is unchanged"
        with self._progress.step(title):
            # The pods have been made by now, so this overlaps with their start.
            self._images.send_for_jobs(service)
            if service.name == "registry":
                self._registries.tell_machines(self._cluster.fleet, self._progress)
            workloads = [replace_where_idle(api, w, self._progress) for w in applied.workloads]
            await_ready(api, service, workloads, self._abandoned)
        if drivers:
            drivers.prove(self._images.references(service), self._abandoned)
        return True


def with_free_det_port(cluster: Cluster, progress: Progress) -> Cluster:
    gateways = cluster.api.find(POD, labels=f"{SERVICE_LABEL}=pylon")
    master = cluster.fleet[cluster.config.platform_master.login]
    uids = [pod["metadata"]["uid"] for pod in gateways]
    return replace(cluster, config=without_held_det_port(cluster.config, master, uids, progress))


def stored_secrets(api: Api) -> Secrets | None:
    if not (stored := api.get(SECRET, "pai-secrets")):
        return None
    return Secrets.from_json(base64.b64decode(stored["data"]["secrets.json"]).decode())


def _problems_of(starts: Iterable[Future[bool]]) -> list[Problem]:
    problems: list[Problem] = []
    for start in starts:
        try:
            start.result()
        except PaiError as error:
            problems += error.problems
    return list(dict.fromkeys(problems))
