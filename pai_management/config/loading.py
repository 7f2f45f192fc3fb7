"""Reads a configuration folder, whether paictl or any release of OpenPAI wrote it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pai_formats.documents import Document, parse_yaml, read_yaml
from pai_formats.problems import PaiError, Problem
from pai_management.config import checks, file_names
from pai_management.config.addresses import MAX_MACHINES
from pai_management.config.draft import Draft, obsolete
from pai_management.config.findings import Findings
from pai_management.config.kubernetes_file import read_kubernetes_file
from pai_management.config.kubespray_files import (
    InstallerKeys,
    read_installer_file,
    read_machine_table,
)
from pai_management.config.machine_file import MachineDefaults, read_defaults, read_machine_file
from pai_management.config.model import Configuration, KubernetesSettings, Machine, ServiceSettings
from pai_management.config.monitoring_keys import MONITORING_SERVICES
from pai_management.config.openpai_services import modernise_services
from pai_management.config.services_file import ServicesFile, service_settings

_GENERATE = "`paictl cluster generate-configuration -i quick-start.yaml -o DIR`"


def load_configuration(folder: Path, *, texts: Mapping[str, str] | None = None) -> Configuration:
    """Uses no network and writes nothing. Its error holds the problems of all the files.

    `texts`, by a file's usual name, are read in place of those files.
    """
    reader = _FolderReader(folder, texts or {})
    findings = reader.findings
    installer, machines = InstallerKeys(), []
    kubernetes, services = KubernetesSettings(), ServiceSettings()
    with findings.collecting():
        installer = read_installer_file(reader.draft(file_names.INSTALLER))
    with findings.collecting():
        machines = reader.machines(installer)
    with findings.collecting():
        kubernetes = reader.kubernetes(installer, machines)
    with findings.collecting():
        services = reader.services(kubernetes, machines)
    with findings.collecting():
        reader.draft(file_names.ROLES).retire(
            {"*": obsolete("kubeadm decides what each role runs.")}
        )
    if findings.errors:
        raise findings.failure()
    warnings = findings.shown_warnings()
    return Configuration(folder.absolute(), tuple(machines), kubernetes, services, warnings)


def machine_defaults(folder: Path) -> MachineDefaults:
    """What a further machine would get from the files of this folder."""
    reader = _FolderReader(folder, {})
    installer = read_installer_file(reader.draft(file_names.INSTALLER))
    defaults = read_defaults(reader.machine_drafts()[0], installer, reader.findings)
    return replace(defaults, login=defaults.login.anchored_at(folder))


def find_files(folder: Path) -> dict[str, list[Path]]:
    """The folder's files by their usual name."""
    files: dict[str, list[Path]] = {}
    for file in sorted(folder.iterdir(), key=lambda file: (not file.name.islower(), file.name)):
        files.setdefault(file_names.usual_name(file.name), []).append(file)
    return files


