"""The services' data: unpacked beside what is there, and then swapped for it in a moment."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby

from pai_formats.backups.model import DATA_PARTS
from pai_formats.backups.streams import tar
from pai_formats.sizes import readable
from pai_management.backup.opening import OpenedBackup
from pai_management.backup.shell import script, seconds_to_send
from pai_management.cluster.managed_files import CONTAINERD_UNIT, KUBELET_UNIT
from pai_management.cluster.shell import assignments
from pai_management.config import Configuration
from pai_management.machine_paths import CTR
from pai_management.progress import Progress
from pai_management.remote import Connection
from pai_management.services import load_catalog
from pai_management.services.backups import LOCK
from pai_management.services.data import prepare_folder

_STAGED = ".restoring"
HOLDING_PODS = "^(postgresql|rest-server|scheduler|hadoop-name-node|storage-index|alert-manager)-"
_SPARE_KIBIBYTES = 256 * 1024
_BLOCK_KIBIBYTES = 4


def services_with_data(
    config: Configuration, master: Connection, among: Iterable[str]
) -> list[str]:
    look = assignments(data_path=config.services.data_path) + "".join(
        f'[ -z "$(ls "$data_path/{name}" 2>/dev/null)" ] || echo {name}\n' for name in among
    )
    return master.run(look, doing="looking for the services' data").stdout.split()


def unpack_data(
    backup: OpenedBackup, config: Configuration, master: Connection, progress: Progress
) -> None:
    """The services go on meanwhile. If this fails, they have lost nothing."""
    built_in, sizes = load_catalog(), backup.archive.contents.parts
    for name, members in groupby(backup.archive.members(), lambda member: member.part):
        if name not in DATA_PARTS:
            continue
        service, part = built_in[name], sizes[name]
        assert service.declared.data
        folder = service.data_folder(config)
        needed = part.size // 1024 + part.files * _BLOCK_KIBIBYTES + _SPARE_KIBIBYTES
        title = f"Send {DATA_PARTS[name]} ({readable(part.size)})"
        with progress.step(title), progress.transfer(name, part.size) as advance:
            prepare_folder(master, folder, service.declared.data.owner)
            master.run(
                script("unpack-data.sh", folder=folder, staged=_STAGED, kibibytes=needed),
                stdin=_counted(tar(members), advance),
                timeout=seconds_to_send(needed * 1024),
                doing=f"unpacking the data of {name}",
            )


def swap_data(backup: OpenedBackup, config: Configuration, master: Connection) -> list[str]:
    """Returns the folders in which the earlier data is kept."""
    swap = script(
        "swap-data.sh",
        services=" ".join(backup.data_parts),
        data_path=config.services.data_path.rstrip("/"),
        staged=_STAGED,
        aside=f".before-restore-{datetime.now(UTC):%Y%m%dT%H%M%SZ}",
        pods=HOLDING_PODS,
        lock=LOCK,
        ctr=CTR,
        containerd_unit=CONTAINERD_UNIT,
        kubelet_unit=KUBELET_UNIT,
    )
    return master.run(swap, timeout=900, doing="putting the data in place").stdout.splitlines()


def _counted(chunks: Iterable[bytes], advance: Callable[[int], None]) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk
        advance(len(chunk))
