"""From the hosts or entries that the admin gives to whole entries for the list of machines."""

from collections.abc import Sequence
from dataclasses import replace

from pai_formats.documents import nearest
from pai_formats.problems import PaiError, Problem
from pai_management.cluster.generate import describe_machine
from pai_management.cluster.read_facts import read_facts
from pai_management.cluster.survey import count_machines
from pai_management.config import Configuration, Hardware, Login, Machine, SeenMachine, checks
from pai_management.config.addresses import node_name_for
from pai_management.config.generating import machine_types
from pai_management.config.loading import machine_defaults
from pai_management.config.machine_file import UNDECLARED
from pai_management.machines.naming import called
from pai_management.progress import Progress
from pai_management.remote import connect_all, for_each


def identify(
    config: Configuration,
    given: Sequence[Login | Machine],
    progress: Progress,
    *,
    type_name: str | None = None,
    as_master: bool = False,
) -> list[Machine]:
    """One that is listed already comes back as it is listed. The others are read over SSH."""
    known = list(machine_defaults(config.folder).types.values())
    chosen = _type_called(type_name, known) if type_name else None
    listed = {each: machine for each in given if (machine := _listed(each, config))}
    strangers = [each for each in given if each not in listed]
    seen = _read([each if isinstance(each, Login) else each.login for each in strangers], progress)
    for each, found, measured in zip(strangers, seen, machine_types(seen, known), strict=True):
        machine = each if isinstance(each, Machine) else _entry(found, as_master)
        if machine.hardware == UNDECLARED:
            machine = replace(machine, hardware=chosen or measured)
        listed[each] = _listed(machine, config) or machine
    for each, machine in listed.items():
        is_to_be_master = each.is_control_plane if isinstance(each, Machine) else as_master
        if is_to_be_master and not machine.is_control_plane:
            fix = "Give it `k8s-role: master` there, and run `paictl cluster k8s-bootup`."
            cause = f"{machine.node_name} is listed already, and not as a master."
            raise PaiError(Problem(cause, fix, machine.login.origin))
    return list(dict.fromkeys(listed[each] for each in given))


def _listed(given: Login | Machine, config: Configuration) -> Machine | None:
    if isinstance(given, Login):
        machine = called(given.host, config.machines)
        is_other_port = machine and given.port and given.port != (machine.login.port or 22)
        return None if is_other_port else machine
    same = (m for m in config.machines if m.address == given.address)
    return next((machine for machine in same if machine.hostname == given.hostname), None)


def _read(logins: Sequence[Login], progress: Progress) -> list[SeenMachine]:
    if not logins:
        return []
    if problems := checks.missing_key_files(logins):
        raise PaiError(*problems)
    with connect_all(logins) as fleet, progress.step(f"Read {count_machines(len(logins))}"):

        def look(login: Login) -> SeenMachine:
            return describe_machine(login, read_facts(fleet[login]), fleet[login].peer_address)

        return for_each(logins, look)


def _entry(seen: SeenMachine, as_master: bool) -> Machine:
    return Machine(
        hostname=seen.hostname.lower(),
        node_name=node_name_for(seen.hostname),
        address=seen.address,
        login=seen.login,
        hardware=UNDECLARED,
        is_control_plane=as_master,
        is_platform_master=False,
        takes_jobs=not as_master,
    )


def _type_called(name: str, known: Sequence[Hardware]) -> Hardware:
    for hardware in known:
        if hardware.name.lower() == name.strip().lower():
            return hardware
    guess = nearest(name, [hardware.name for hardware in known])
    fix = f"Did you mean `{guess}`?" if guess else "Leave it out, and the machine is measured."
    raise PaiError(Problem(f"There is no machine type `{name}` under `machine-sku`.", fix))