class _FolderReader:
    def __init__(self, folder: Path, texts: Mapping[str, str]) -> None:
        if not folder.is_dir():
            cause = (
                "This is a file, not a folder." if folder.exists() else "There is no such folder."
            )
            raise PaiError(Problem(cause, f"Give the folder that {_GENERATE} wrote.", str(folder)))
        self.findings = Findings()
        self._folder, self._texts = folder, texts
        self._files = find_files(folder)

    def draft(self, name: str) -> Draft:
        """A file that is not there is an empty one."""
        if name in self._texts:
            return Draft(parse_yaml(self._texts[name], str(self._folder / name)), self.findings)
        if name not in self._files:
            return Draft(Document(None, str(self._folder / name)), self.findings)
        file, *others = self._files[name]
        self._pass_over(others, file)
        return Draft(read_yaml(file), self.findings)

    def machines(self, installer: InstallerKeys) -> list[Machine]:
        defaults = MachineDefaults(installer)
        machines = [
            machine
            for draft in self.machine_drafts()
            for machine in read_machine_file(draft, defaults, self._folder, self.findings)
        ]
        if len(machines) > MAX_MACHINES:
            cause = f"There are {len(machines):,} machines, and the limit is {MAX_MACHINES:,}."
            raise PaiError(Problem(cause, "List fewer.", machines[MAX_MACHINES].login.origin))
        machines = _with_implied_roles(machines)
        checks.check_machines(machines, self.findings)
        checks.check_roles(machines, self.findings)
        # Only a warning, since commands that talk to Kubernetes alone need no key.
        self.findings.warnings += checks.missing_key_files(each.login for each in machines)
        return machines

    def kubernetes(self, installer: InstallerKeys, machines: list[Machine]) -> KubernetesSettings:
        draft = self.draft(file_names.KUBERNETES)
        keys = read_kubernetes_file(draft)
        settings = keys.settings()
        if "qos_switch" not in keys.model_fields_set:
            settings = replace(settings, reserve_system_resources=installer.qos_switch)
        addresses = [machine.address for machine in machines]
        document = draft.document.at("kubernetes")
        if settings.api_address in addresses and sum(m.is_control_plane for m in machines) > 1:
            cause = f"`load-balance-ip` is not read: all would depend on {settings.api_address}."
            fix = "Remove it. Each machine has a balancer of its own."
            self.findings.warn(document.where(["load-balance-ip"]), cause, fix)
            settings = replace(settings, api_address=None)
        checks.check_ranges(settings, addresses, len(machines), document, self.findings)
        checks.check_mirrors(settings.bundle, document, self.findings)
        return settings

    def services(self, kubernetes: KubernetesSettings, machines: list[Machine]) -> ServiceSettings:
        draft = self.draft(file_names.SERVICES)
        own_sections = self._take_own_sections(draft)
        modernise_services(draft, self.findings)
        file = draft.read(ServicesFile)
        document = draft.document
        checks.check_ports(file, machines, document, self.findings)
        where = document.where(["cluster", "data-path"])
        checks.check_data_path(
            file.cluster.data_path, kubernetes.etcd_data_path, where, self.findings
        )
        # With no machines, whose own errors are reported, every pool would look wrong.
        findings = self.findings if machines else Findings()
        return service_settings(file, own_sections, machines, document, findings)

    def machine_drafts(self) -> list[Draft]:
        present = [name for name in file_names.MACHINE_LISTS if name in self._files]
        if not present:
            cause = f"The folder has no list of machines: {', '.join(file_names.MACHINE_LISTS)}."
            raise PaiError(Problem(cause, f"Write one with {_GENERATE}.", str(self._folder)))
        chosen, *others = (self._files[name][0] for name in present)
        self._pass_over(others, chosen)
        if present[0] != file_names.MASTER_TABLE:
            return [self.draft(present[0])]
        tables = [read_machine_table(chosen, "pai-master", self.findings)]
        for file in self._files.get(file_names.WORKER_TABLE, [])[:1]:
            workers = read_machine_table(file, "pai-worker", self.findings)
            tables += [workers] if workers.data["machine-list"] else []
        return [Draft(table, self.findings) for table in tables]

    def _take_own_sections(self, draft: Draft) -> dict[str, Mapping[str, object]]:
        built_in = {field.alias for field in ServicesFile.model_fields.values()}
        # An admin may have had their own before these came.
        built_in -= {*MONITORING_SERVICES, "backup"}
        names = {file.parent.name for file in self._folder.glob("services/*/service.yaml")}
        sections: dict[str, Mapping[str, object]] = {}
        for name in sorted(names - built_in):
            sections[name] = {}
            for _, node in draft.take(name):
                if isinstance(node.value, dict):
                    sections[name] = node.plain()
                elif node.value is not None:
                    cause = f"`{name}` should be `key: value` lines."
                    self.findings.refuse(draft.where(node), cause, "Put its settings below it.")
        return sections

    def _pass_over(self, files: list[Path], chosen: Path) -> None:
        for file in files:
            cause = f"Not read, since {chosen.name} is there too."
            self.findings.warn(str(file), cause, "Remove one of the two.")


def _with_implied_roles(machines: list[Machine]) -> list[Machine]:
    """A lone machine does everything, and either kind of master stands in for the other."""
    if len(machines) == 1:
        return [
            replace(machines[0], is_control_plane=True, is_platform_master=True, takes_jobs=True)
        ]
    if not any(machine.is_control_plane for machine in machines):
        machines = [replace(each, is_control_plane=each.is_platform_master) for each in machines]
    elif any(machine.is_platform_master for machine in machines):
        return machines
    first = next((machine for machine in machines if machine.is_control_plane), None)
    return [replace(each, is_platform_master=each is first) for each in machines]
