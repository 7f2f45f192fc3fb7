"""What the `drivers` service does on the machines, before and after its manifests are applied."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event, Lock

from pai_formats.gpus import SHARES_FILE, write_shares
from pai_formats.problems import PaiError, Problem
from pai_management.bundle import (
    ROCM_PLUGIN,
    Bundle,
    BundleRequest,
    build_bundle,
    ensure_files,
    ensure_images,
)
from pai_management.config.model import GpuVendor, Machine
from pai_management.gpus import GpuFacts, ensure_driver, read_gpu_facts, share_problems
from pai_management.machine_paths import NVIDIA_TOOLKIT
from pai_management.progress import Progress
from pai_management.remote import for_each
from pai_management.services.access import Cluster
from pai_management.services.api import NODE
from pai_management.services.gpu_proof import Proof

PLUGIN_LABEL = "pai/device-plugin"
"""Names the vendor whose device plugin a node gets."""


@dataclass
class _GpuMachine:
    machine: Machine
    vendor: GpuVendor
    facts: GpuFacts
    is_served: bool
    """By a device plugin of this service, and not by one of the admin's."""
    problems: list[Problem] = field(default_factory=list)


class Drivers:
    """Only workers whose machine type has cards are ever contacted."""

    def __init__(self, cluster: Cluster, bundle_file: Path | None, progress: Progress) -> None:
        """Reads the machines, and refuses agents that their cards do not bear out."""
        self._cluster, self._bundle_file, self._progress = cluster, bundle_file, progress
        self._config = cluster.config
        nodes = (node["metadata"] for node in cluster.api.find(NODE))
        self._labels = {node["name"]: node["labels"].get(PLUGIN_LABEL) for node in nodes}
        self._unreachable: set[str] = set()
        self._bundles: dict[tuple[str, GpuVendor], Bundle] = {}
        self._building = Lock()
        declared = [
            m for m in self._config.machines if m.gpu_vendor and m.node_name in self._labels
        ]
        self._machines = [found for found in for_each(declared, self._read) if found]

    def prepare(self) -> None:
        """One machine's trouble stops no other: `prove` tells of it in the end."""
        for_each(self._machines, self._prepare)
        wanted = {m.machine.node_name: m.vendor for m in self._machines if m.is_served}
        for node in self._labels.keys() - self._unreachable:
            if wanted.get(node) != self._labels[node]:
                self._cluster.api.label(NODE, node, {PLUGIN_LABEL: wanted.get(node)})

    def prove(self, images: Mapping[str, str], abandoned: Event) -> None:
        def prove_one(found: _GpuMachine) -> None:
            proof = Proof(self._cluster.api, found.machine.node_name, self._progress, abandoned)
            if found.problems:
                raise PaiError(*found.problems)
            if found.is_served and found.vendor == "nvidia":
                shares = self._config.gpu_shares(found.machine)
                proof.of_nvidia_cards(shares, images["device-plugin"])
            elif found.is_served:
                proof.of_amd_cards()

        for_each(self._machines, prove_one)

    def _read(self, machine: Machine) -> _GpuMachine | None:
        name, vendor = machine.node_name, machine.gpu_vendor
        assert vendor
        try:
            facts = read_gpu_facts(self._cluster.fleet[machine.login])
        except PaiError as error:
            self._unreachable.add(name)
            cause = "Its GPUs could not be looked at, so they stay as they were."
            fix = "Run `paictl service refresh -p DIR -n drivers` when the machine is back."
            self._progress.warn(Problem(cause, fix, name, str(error)))
            return None
        if not facts.has_cards_of(vendor):
            cause = f"Its machine type has {vendor.upper()} cards, but none was found on it."
            fix = "Check the machine, or correct its machine-sku."
            self._progress.warn(Problem(cause, fix, name, facts.report.complaint))
            return None

        # AMD's plugin looks the same whoever runs it.
        has_other = f"{vendor}-plugin" in facts.traits and self._labels[name] != "amd"
        is_served = self._config.services.drivers.runs_plugin and not has_other
        shares = self._config.gpu_shares(machine)
        if not is_served and any(share.visible_gpus for share in shares):
            cause = "Only paictl's device plugin can give an agent its `visible-gpus`."
            fix = "Remove the other plugin from this machine, and `drivers.device-plugin: false`."
            raise PaiError(Problem(cause, fix, name))
        if has_other:
            self._progress.note(f"{name} keeps the device plugin that it has.")
        if problems := list(share_problems(facts.report, shares, name)):
            raise PaiError(*problems)
        return _GpuMachine(machine, vendor, facts, is_served)

    def _prepare(self, found: _GpuMachine) -> None:
        # A machine that waits for a reboot gets everything else now, and then needs no second run.
        steps: tuple[Callable[[_GpuMachine], None], ...] = (self._equip, self._drive)
        for step in steps:
            try:
                step(found)
            except PaiError as error:
                found.problems += error.problems

    def _equip(self, found: _GpuMachine) -> None:
        if not found.is_served:
            return
        connection = self._cluster.fleet[found.machine.login]
        if found.vendor == "amd":
            ensure_images(connection, [self._bundle(found).images[ROCM_PLUGIN]], self._progress)
            return
        shares = write_shares(self._config.gpu_shares(found.machine))
        if shares != found.facts.shares_text:
            connection.put(SHARES_FILE, shares.encode(), 0o644)
        if found.facts.takes_bundled_toolkit:
            files = self._bundle(found).files
            toolkit = [file for file in files if file.destination.startswith(NVIDIA_TOOLKIT)]
            ensure_files(connection, toolkit, self._progress)

    def _drive(self, found: _GpuMachine) -> None:
        machine, settings = found.machine, self._config.services.drivers
        if found.vendor == "nvidia":
            settings = replace(settings, installs=settings.installs and machine.takes_drivers)
            ensure_driver(self._cluster.fleet[machine.login], found.facts, settings, self._progress)
        elif "kfd" not in found.facts.traits:
            cause = "The kernel's amdgpu driver has not taken its cards: there is no /dev/kfd."
            fix = (
                "Install firmware-amd-graphics (Debian), linux-modules-extra (Ubuntu) or AMD's "
                "amdgpu-dkms there, and reboot."
            )
            raise PaiError(Problem(cause, fix, machine.node_name))

    def _bundle(self, found: _GpuMachine) -> Bundle:
        """The vendor's server is asked only once a machine turns out to need something from it."""
        key = found.machine.hardware.architecture, found.vendor
        with self._building:
            if key not in self._bundles:
                request = BundleRequest.of(self._config, key[0])
                request = replace(request, gpu_vendors=frozenset({found.vendor}))
                self._bundles[key] = build_bundle(request, self._progress, file=self._bundle_file)
        if omissions := self._bundles[key].omissions:
            raise PaiError(*omissions)
        return self._bundles[key]
