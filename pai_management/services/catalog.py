"""The services that exist: paictl's own folders, and the admin's in FOLDER/services."""

import difflib
import graphlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

import service_templates
from pai_formats.documents import parse_yaml, read_text, validate
from pai_formats.problems import PaiError, Problem
from pai_management.config import Configuration, Machine

BUILT_IN = Path(service_templates.__file__).parent
MAX_FILE_BYTES = 5 * 2**20
# A name becomes a label's value, part of an object's name, and a folder on the machines.
VALID_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?")

Placement = Literal["master", "workers", "nvidia", "all"]


class _Strict(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=lambda name: name.replace("_", "-")
    )


class Data(_Strict):
    """A folder, DATA_PATH/NAME, on each of the service's machines. Only `delete` erases it."""

    holds: str
    owner: int = Field(0, ge=0)


class Declaration(_Strict):
    """The contents of a `service.yaml`."""

    description: str = ""
    prerequisite: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    optional: bool = False
    dispensable: bool = False
    template_list: tuple[str, ...] = Field(min_length=1)
    placement: Placement = "master"
    images: tuple[str, ...] = ()
    job_images: tuple[str, ...] = ()
    data: Data | None = None
    ready_within_seconds: int = Field(180, gt=0)
    result_config_map: str | None = Field(None, pattern=r"^[a-z0-9.-]+$")


@dataclass(frozen=True)
class Service:
    name: str
    folder: Path
    declared: Declaration

    def is_enabled(self, config: Configuration | None) -> bool:
        return not self.declared.optional or self._is_set(config, True)

    def is_disabled(self, config: Configuration) -> bool:
        """The configuration may also say neither, and leave it to `service start -n`."""
        return not self.is_enabled(config) and self._is_set(config, False)

    def _is_set(self, config: Configuration | None, enabled: bool) -> bool:
        sections = config.services.sections if config else {}
        names = (self.name, *self.declared.groups)
        return any(sections.get(name, {}).get("enabled") is enabled for name in names)

    def machines(self, config: Configuration) -> list[Machine]:
        if self.declared.placement == "master":
            return [config.platform_master]
        if self.declared.placement == "workers":
            return [machine for machine in config.machines if machine.takes_jobs]
        if self.declared.placement == "nvidia":
            return [machine for machine in config.machines if machine.gpu_vendor == "nvidia"]
        return list(config.machines)

    def fitted_to(self, config: Configuration | None) -> "Service":
        """A cluster with no NVIDIA cards does not even build the images that are meant for them."""
        if self.declared.placement != "nvidia" or (config and self.machines(config)):
            return self
        return replace(self, declared=self.declared.model_copy(update={"images": ()}))

    def data_folder(self, config: Configuration) -> str:
        return f"{config.services.data_path.rstrip('/')}/{self.name}"

    def data_folders(self, config: Configuration, machine: Machine) -> list[str]:
        """The storage service has one more on each disk that the configuration lists."""
        disks = config.services.storage.folders if self.name == "storage" else {}
        return list(dict.fromkeys([self.data_folder(config), *disks.get(machine, ())]))


Catalog = Mapping[str, Service]
"""By name, each after its prerequisites."""


def load_catalog(folder: Path | None = None) -> Catalog:
    """An admin's service takes the place of a built-in one of the same name."""
    roots = [BUILT_IN] if folder is None else [BUILT_IN, folder / "services"]
    services: dict[str, Service] = {}
    problems: list[Problem] = []
    for file in (file for root in roots for file in sorted(root.glob("*/service.yaml"))):
        try:
            services[file.parent.name] = _read_service(file)
        except PaiError as error:
            problems += error.problems
    if problems := problems or _unknown_prerequisites(services):
        raise PaiError(*problems)
    return {name: services[name] for name in _start_order(services)}


def services_called(name: str, catalog: Catalog) -> list[str]:
    """The service of this name, and those in the group of this name."""
    return [each.name for each in catalog.values() if name in (each.name, *each.declared.groups)]


def suggest_service(name: str, catalog: Catalog) -> str:
    groups = {group for service in catalog.values() for group in service.declared.groups}
    nearest = difflib.get_close_matches(name.lower(), [*catalog, *groups], n=1, cutoff=0.5)
    known = f"The services are: {', '.join(catalog)}."
    return f"Did you mean {nearest[0]}? {known}" if nearest else known


def _read_service(file: Path) -> Service:
    name = file.parent.name
    if not VALID_NAME.fullmatch(name) or name == "all":
        fix = "Rename the folder: up to 40 lower-case letters, digits and hyphens, and not `all`."
        raise PaiError(Problem(f"{name!r} cannot be a service's name.", fix, str(file.parent)))
    document = parse_yaml(read_text(file, MAX_FILE_BYTES), str(file))
    return Service(name, file.parent, validate(document, Declaration))


def _unknown_prerequisites(services: Catalog) -> list[Problem]:
    return [
        Problem(
            f"The prerequisite {needed!r} is not a service.",
            suggest_service(needed, services),
            str(service.folder / "service.yaml"),
        )
        for service in services.values()
        for needed in service.declared.prerequisite
        if needed not in services
    ]


def _start_order(services: Catalog) -> list[str]:
    needs = {name: service.declared.prerequisite for name, service in services.items()}
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise PaiError(
            Problem(
                f"The prerequisites form a cycle: {' needs '.join(cycle)}.",
                "Remove one of these from its `prerequisite` list.",
                str(services[cycle[0]].folder / "service.yaml"),
            )
        ) from None
