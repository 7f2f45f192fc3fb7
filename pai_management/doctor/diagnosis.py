"""From observations to root causes."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pai_management.cluster.survey import count_machines
from pai_management.config import Configuration
from pai_management.doctor.checks import (
    certificates,
    control_plane,
    disks,
    dns,
    drift,
    gpus,
    links,
    machines,
    network,
    nodes,
    services,
    units,
)
from pai_management.doctor.findings import Finding, root_causes
from pai_management.doctor.reading.observations import Observations, observe
from pai_management.progress import Progress
from pai_management.remote import Fleet

# From the ground up: a finding can explain only those that come after it.
CHECKS = (
    machines.check_reachability,
    machines.check_membership,
    machines.check_clocks,
    disks.check_disks,
    machines.check_fitness,
    certificates.check_certificates,
    drift.check_programs,
    drift.check_files,
    units.check_units,
    drift.check_images,
    network.check_settings,
    links.check_links,
    control_plane.check_control_plane,
    control_plane.check_members,
    nodes.check_nodes,
    nodes.check_proxies,
    dns.check_dns,
    gpus.check_drivers,
    services.check_services,
    gpus.check_offers,
    services.check_results,
    dns.check_upstream,
    drift.check_plan,
    machines.check_readings,
)


@dataclass(frozen=True)
class Diagnosis:
    findings: Sequence[Finding]
    unchecked: Sequence[str] = ()

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.is_warning]

    def as_data(self) -> dict[str, object]:
        findings = [finding.as_data() for finding in self.findings]
        return {"format": 1, "findings": findings, "unchecked": list(self.unchecked)}


def diagnose(config: Configuration, fleet: Fleet, progress: Progress) -> Diagnosis:
    with progress.step(f"Examine {count_machines(len(config.machines))}"):
        return judge(observe(config, fleet))


def judge(seen: Observations) -> Diagnosis:
    def with_folder(text: str) -> str:
        return text.replace("-p DIR", f"-p {shlex.quote(str(seen.config.folder))}")

    roots = root_causes(finding for check in CHECKS for finding in check(seen))
    return Diagnosis(
        [replace(root, fix=with_folder(root.fix)) for root in roots],
        [with_folder(gap) for gap in _unchecked(seen)],
    )


def _unchecked(seen: Observations) -> Iterator[str]:
    if seen.objects is None:
        yield "Nodes, DNS, services and backups: Kubernetes could not be asked."
    if obstacle := drift.obstacle(seen):
        yield f"paictl's programs and settings on the machines: {obstacle}."
