"""An archive that was read to its end and found sound, with the small files that plans need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network
from pathlib import Path

from pai_formats.backups.model import DATA_PARTS
from pai_formats.backups.reading import KEYS, MEMBERSHIP, PEERS, Archive
from pai_formats.problems import PaiError, Problem
from pai_management.cluster.membership import Membership
from pai_management.config.file_names import MACHINE_LISTS, usual_name
from pai_management.local_files import write_atomically
from pai_management.release import check_release
from pai_management.services.backups import MAX_CONFIGURATION_BYTES

_HDFS_VERSION = "hadoop-name-node/name/current/VERSION"
_KEPT_IN_MEMORY = {MEMBERSHIP, PEERS, _HDFS_VERSION, *(f"kubernetes/{key}" for key in KEYS)}


@dataclass(frozen=True)
class SmallFile:
    content: bytes = field(repr=False)
    mode: int


@dataclass(frozen=True)
class OpenedBackup:
    archive: Archive
    membership: Membership
    """Of the master that gave etcd's snapshot."""
    subnets: Mapping[str, IPv4Network]
    """By the machine's address."""
    keys: Mapping[str, SmallFile]
    """By their paths in /etc/kubernetes."""
    configuration: Mapping[str, SmallFile]
    hdfs_version: str = ""
    """The text of the name node's VERSION file, which says which HDFS this is."""

    @property
    def data_parts(self) -> list[str]:
        return [part for part in self.archive.contents.parts if part in DATA_PARTS]

    def write_configuration(self, folder: Path) -> None:
        """The list of machines comes last, so that a folder which has one is whole."""
        for name, file in self.configuration.items():
            if (path := folder / name).exists() and path.read_bytes() != file.content:
                cause = "The archive's configuration would overwrite this file."
                raise PaiError(Problem(cause, "Name a new folder with -p.", str(path)))
        for name in sorted(self.configuration, key=_lists_machines):
            file = self.configuration[name]
            write_atomically(folder / name, file.content, file.mode)


def open_backup(archive: Archive) -> OpenedBackup:
    files: dict[str, SmallFile] = {}
    room = 2 * MAX_CONFIGURATION_BYTES
    for member in archive.members():
        info = member.info
        if info.isfile() and (member.part == "configuration" or info.name in _KEPT_IN_MEMORY):
            if (room := room - info.size - 1024) < 0:
                raise _unusable(archive, "its configuration is too large")
            files[info.name] = SmallFile(b"".join(member.content), info.mode)
    # Its database may have tables that this release has never heard of.
    for problem in check_release(archive.header.paictl_version):
        cause = f"paictl {archive.header.paictl_version}, a newer one, made this backup."
        raise PaiError(Problem(cause, problem.fix, str(archive.path)))
    try:
        membership = Membership.from_json(files[MEMBERSHIP].content.decode(), str(archive.path))
        peers = map(str.split, files[PEERS].content.decode().splitlines())
        subnets = {address: IPv4Network(subnet) for address, subnet in peers}
    except ValueError:
        raise _unusable(archive, "its list of machines cannot be read") from None
    keys = {key: files[f"kubernetes/{key}"] for key in KEYS}
    configuration = {
        name.partition("/")[2]: file
        for name, file in files.items()
        if name.startswith("configuration/")
    }
    hdfs = files[_HDFS_VERSION].content.decode(errors="replace") if _HDFS_VERSION in files else ""
    return OpenedBackup(archive, membership, subnets, keys, configuration, hdfs)


def _lists_machines(name: str) -> bool:
    return usual_name(name) in MACHINE_LISTS


def _unusable(archive: Archive, why: str) -> PaiError:
    cause = f"The archive cannot be restored: {why}."
    return PaiError(Problem(cause, "Take an older one.", str(archive.path)))
