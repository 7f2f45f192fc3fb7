"""Every machine's facts, read in parallel. One bad machine does not hide the others' faults."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from pai_formats.problems import PaiError, Problem
from pai_management.cluster import etcd
from pai_management.cluster.facts import Facts, has_control_plane
from pai_management.cluster.nodes import Node
from pai_management.cluster.read_facts import read_facts
from pai_management.config.model import Configuration, Machine
from pai_management.remote import Fleet, for_each


@dataclass(frozen=True)
class Survey:
    config: Configuration
    facts: Mapping[Machine, Facts]
    unreachable: Mapping[Machine, tuple[Problem, ...]]
    etcd_members: tuple[etcd.Member, ...] | None = None
    """None if no master could tell. The etcd of a lone master is not asked."""

    @cached_property
    def control_planes(self) -> tuple[Machine, ...]:
        """The masters that answered, and have a control plane."""
        answered = (master for master in self.config.masters if master in self.facts)
        return tuple(master for master in answered if has_control_plane(self.facts[master]))

    @cached_property
    def master(self) -> Machine:
        """The one to work through: the first that is as well off as any."""

        def troubles(master: Machine) -> tuple[bool, ...]:
            facts, member = self.facts.get(master), self.etcd_member(master)
            return (
                master not in self.control_planes,
                not (member and member.is_healthy),
                facts is None,
                facts is None or facts.nodes is None,
            )

        return min(self.config.masters, key=troubles)

    @property
    def nodes(self) -> Mapping[str, Node] | None:
        master = self.facts.get(self.master)
        return master.nodes if master else None

    @property
    def problems(self) -> list[Problem]:
        return [problem for problems in self.unreachable.values() for problem in problems]

    def etcd_member(self, machine: Machine) -> etcd.Member | None:
        return next((m for m in self.etcd_members or () if m.address == machine.address), None)


def take_survey(config: Configuration, fleet: Fleet) -> Survey:
    def look(machine: Machine) -> Facts | PaiError:
        try:
            return read_facts(
                fleet[machine.login],
                with_nodes=machine.is_control_plane,
                etcd_data_path=config.kubernetes.etcd_data_path,
            )
        except PaiError as error:
            return error

    results = list(zip(config.machines, for_each(config.machines, look), strict=True))
    survey = Survey(
        config,
        facts={machine: seen for machine, seen in results if isinstance(seen, Facts)},
        unreachable={m: seen.problems for m, seen in results if isinstance(seen, PaiError)},
    )
    return replace(survey, etcd_members=_ask_etcd(survey, fleet))


def count_machines(count: int) -> str:
    return f"{count} {'machine' if count == 1 else 'machines'}"


def _ask_etcd(survey: Survey, fleet: Fleet) -> tuple[etcd.Member, ...] | None:
    for master in survey.control_planes:
        membership = survey.facts[master].membership
        if len(survey.config.masters) > 1 or (membership and len(membership.masters) > 1):
            with suppress(PaiError):
                return tuple(etcd.members(fleet[master.login]))
    return None
