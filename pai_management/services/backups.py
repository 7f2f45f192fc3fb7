"""What goes into a backup. `cluster backup` and the service `backup` both work from this."""

import base64
import lzma
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pai_formats.backups.model import DATA_PARTS
from pai_formats.backups.streams import file_member, tar
from pai_formats.documents import read_text
from pai_formats.problems import PaiError, Problem
from pai_formats.sizes import readable
from pai_management import machine_paths
from pai_management.config import Configuration
from pai_management.release import own_release
from pai_management.services.catalog import BUILT_IN, MAX_FILE_BYTES, load_catalog

Role = Literal["control-plane", "data"]

SCRATCH = f"{machine_paths.STATE}/backup"
LOCK = "/run/paictl-backup.lock"
MAX_CONFIGURATION_BYTES = 64 * 2**20

# Kubernetes keeps no Secret over 1 MiB.
_MAX_PACKED_BYTES = 900_000
_ARCHIVES = (".zst", ".age", ".partial")
# The master gives a new kubeconfig whenever one is needed.
_NOT_KEPT = ("kubeconfig", "backups")


def collecting_script(config: Configuration, *roles: Role) -> str:
    values = {
        "wanted": " ".join(roles),
        "data_path": config.services.data_path.rstrip("/"),
        "settings": machine_paths.SETTINGS,
        "scratch": SCRATCH,
        "lock": LOCK,
        "bin": machine_paths.BIN,
        "ctr": machine_paths.CTR,
    }
    assignments = "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())
    return assignments + (BUILT_IN / "backup/collect.sh").read_text(encoding="utf-8")


def schedule_variables(config: Configuration) -> dict[str, object] | None:
    """For the service's template. None if nothing is scheduled."""
    if not (backup := config.services.backup):
        return None
    script = collecting_script(config, "control-plane", "data")
    settings = {
        **backup.schedule,
        "cluster_id": config.services.cluster_id,
        "paictl_version": own_release(),
        "left_out": left_out(config),
        "command": ["chroot", "/host", "/bin/sh", "-c", script],
    }
    if backup.key_file and isinstance(ssh := settings["ssh"], dict):
        settings["ssh"] = ssh | {"private_key": _private_key(backup.key_file)}
    packed = lzma.compress(pack_configuration(config.folder))
    if len(packed) > _MAX_PACKED_BYTES:
        cause = (
            f"Compressed, the folder takes {readable(len(packed))}, and the backup service's copy "
            f"of it may take {readable(_MAX_PACKED_BYTES)}."
        )
        raise PaiError(Problem(cause, "Keep only the configuration there.", str(config.folder)))
    return {"settings": settings, "configuration": base64.b64encode(packed).decode()}


def pack_configuration(folder: Path) -> bytes:
    """A tar stream that changes only when a file's name or content does."""
    members, size = [], 0
    for file in _files(folder):
        status = file.stat()
        if status.st_size > MAX_FILE_BYTES:
            continue
        if (size := size + status.st_size + 1024) > MAX_CONFIGURATION_BYTES:
            cause = f"The folder holds over {readable(MAX_CONFIGURATION_BYTES)} in small files."
            raise PaiError(Problem(cause, "Keep only the configuration there.", str(folder)))
        name = f"configuration/{file.relative_to(folder)}"
        members.append(file_member(name, file.read_bytes(), status.st_mode & 0o755))
    return b"".join(tar(members))


def left_out(config: Configuration) -> list[str]:
    """Each reads on after "It leaves out"."""
    services, folder = config.services, config.folder
    lacking = ["the contents of HDFS's files, of homes and of data sets, which the workers hold"]
    if services.artifacts.store != "master":
        lacking.append("the logs, code and checkpoints that have moved to their bucket")
    lacking += [
        f"{service.declared.data.holds} ({service.name})"
        for service in load_catalog(folder).values()
        if service.declared.data
        and service.name not in DATA_PARTS
        and "hadoop" not in service.declared.groups
        and service.is_enabled(config)
    ]
    lacking += [
        f"{file}, which is over {readable(MAX_FILE_BYTES)}"
        for file in _files(folder)
        if file.stat().st_size > MAX_FILE_BYTES
    ]
    named = {machine.login.key_file for machine in config.machines}
    named |= {services.backup.key_file} if services.backup else set()
    named |= {upstream.ca_file for upstream in services.registry.upstreams}
    named |= {services.tls.certificate_file, services.tls.key_file} if services.tls else set()
    return lacking + [
        f"{file}, which is outside the configuration folder"
        for file in sorted(filter(None, named))
        if not Path(os.path.normpath(file)).is_relative_to(folder)
    ]


def _private_key(file: Path) -> str:
    text = read_text(file, MAX_FILE_BYTES)
    if "PRIVATE KEY-----" not in text:
        fix = "As `backup.ssh.key-file`, name the half of the key that does not end in .pub."
        raise PaiError(Problem("This is no private key of SSH.", fix, str(file)))
    return text


def _files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if not above and entry.name in _NOT_KEPT:
            continue
        if entry.is_dir() and not entry.name.startswith(".") and entry.resolve() not in above:
            yield from _files(entry, above | {folder.resolve()})
        elif entry.is_file() and entry.suffix not in _ARCHIVES:
            yield entry
