"""Collecting the support bundle. Whatever cannot be had is named in it, and stops nothing."""

import io
import json
import tarfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from pathlib import Path
from posixpath import normpath

import yaml

from pai_formats.documents import read_text
from pai_formats.problems import PaiError
from pai_management.bundle.lock_file import LOCK_FILE_NAME
from pai_management.cluster import managed_files
from pai_management.cluster.membership import MEMBERSHIP_FILE
from pai_management.cluster.survey import count_machines
from pai_management.config import Configuration, Machine, Secrets, file_names
from pai_management.doctor.diagnosis import Diagnosis, judge
from pai_management.doctor.reading.objects import SYSTEM
from pai_management.doctor.reading.observations import Observations, observe
from pai_management.doctor.reading.sections import run_script
from pai_management.doctor.support.known_secrets import known_secrets
from pai_management.doctor.support.listings import list_objects
from pai_management.doctor.support.redaction import Redactor
from pai_management.local_files import staged_file
from pai_management.machine_paths import CTR
from pai_management.progress import Progress
from pai_management.release import own_release
from pai_management.remote import Fleet, for_each
from pai_management.services import open_cluster
from pai_management.services.manifests import NAMESPACE
from pai_management.services.starting import stored_secrets

CONTENTS = (
    "doctor's findings",
    "the configuration's files, without their comments",
    "Kubernetes' nodes, and the pods, workloads and events of Kubernetes and the platform",
    "each machine's facts, disks, network, firewall rules and paictl's settings",
    "the ends of the logs of each machine's kernel, units and pods, but not of jobs",
)

_CONFIGURATION = (
    *(file_names.MACHINES, file_names.KUBERNETES, file_names.SERVICES, file_names.ROLES),
    *(file_names.LAYOUT, file_names.INSTALLER, file_names.MASTER_TABLE, file_names.WORKER_TABLE),
    LOCK_FILE_NAME,
)
_MACHINE_FILES = (
    *(file for file in managed_files.FILES if file != managed_files.PROXY),
    *(MEMBERSHIP_FILE, "/var/lib/kubelet/config.yaml", "/etc/kubernetes/manifests/*.yaml"),
)
_MACHINES_AT_ONCE = 8
_MOST_PER_MACHINE = 100_000_000
_as_json = partial(json.dumps, indent=1)


@dataclass
class Collected:
    diagnosis: Diagnosis
    files: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """What could not be had, and why."""


