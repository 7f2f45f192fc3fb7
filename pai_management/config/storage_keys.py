"""The sections `storage` and `storages` of services-configuration.yaml."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pai_formats.documents import Document, nearest
from pai_management.config.findings import Findings
from pai_management.config.model import Machine, ServiceSettings, Source, StorageSettings
from pai_management.config.values import DataFolder, Keys, Label, OneOrMore, Size, Switch, Word

_EXPORT = re.compile(r"([A-Za-z0-9][A-Za-z0-9.-]*):(/.*)")


def _export(text: str) -> str:
    if not _EXPORT.fullmatch(text):
        raise ValueError("this is not an NFS export.", "Write it like `files.example.org:/export`.")
    return text


class SourceKeys(Keys):
    host_path: DataFolder | None = Field(None, description="A folder that every machine has.")
    nfs: Annotated[Word, AfterValidator(_export)] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.host_path) == bool(self.nfs):
            raise ValueError("this needs one place to mount.", "Give either `host-path` or `nfs`.")
        return self

    @property
    def source(self) -> Source:
        if self.host_path:
            return Source(self.host_path)
        server, _, path = str(self.nfs).partition(":")
        return Source(path, server.lower())


class NamedStorageKeys(SourceKeys):
    read_only: Switch = False
    groups: Annotated[tuple[Word, ...], OneOrMore] = Field(
        (), description="Whose members may mount it, besides admins. Unset: everyone."
    )


class StorageKeys(Keys):
    disks: dict[Word, Annotated[tuple[DataFolder, ...], OneOrMore, Field(min_length=1)]] = Field(
        default_factory=dict,
        description="By a machine's name, address or type. Unset: `data-path` on every worker.",
    )
    existing: SourceKeys | None = Field(None, description="Used instead of SeaweedFS.")
    quota: Size = Field("100Gi", validate_default=True, description="For each user.")

    @model_validator(mode="after")
    def _is_built_in_or_existing(self) -> Self:
        if self.disks and self.existing:
            raise ValueError("`disks` has no use beside `existing`.", "Remove one of them.")
        return self


def storage_settings(
    keys: StorageKeys,
    named: Mapping[Label, NamedStorageKeys],
    data_path: str,
    machines: Sequence[Machine],
    document: Document,
    findings: Findings,
) -> StorageSettings:
    own_folder = _folder_on(data_path, data_path)
    if keys.existing:
        settings = StorageSettings(existing=keys.existing.source)
    elif keys.disks:
        settings = StorageSettings(_listed_folders(keys, data_path, machines, document, findings))
    else:
        settings = StorageSettings({m: (own_folder,) for m in machines if m.takes_jobs})

    private = [Source(data_path), *map(Source, {f for fs in settings.folders.values() for f in fs})]
    if settings.existing and _overlap(settings.existing, Source(own_folder)):
        cause = f"Deleting the service erases {own_folder}, which overlaps with this."
        findings.refuse(document.where(["storage", "existing"]), cause, "Choose another folder.")
    for name, storage in named.items():
        for other in filter(None, [*private, settings.existing]):
            if _overlap(storage.source, other):
                cause = f"Jobs that mount `{name}` could reach everyone's files in {other.path}."
                findings.refuse(document.where(["storages", name]), cause, "Name another folder.")
    return settings


def platform_storage(
    keys: StorageKeys, named: Mapping[str, NamedStorageKeys], data_path: str
) -> dict[str, object]:
    is_usual_path = data_path == ServiceSettings().data_path
    return {
        "is_built_in": keys.existing is None,
        "quota_bytes": keys.quota * 2**20,
        **({} if is_usual_path else {"copies_claim": _claim("", Source(data_path))}),
        "named": {
            name: {
                "claim": _claim(name, storage.source),
                "path": storage.source.path,
                "nfs_server": storage.source.nfs_server,
                "read_only": storage.read_only,
                "groups": storage.groups,
            }
            for name, storage in named.items()
        },
    }


def _listed_folders(
    keys: StorageKeys,
    data_path: str,
    machines: Sequence[Machine],
    document: Document,
    findings: Findings,
) -> dict[Machine, tuple[str, ...]]:
    folders: dict[Machine, tuple[str, ...]] = {}
    for name, disks in keys.disks.items():
        meant = [machine for machine in machines if name.lower() in _names_of(machine)]
        if not meant:
            guess = nearest(name, [known for machine in machines for known in _names_of(machine)])
            fix = f"Did you mean `{guess}`?" if guess else "Check the list of machines."
            where = document.where(["storage", "disks", name])
            findings.refuse(where, f"No machine is called `{name}`.", fix)
        for machine in meant:
            more = (_folder_on(disk, data_path) for disk in disks)
            folders[machine] = tuple(dict.fromkeys((*folders.get(machine, ()), *more)))
        if any("," in disk for disk in disks):
            where = document.where(["storage", "disks", name])
            findings.refuse(where, "SeaweedFS cannot use a path with a comma.", "Rename it.")
    return folders


def _folder_on(disk: str, data_path: str) -> str:
    """Listing `data-path` keeps the folder that is used when no disks are listed."""
    return f"{disk}/storage" if disk == data_path else f"{disk}/paictl-storage"


def _names_of(machine: Machine) -> Iterator[str]:
    names = machine.node_name, machine.hostname, machine.address, machine.hardware.name
    return map(str.lower, names)


def _overlap(one: Source, other: Source) -> bool:
    first, second = PurePosixPath(one.path), PurePosixPath(other.path)
    is_nested = first.is_relative_to(second) or second.is_relative_to(first)
    return is_nested and one.nfs_server == other.nfs_server


def _claim(name: str, source: Source) -> str:
    """Kubernetes cannot point a volume elsewhere, so each source has a volume of its own."""
    identity = f"{name}\n{source.nfs_server}\n{source.path}"
    return f"pai-storage-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
