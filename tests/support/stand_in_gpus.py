"""Two NVIDIA cards for machines that have none, and a repository with a toolkit for them."""

import hashlib
import json
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pai_formats.gpus import SHARES_FILE, read_slots
from pai_management.machine_paths import NVIDIA_TOOLKIT
from pai_platform.device_plugin.cdi import SPEC_FILE
from pai_platform.device_plugin.inspection import SEEN_FILE
from tests.support.admin import Admin, eventually
from tests.support.file_server import serving
from tests.support.lab import run_on
from tests.support.services import copy_of, editing

PROGRAMS = Path(__file__).parent / "stand_in_nvidia"
FOLDER = "/etc/stand-in-gpus"
UUIDS = ("GPU-0a0a0a0a-1111-4111-8111-00000000000a", "GPU-1b1b1b1b-2222-4222-8222-00000000001b")
BUS_IDS = ("00000000:3B:00.0", "00000000:AF:00.0")
SERIALS = ("0323118004510", "1321622016344")
# A lab machine may make no device of its own, so harmless ones take the cards' places.
DEVICES = {"nvidia0": "/dev/zero", "nvidia1": "/dev/full", "nvidiactl": "/dev/null"}


def cards_file(*states):
    """Each card is `fine`, `stuck` or `lost`."""
    return "".join(
        f"{state} {index} {UUIDS[index]} {BUS_IDS[index]} {SERIALS[index]} Tesla T4\n"
        for index, state in enumerate(states)
    )


def build_deb(folder, name, version, files=None, **fields):
    """Returns its paragraph for a `Packages` file. `files` has programs' texts by path."""
    control = {"Package": name, "Architecture": "all", "Version": version, **fields}
    control |= {"Maintainer": "The tests", "Description": "A stand-in."}
    text = "".join(f"{key}: {value}\n" for key, value in control.items())
    folder.mkdir(parents=True, exist_ok=True)
    deb = folder / f"{name}_{version}.deb"
    with tempfile.TemporaryDirectory() as root:
        for path, content in {"DEBIAN/control": text, **(files or {})}.items():
            Path(root, path).parent.mkdir(parents=True, exist_ok=True)
            Path(root, path).write_text(content)
            Path(root, path).chmod(0o755)
        subprocess.run(["dpkg-deb", "-Zgzip", "-b", root, deb], check=True, capture_output=True)
    digest = hashlib.sha256(deb.read_bytes()).hexdigest()
    return f"{text}Filename: ./{deb.name}\nSize: {deb.stat().st_size}\nSHA256: {digest}\n\n"


def publish_toolkit(root, versions=("1.20.0-1",), architecture="amd64"):
    """Laid out as NVIDIA's repository is."""
    folder = root / "stable/deb" / architecture
    programs = ("nvidia-ctk", "nvidia-cdi-hook")
    files = {f"usr/bin/{name}": (PROGRAMS / name).read_text() for name in programs}
    entries = [build_deb(folder, "nvidia-container-toolkit-base", v, files) for v in versions]
    entries.append(build_deb(folder, "nvidia-container-toolkit", "2.0.0-1"))
    (folder / "Packages").write_text("".join(entries))


@dataclass(frozen=True)
class GpuMachine:
    """A lab worker with the two cards, and an admin whose configuration says so."""

    admin: Admin
    machine: object

    def run(self, script, **options):
        return run_on(self.machine, script, **options).stdout

    def set_cards(self, *states):
        self.run(f"cat >{FOLDER}/new; mv {FOLDER}/new {FOLDER}/cards", stdin=cards_file(*states))

    def set_utilization(self, card, percent):
        self.run(f"echo {percent} >{FOLDER}/utilization{card}")

    def set_agents(self, **cards):
        """Each agent gets a pool of the same name."""
        with editing(self.admin.folder / "services-configuration.yaml") as sections:
            sections["pools"] = {name: {} for name in cards}
            sections["agents"] = {
                name: {"machine": self.machine.name, "pool": name, "visible-gpus": visible}
                for name, visible in cards.items()
            }

    @property
    def node(self):
        return self.admin.get("node", self.machine.name)

    @property
    def slots(self):
        return read_slots(self.node["metadata"]["annotations"])

    def allocatable(self, resource):
        return int(self.node["status"]["allocatable"].get(resource, 0))


@contextmanager
def gpu_machine(admin, lab, folder, services=("drivers",)):
    """The last worker gets a driver but no toolkit. The services are put back afterwards."""
    gpus = GpuMachine(copy_of(admin, folder), lab.machines[-1])
    name = gpus.machine.name
    publish_toolkit(folder / "nvidia", architecture=admin.config.machines[-1].hardware.architecture)
    with editing(gpus.admin.folder / "cluster-configuration.yaml") as file:
        [entry] = [entry for entry in file["machine-list"] if entry["hostname"] == name]
        usual = file["machine-sku"][entry["machine-type"]]
        file["machine-sku"]["two-cards"] = usual | {"gpu": {"type": "Tesla-T4", "count": 2}}
        entry["machine-type"] = "two-cards"
    try:
        gpus.run(
            f"mkdir -p {FOLDER}; echo 580.95.05 >{FOLDER}/version\n"
            "cat >/usr/bin/nvidia-smi; chmod 755 /usr/bin/nvidia-smi\n"
            + "".join(f"touch /dev/{n}; mount --bind {d} /dev/{n}\n" for n, d in DEVICES.items()),
            stdin=(PROGRAMS / "nvidia-smi").read_text(),
        )
        gpus.set_cards("fine", "fine")
        with serving(folder / "nvidia") as repository:
            with editing(gpus.admin.folder / "kubernetes-configuration.yaml") as file:
                file["kubernetes"]["nvidia-mirror"] = repository.url
            yield gpus
    finally:
        admin.paictl("service", "start", "-n", *services)
        eventually(lambda: not admin.get("pods", "-n", "pai", "-l", "pai/service=drivers")["items"])
        _take_cards_away(gpus)


def _take_cards_away(gpus):
    gpus.run(
        "".join(f"umount /dev/{name}; rm /dev/{name}\n" for name in DEVICES)
        + f"rm -rf {FOLDER} /usr/bin/nvidia-smi {NVIDIA_TOOLKIT} {SHARES_FILE} {SPEC_FILE} "
        f"{SEEN_FILE}; find /dev/char -lname '../nvidia*' -delete",
        check=False,
    )
    resources = {name: None for name in gpus.node["status"]["capacity"] if "gpu" in name}
    if "nvidia.com/gpu" in gpus.run("cat /var/lib/kubelet/device-plugins/*checkpoint", check=False):
        # kubelet would go on setting it to 0, over the count that other tests patch in.
        gpus.run("rm /var/lib/kubelet/device-plugins/*checkpoint; systemctl restart kubelet")
    else:
        resources.pop("nvidia.com/gpu", None)
    change = json.dumps({"status": {"capacity": resources, "allocatable": resources}})
    gpus.admin.kubectl("patch", "node", gpus.machine.name, "--subresource=status", "-p", change)
