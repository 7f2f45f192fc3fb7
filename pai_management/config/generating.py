"""From a quick-start file, and what SSH found on its machines, to a configuration folder."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.config import checks, file_names, file_texts
from pai_management.config.addresses import node_name_for
from pai_management.config.findings import Findings
from pai_management.config.hadoop_keys import choose_hadoop
from pai_management.config.loading import find_files
from pai_management.config.model import Gpus, Hardware, Machine, SeenMachine
from pai_management.config.quick_start import QuickStart
from pai_management.config.secrets import Secrets, keep_secrets, read_secrets_file
from pai_management.config.values import as_label
from pai_management.local_files import write_atomically
from pai_management.progress import Progress

_MEMORY_SPREAD_MIB = 64


@dataclass(frozen=True)
class Generated:
    files: Mapping[str, tuple[str, int]] = field(repr=False)
    """Each one's text and mode."""
    with_hadoop: bool
    hadoop_note: str


def write_configuration(
    quick_start: QuickStart,
    seen: Sequence[SeenMachine],
    folder: Path,
    force: bool,
    recovered: Secrets | None,
    progress: Progress,
    hadoop: bool | None = None,
) -> None:
    """Writes nothing unless all is well. `force` replaces the four files, and never a secret."""
    generated = configuration_texts(quick_start, seen, progress, hadoop)
    if folder.exists() and not folder.is_dir():
        raise PaiError(Problem("This is a file, not a folder.", "Name a folder.", str(folder)))
    stored = read_secrets_file(folder)
    folder.mkdir(parents=True, exist_ok=True)
    existing = find_files(folder)
    if file_names.LAYOUT in existing:
        existing.setdefault(file_names.MACHINES, existing[file_names.LAYOUT])
    for name, (text, mode) in generated.files.items():
        if name in existing and not force:
            progress.note(f"Kept {existing[name][0]}, which exists already. -f replaces it.")
            continue
        write_atomically(folder / name, text, mode)
        progress.note(f"Wrote {folder / name}")
        if name == file_names.SERVICES:
            progress.note(generated.hadoop_note)
    is_new = stored.admin_password is None
    typed = quick_start.keys.admin_password
    keep_secrets(folder, recovered, typed if is_new and not recovered else None)
    if is_new:
        source = "the running cluster's" if recovered else "newly generated"
        progress.note(f"Wrote {folder / file_names.SECRETS}, with {source} secrets")


def configuration_texts(
    quick_start: QuickStart, seen: Sequence[SeenMachine], progress: Progress, hadoop: bool | None
) -> Generated:
    keys = quick_start.keys
    machines = _machines(quick_start, seen)
    _check(machines, quick_start, progress)
    with_hadoop, hadoop_note = choose_hadoop(machines, hadoop)
    has_urls = keys.proxy or keys.download_mirror or keys.nvidia_mirror
    kubernetes_mode = 0o600 if has_urls else 0o644  # URLs hold logins.
    texts = {
        file_names.MACHINES: (file_texts.machines_text(machines), 0o600),
        file_names.KUBERNETES: (file_texts.kubernetes_text(keys), kubernetes_mode),
        file_names.SERVICES: (file_texts.services_text(keys, with_hadoop), 0o600),
        file_names.ROLES: (file_texts.ROLES_TEXT, 0o644),
    }
    return Generated(texts, with_hadoop, hadoop_note)


def _machines(quick_start: QuickStart, seen: Sequence[SeenMachine]) -> list[Machine]:
    found = [
        replace(
            machine,
            address=entry.address or machine.address,
            cores=entry.cores or machine.cores,
            memory_mib=entry.memory or machine.memory_mib,
        )
        for machine, entry in zip(seen, quick_start.entries, strict=True)
    ]
    types = machine_types(found)
    masters = quick_start.keys.masters
    master_takes_jobs = quick_start.keys.master_takes_jobs or len(found) == masters
    return [
        Machine(
            hostname=machine.hostname.lower(),
            node_name=node_name_for(machine.hostname),
            address=machine.address,
            login=machine.login,
            hardware=types[index],
            is_control_plane=index < masters,
            is_platform_master=index == 0,
            takes_jobs=index >= masters or master_takes_jobs,
        )
        for index, machine in enumerate(found)
    ]


def _rough_hardware(machine: SeenMachine) -> Hardware:
    """Alike machines report a few MiB more or less, so memory is compared to the nearest GiB."""
    gpus = machine.gpus and replace(machine.gpus, model=as_label(machine.gpus.model) or "generic")
    gibibytes = round(machine.memory_mib / 1024)
    name = f"cpu{machine.cores}-mem{gibibytes}{_gpu_suffix(gpus)}"
    return Hardware(
        name=as_label(name[:56]),
        cores=machine.cores,
        memory_mib=gibibytes * 1024,
        os=machine.os,
        architecture=machine.architecture,
        disk_gib=machine.disk_gib or None,
        gpus=gpus,
    )


def _gpu_suffix(gpus: Gpus | None) -> str:
    return f"-{gpus.count}x-{gpus.model.lower()}" if gpus else ""


def machine_types(
    machines: Sequence[SeenMachine], known: Collection[Hardware] = ()
) -> list[Hardware]:
    """Each machine's: a known one that describes it, or else a new one."""
    memories: dict[Hardware, list[int]] = defaultdict(list)
    for machine in machines:
        memories[_rough_hardware(machine)].append(machine.memory_mib)
    types = {}
    taken = {hardware.name.lower() for hardware in known}
    for rough, sizes in memories.items():
        names = (rough.name if use == 1 else f"{rough.name}.{use}" for use in count(1))
        name = next(name for name in names if name.lower() not in taken)
        new = replace(rough, name=name, memory_mib=min(sizes))
        types[rough] = next((hardware for hardware in known if _describes(hardware, new)), new)
        taken.add(types[rough].name.lower())
    return [types[_rough_hardware(machine)] for machine in machines]


def _describes(known: Hardware, found: Hardware) -> bool:
    spare = (found.memory_mib or 0) - (known.memory_mib or 0)
    alike = replace(known, name=found.name, memory_mib=found.memory_mib, disk_gib=found.disk_gib)
    return alike == found and -_MEMORY_SPREAD_MIB <= spare < 1024


def _check(machines: Sequence[Machine], quick_start: QuickStart, progress: Progress) -> None:
    findings = Findings()
    checks.check_machines(machines, findings)
    addresses = [machine.address for machine in machines]
    settings = quick_start.keys.settings()
    checks.check_ranges(settings, addresses, len(machines), quick_start.document, findings)
    if findings.errors:
        raise findings.failure()
    for warning in findings.shown_warnings():
        progress.warn(warning)
