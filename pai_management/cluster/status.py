"""How each machine is doing, and for each that is not well, why."""

from collections.abc import Iterator
from dataclasses import dataclass

from pai_formats.problems import Problem
from pai_management.cluster.managed_files import BALANCER_UNIT, UNITS
from pai_management.cluster.preflight.masters import check_quorum
from pai_management.cluster.steps.readiness import node_problems
from pai_management.cluster.survey import Survey
from pai_management.cluster.target import has_joined
from pai_management.config.model import Machine


@dataclass(frozen=True)
class MachineStatus:
    name: str
    address: str
    roles: tuple[str, ...]
    state: str
    version: str
    problems: tuple[Problem, ...]


def machine_statuses(survey: Survey) -> Iterator[MachineStatus]:
    for machine in survey.config.machines:
        node = (survey.nodes or {}).get(machine.node_name)
        state, problems = _diagnose(survey, machine)
        yield MachineStatus(
            name=machine.node_name,
            address=machine.address,
            roles=machine.roles,
            state=state,
            version=node.version if node else "",
            problems=tuple(problems),
        )


def _diagnose(survey: Survey, machine: Machine) -> tuple[str, list[Problem]]:
    name, bootup = machine.node_name, f"`paictl cluster k8s-bootup -p {survey.config.folder}`"
    if machine in survey.unreachable:
        return "Unreachable", list(survey.unreachable[machine])
    facts = survey.facts[machine]
    if not has_joined(facts):
        return "NotJoined", [Problem("It is not part of the cluster yet.", f"Run {bootup}.", name)]
    units = (*UNITS, BALANCER_UNIT) if survey.config.needs_balancer else UNITS
    if stopped := [unit for unit in units if unit not in facts.active_units]:
        fix = f"See why with `journalctl -u {stopped[-1]}` on it, and start it with {bootup}."
        return "NotReady", [Problem(f"Not running: {', '.join(stopped)}.", fix, name)]
    if survey.nodes is None:
        fix = "If it has just started, wait a minute. Otherwise read /var/log/pods/kube-system_*."
        silent = Problem("The API server does not answer.", fix, name)
        problems = list(check_quorum(survey)) if machine == survey.master else []
        return "Unknown", problems or ([silent] if machine.is_control_plane else [])
    problems = node_problems([name], survey.nodes) or list(_etcd_problems(survey, machine, bootup))
    return "NotReady" if problems else "Ready", problems


def _etcd_problems(survey: Survey, machine: Machine, bootup: str) -> Iterator[Problem]:
    if not machine.is_control_plane or survey.etcd_members is None:
        return
    name, member = machine.node_name, survey.etcd_member(machine)
    if member is None or machine not in survey.control_planes:
        yield Problem("It is not one of the masters yet.", f"Run {bootup}.", name)
    elif not member.is_healthy:
        fix = (
            "Read /var/log/pods/kube-system_etcd-* on it. "
            f"If its data is damaged, run `paictl machine etcd-fix {name}`."
        )
        yield Problem("Its member of etcd does not answer.", fix, name)
