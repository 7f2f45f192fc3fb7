"""Every machine's facts, read in parallel. One bad machine does not hide the others' faults."""

from collections.abc import Mapping
from dataclasses import dataclass

from pai_formats.problems import PaiError, Problem
from pai_management.cluster.facts import Facts
from pai_management.cluster.nodes import Node
from pai_management.cluster.read_facts import read_facts
from pai_management.config.model import Configuration, Machine
from pai_management.remote import Fleet, for_each


@dataclass(frozen=True)
class Survey:
    config: Configuration
    facts: Mapping[Machine, Facts]
    unreachable: Mapping[Machine, tuple[Problem, ...]]

    @property
    def nodes(self) -> Mapping[str, Node] | None:
        master = self.facts.get(self.config.master)
        return master.nodes if master else None

    @property
    def problems(self) -> list[Problem]:
        return [problem for problems in self.unreachable.values() for problem in problems]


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
    return Survey(
        config,
        facts={machine: seen for machine, seen in results if isinstance(seen, Facts)},
        unreachable={m: seen.problems for m, seen in results if isinstance(seen, PaiError)},
    )


def count_machines(count: int) -> str:
    return f"{count} {'machine' if count == 1 else 'machines'}"
