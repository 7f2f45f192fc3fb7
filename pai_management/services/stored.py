"""All the data that services hold on the machines, found with no need of Kubernetes."""

from collections.abc import Mapping
from dataclasses import dataclass

from rich.filesize import decimal

from pai_management.config import Configuration, Machine
from pai_management.remote import Connection, for_each
from pai_management.services.catalog import load_catalog
from pai_management.services.data import measure_folder


@dataclass(frozen=True)
class StoredData:
    holds: str
    machine: Machine
    folder: str
    size: int

    def __str__(self) -> str:
        return f"{self.holds}: {self.folder} on {self.machine.hostname} ({decimal(self.size)})"


def stored_data(
    config: Configuration, connections: Mapping[Machine, Connection]
) -> list[StoredData]:
    """Every machine is asked about every service, since roles may have changed."""
    services = load_catalog(config.folder).values()

    def look(machine: Machine) -> list[StoredData]:
        return [
            StoredData(data.holds, machine, folder, size)
            for service in services
            if (data := service.declared.data)
            for folder in service.data_folders(config, machine)
            if (size := measure_folder(connections[machine], folder)) is not None
        ]

    return [each for found in for_each(connections, look) for each in found]
