"""Taking a master, dead or alive, out of etcd, without losing the quorum."""

from collections.abc import Sequence
from dataclasses import replace

from pai_formats.problems import PaiError, Problem
from pai_management.cluster import etcd
from pai_management.config.model import Configuration, Machine
from pai_management.progress import Progress
from pai_management.remote import Connection, Fleet
from pai_management.remote.masters import answering_master


def retire_master(
    config: Configuration, fleet: Fleet, machine: Machine, progress: Progress
) -> None:
    """`config` may still list the machine. Nothing is done on it, nor if it is no member."""
    other = _another_master(config, fleet, machine)
    if member := spare_member(etcd.members(other), machine.address):
        with progress.step(f"Take {machine.node_name} out of etcd"):
            etcd.remove(other, member)


def check_retirement(config: Configuration, fleet: Fleet, machine: Machine) -> None:
    spare_member(etcd.members(_another_master(config, fleet, machine)), machine.address)


def spare_member(members: Sequence[etcd.Member], address: str) -> etcd.Member | None:
    """The one at this address. Raises if the others could not go on without it."""
    leaving = next((member for member in members if member.address == address), None)
    rest = [member for member in members if member is not leaving]
    if leaving and not etcd.has_quorum(rest):
        dead = ", ".join(member.name for member in rest if not member.is_healthy)
        cause = f"Without it, etcd would lose its quorum, because {dead} does not answer."
        fix = "Deal with the dead master first: `paictl machine etcd-fix` replaces it."
        raise PaiError(Problem(cause, fix, leaving.name))
    return leaving


def _another_master(config: Configuration, fleet: Fleet, machine: Machine) -> Connection:
    rest = replace(
        config, machines=tuple(m for m in config.masters if m.address != machine.address)
    )
    if not rest.masters:
        fix = "Add another master first, or end the cluster with `paictl cluster k8s-clean`."
        raise PaiError(Problem("It is the only master.", fix, machine.node_name))
    return fleet[answering_master(rest, fleet).login]
