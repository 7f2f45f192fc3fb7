"""Every reason why bootup would fail, found before anything is changed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pai_formats.problems import PaiError, Problem
from pai_management.cluster.preflight import fleet, gpus, history, network, releases, system
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.preflight.masters import check_masters
from pai_management.cluster.survey import Survey
from pai_management.progress import Progress

_MACHINE_CHECKS = (
    system.check_operating_system,
    system.check_architecture,
    system.check_programs,
    system.check_size,
    system.check_description,
    system.check_disk,
    system.check_hostname,
    gpus.check_gpus,
    network.check_address,
    network.check_ranges,
    network.check_ports,
    network.check_firewall,
    history.check_leftovers,
    history.check_fixed_settings,
    history.check_authority,
)
_FLEET_CHECKS = (
    fleet.check_identities,
    fleet.check_clocks,
    fleet.check_upstream_dns,
    releases.check_releases,
    check_masters,
)


def run_preflight(survey: Survey, progress: Progress, *, skip_unreachable: bool = False) -> None:
    raise_or_warn((*fleet.check_absences(survey, skip_unreachable), *findings(survey)), progress)


def raise_or_warn(found: Iterable[Problem], progress: Progress) -> None:
    problems = []
    for finding in found:
        if isinstance(finding, Caution):
            progress.warn(finding)
        else:
            problems.append(finding)
    if problems:
        raise PaiError(*problems)


def findings(survey: Survey) -> Iterator[Problem]:
    for machine, facts in survey.facts.items():
        for check in _MACHINE_CHECKS:
            for found in check(survey, machine, facts):
                yield replace(found, where=f"{machine.node_name} ({machine.address})")
    for fleet_check in _FLEET_CHECKS:
        yield from fleet_check(survey)