def collect(
    config: Configuration, fleet: Fleet, destination: Path, most_bytes: int, progress: Progress
) -> Collected:
    """`most_bytes` bounds what the archive unpacks to."""
    with (
        staged_file(destination) as file,
        tarfile.open(fileobj=file, mode="w:gz", compresslevel=6) as tar,
    ):
        with progress.step(f"Examine {count_machines(len(config.machines))}"):
            seen = observe(config, fleet)
        collected = Collected(judge(seen))
        with progress.step("List Kubernetes' objects"):
            in_cluster, listings = _ask_kubernetes(seen, collected)
        redactor = Redactor(known_secrets(config, in_cluster))
        # The index goes in last, so some room is kept for it.
        archive = _Archive(tar, redactor, collected, room=most_bytes * 49 // 50)
        archive.add_data("findings.json", collected.diagnosis.as_data())
        _add_configuration(archive, config)
        for name, objects in listings.items():
            archive.add_data(f"kubernetes/{name}.json", objects, most=archive.room // 4)
        with progress.step("Collect the logs, and take the secrets out"):
            _add_machines(archive, seen, fleet)
        archive.room += most_bytes // 50
        index = {
            "format": 1,
            "paictl": own_release(),
            "made": seen.at,
            "missing": collected.missing,
        }
        archive.add_data("index.json", index)
    return collected


@dataclass
class _Archive:
    """All that goes in passes the redactor. Any thread may add to it."""

    tar: tarfile.TarFile
    redactor: Redactor
    collected: Collected
    room: int
    turn: threading.Lock = field(default_factory=threading.Lock)

    def add_text(self, name: str, text: str) -> None:
        self._add(name, self.redactor.text(text) + "\n")

    def add_data(
        self, name: str, data: object, dump: Callable[[object], str] = _as_json, most: int = 0
    ) -> None:
        self._add(name, dump(self.redactor.data(data)), most)

    def _add(self, name: str, text: str, most: int = 0) -> None:
        content = text.encode()
        with self.turn:
            if len(content) > min(self.room, most or self.room):
                self.collected.missing.append(f"{name}: too large for --max-size.")
                return
            entry = tarfile.TarInfo("support-bundle" + normpath(f"/{name}"))
            entry.size, entry.mtime = len(content), int(time.time())
            self.tar.addfile(entry, io.BytesIO(content))
            self.room -= len(content)
            self.collected.files.append(name)


def _ask_kubernetes(
    seen: Observations, collected: Collected
) -> tuple[Secrets | None, dict[str, object]]:
    in_cluster, why = None, "Kubernetes does not answer."
    try:
        if seen.objects:
            with open_cluster(seen.config) as cluster:
                with suppress(PaiError):
                    in_cluster = stored_secrets(cluster.api)
                return in_cluster, dict(list_objects(cluster.api))
    except PaiError as error:
        why = str(error)
    collected.missing.append(f"kubernetes: {why}")
    return in_cluster, {}


def _add_configuration(archive: _Archive, config: Configuration) -> None:
    for file in filter(Path.is_file, (config.folder / name for name in _CONFIGURATION)):
        name = f"configuration/{file.name}"
        try:
            if file.suffix != ".yaml":
                archive.add_text(name, read_text(file))
                continue
            # A comment may hold last year's password. Every value is read as text, as typed.
            data = yaml.load(read_text(file), yaml.BaseLoader)
            archive.add_data(name, data, lambda safe: yaml.safe_dump(safe, sort_keys=False))
        except (PaiError, yaml.YAMLError):
            archive.collected.missing.append(f"{name}: it cannot be read.")


def _add_machines(archive: _Archive, seen: Observations, fleet: Fleet) -> None:
    survey, missing = seen.survey, archive.collected.missing
    missing += [f"machines/{m.node_name}: {p[0].cause}" for m, p in survey.unreachable.items()]
    for machine, facts in survey.facts.items():
        # fstab may hold a server's password under any name, and disks.txt says what is mounted.
        found = {
            "facts": _plain(facts) | {"fstab": None},
            "vitals": _plain(seen.vitals.get(machine)),
        }
        archive.add_data(f"machines/{machine.node_name}/facts.json", found)
    # The masters have most of the pods.
    weights = {machine: 4 if "master" in machine.roles else 1 for machine in survey.facts}
    share = archive.room // max(sum(weights.values()), 1)

    def add_logs(machine: Machine) -> None:
        try:
            sections = run_script(
                fleet[machine.login],
                "collect.sh",
                "collecting its logs",
                units=" ".join(managed_files.UNITS + managed_files.OPTIONAL_UNITS),
                files=" ".join(_MACHINE_FILES),
                namespaces=f"{SYSTEM} {NAMESPACE}",
                ctr=CTR,
                budget=min(share * weights[machine], _MOST_PER_MACHINE),
            )
        except PaiError as error:
            missing.append(f"machines/{machine.node_name}: {error.problems[0].cause}")
            return
        for name, text in sections.items():
            if text:
                archive.add_text(f"machines/{machine.node_name}/{name}", text)

    for_each(survey.facts, add_logs, limit=_MACHINES_AT_ONCE)


def _plain(value: object) -> dict[str, object]:
    """A dataclass as JSON's kinds."""

    def encode(part: object) -> object:
        if is_dataclass(part):
            return {each.name: getattr(part, each.name) for each in fields(part)}
        return sorted(part) if isinstance(part, frozenset) else str(part)

    return json.loads(json.dumps(value, default=encode)) or {}
