"""Which machines the admin means."""

from collections.abc import Iterable, Sequence

from pai_formats.documents import nearest
from pai_formats.problems import PaiError, Problem
from pai_management.config import Configuration, Machine
from pai_management.config.addresses import expand_hosts


def find_machines(config: Configuration, typed: Iterable[str]) -> list[Machine]:
    return pick(config.machines, expand(typed))


def expand(typed: Iterable[str]) -> list[str]:
    """Names, addresses and ranges, apart or with commas between them."""
    hosts: list[str] = []
    for word in (word.strip() for text in typed for word in text.strip(", ").split(",")):
        try:
            hosts += expand_hosts(word.lower())
        except ValueError as error:
            cause, fix = error.args
            raise PaiError(Problem(cause[0].upper() + cause[1:], fix, f"`{word[:60]}`")) from None
    return list(dict.fromkeys(hosts))


def pick(machines: Sequence[Machine], names: Iterable[str]) -> list[Machine]:
    found = {name: called(name, machines) for name in names}
    if unknown := [name for name, machine in found.items() if not machine]:
        raise PaiError(*(_unknown(name, machines) for name in unknown[:10]))
    return list(dict.fromkeys(filter(None, found.values())))


def called(name: str, machines: Sequence[Machine]) -> Machine | None:
    """Machines behind forwarded ports share an SSH host, which then names none of them."""
    found = [machine for machine in machines if name in _own_names(machine)]
    found = found or [machine for machine in machines if name == machine.login.host.lower()]
    return found[0] if len(found) == 1 else None


def node_names(machines: Iterable[Machine]) -> list[str]:
    return [machine.node_name for machine in machines]


def in_words(machines: Iterable[Machine]) -> str:
    names = node_names(machines)
    return ", ".join(names) if len(names) < 6 else f"{len(names)} machines"


def _own_names(machine: Machine) -> tuple[str, ...]:
    return machine.node_name, machine.hostname, machine.address


def _unknown(name: str, machines: Sequence[Machine]) -> Problem:
    guess = nearest(name, [known for machine in machines for known in _own_names(machine)])
    fix = "`paictl machine list` shows the machines."
    return Problem(
        f"No machine of this cluster is called `{name}`.",
        f"Did you mean `{guess}`? {fix}" if guess else fix,
    )
