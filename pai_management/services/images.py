"""Getting each image to the machines that need it, while other services start."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.bundle import (
    INVENTORY_SCRIPT,
    Bundle,
    Inventory,
    ensure_images,
    obtain_bundle,
    parse_inventory,
    relay_among,
)
from pai_management.config import Machine
from pai_management.progress import Progress
from pai_management.remote import for_each
from pai_management.services.access import Cluster
from pai_management.services.catalog import BUILT_IN, Service


class ImageDelivery:
    """Any thread may ask. A machine takes one image at a time, because images share layers."""

    def __init__(
        self,
        cluster: Cluster,
        services: Iterable[Service],
        bundle_file: Path | None,
        progress: Progress,
    ) -> None:
        self._cluster = cluster
        self._progress = progress
        self._locks = {machine: threading.Lock() for machine in cluster.config.machines}
        self._inventories: dict[Machine, Inventory] = {}
        self._sent: set[tuple[Machine, str]] = set()
        self._given_up: set[Machine] = set()
        self._relay = relay_among(cluster.config.machines, cluster.fleet, progress)

        using = [s for s in services if s.declared.images or s.declared.job_images]
        kinds = {m.hardware.architecture for m in cluster.config.machines} if using else set()
        wanted = images_of(using)
        self._bundles = {
            kind: obtain_bundle(
                cluster.config, kind, progress, file=bundle_file, optional_images=wanted
            )
            for kind in kinds
        }
        if problems := [p for b in self._bundles.values() for s in using for p in _lacking(b, s)]:
            raise PaiError(*problems)

    def references(self, service: Service) -> Mapping[str, str]:
        config = self._cluster.config
        machine = next(iter(service.machines(config)), config.platform_master)
        return {
            name: self._bundles[machine.hardware.architecture].images[name].reference
            for name in service.declared.images
        }

    def lacking(
        self, service: Service, inventories: Mapping[Machine, Inventory]
    ) -> Iterator[tuple[str, Machine]]:
        """The images that the two methods below would send, and where to."""
        config = self._cluster.config
        own = product(service.declared.images, service.machines(config))
        for_jobs = product(
            service.declared.job_images, (m for m in config.machines if m.takes_jobs)
        )
        for name, machine in (*own, *for_jobs):
            image = self._bundles[machine.hardware.architecture].images[name]
            if machine in inventories and inventories[machine].missing_images([image]):
                yield name, machine

    def send_own(self, service: Service) -> None:
        machines = service.machines(self._cluster.config)
        for name in service.declared.images:
            for_each(machines, partial(self._send_if_reachable, name))

    def send_for_jobs(self, service: Service) -> None:
        workers = [machine for machine in self._cluster.config.machines if machine.takes_jobs]
        for name in service.declared.job_images:
            for_each(workers, partial(self._send_if_reachable, name))

    def close(self) -> None:
        self._relay.close()

    def _send_if_reachable(self, name: str, machine: Machine) -> None:
        """One dead worker must not keep the platform from starting."""
        if machine in self._given_up:
            return
        try:
            self._send(name, machine)
        except PaiError as error:
            if machine == self._cluster.config.platform_master:
                raise
            self._given_up.add(machine)
            cause = f"The {name} image could not be sent, so this machine may lack it."
            fix = "Run `paictl service refresh -p DIR` when the machine is back."
            self._progress.warn(Problem(cause, fix, machine.hostname, str(error)))

    def _send(self, name: str, machine: Machine) -> None:
        image = self._bundles[machine.hardware.architecture].images[name]
        connection = self._cluster.fleet[machine.login]
        with self._locks[machine]:
            if machine not in self._inventories:
                listing = connection.run(INVENTORY_SCRIPT, doing="listing its images")
                self._inventories[machine] = parse_inventory(listing.stdout)
            lacked = self._inventories[machine].missing_images([image])
            if lacked and (machine, name) not in self._sent:
                with self._progress.step(f"{machine.hostname}: send the {name} image"):
                    ensure_images(connection, [image], self._progress, self._relay)
                self._sent.add((machine, name))


def images_of(services: Iterable[Service]) -> frozenset[str]:
    return frozenset(n for s in services for n in (*s.declared.images, *s.declared.job_images))


def _lacking(bundle: Bundle, service: Service) -> list[Problem]:
    if service.folder == BUILT_IN / "grafana" and "grafana" not in bundle.images:
        cause = "Grafana comes only with `bundle-source: upstream`: Debian does not package it."
        return [Problem(cause, "Leave it off, or point a Grafana of your own at Prometheus.")]
    return [
        Problem(
            f"The bundle has no image {name!r}.",
            f"Add the recipe {name}.image.yaml to the service's folder. "
            "If you use --bundle, build that file again.",
            str(service.folder / "service.yaml"),
        )
        for name in sorted(images_of([service]))
        if name not in bundle.images
    ]
