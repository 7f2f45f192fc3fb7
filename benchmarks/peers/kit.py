"""What the shell script and the playbook install: paictl's bundle, and the files that it writes.

It is laid out before the clock starts.
"""

import io
import json
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from benchmarks.peers import FOLDER
from pai_management.bundle import HostFile, Image
from pai_management.bundle.oci import MANIFEST_TYPE, descriptor
from pai_management.cluster import kubeadm
from pai_management.cluster.bootup import Plan
from pai_management.cluster.changes import SendImages, WriteFile
from pai_management.cluster.steps.dns import InstallDns
from pai_management.cluster.steps.proof import ProveNetwork
from pai_management.machine_paths import SETTINGS
from pai_management.remote import Connection


def write_kit(kit: Path, plan: Plan, master: Connection) -> None:
    """`plan` is one for bare machines, and `master` has kubeadm."""
    kit.mkdir()
    _pack_programs(kit / "programs.tar.gz", plan.target.master.bundle.files)
    for host, changes in plan.on_machines.items():
        folder = kit / host.machine.address
        files = [change for change in changes if isinstance(change, WriteFile)]
        for file in files + _masters_files(plan, master) * host.machine.is_control_plane:
            path = folder / "files" / file.path.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(file.content)
        [sending] = (change for change in changes if isinstance(change, SendImages))
        _pack_images(folder / "images.tar", sending.images)
    shutil.copy(FOLDER / "bootup.yaml", kit)


def _masters_files(plan: Plan, master: Connection) -> list[WriteFile]:
    [dns] = (change for change in plan.on_cluster if isinstance(change, InstallDns))
    contents = {
        "kubeadm.yaml": yaml.safe_dump_all(kubeadm.init_configuration(plan.target)),
        "coredns.yaml": yaml.safe_dump_all(dns.manifests(master)),
        "proof.yaml": yaml.safe_dump(ProveNetwork(plan.target).daemon_set()),
        "finish.sh": (FOLDER / "finish.sh").read_text(),
    }
    return [WriteFile(f"{SETTINGS}/{name}", content) for name, content in contents.items()]


def _pack_programs(path: Path, files: Sequence[HostFile]) -> None:
    with tarfile.open(path, "w:gz", compresslevel=2) as archive:
        for file in files:
            _add(archive, file.destination.lstrip("/"), file.blob.path.read_bytes(), file.mode)


def _pack_images(path: Path, images: Sequence[Image]) -> None:
    manifests = [
        descriptor(MANIFEST_TYPE, image.manifest)
        | {"annotations": {"io.containerd.image.name": image.reference}}
        for image in images
    ]
    with tarfile.open(path, "w") as archive:
        _add(archive, "oci-layout", b'{"imageLayoutVersion":"1.0.0"}')
        _add(
            archive, "index.json", json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
        )
        for blob in {blob for image in images for blob in image.blobs}:
            _add(archive, f"blobs/sha256/{blob.sha256}", blob.path.read_bytes())


def _add(archive: tarfile.TarFile, name: str, content: bytes, mode: int = 0o644) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(content), mode
    archive.addfile(entry, io.BytesIO(content))
