"""Ways into a running lab. None needs root."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address

from pai_formats.problems import PaiError, Problem
from pai_management.lab import forwarder
from pai_management.lab.container import is_running
from pai_management.lab.model import (
    HOST_LINK,
    KNOWN_HOSTS,
    RANGES,
    SSH_KEY,
    USER,
    LabMachine,
    current_lab,
    require_lab,
)
from pai_management.lab.programs import Process, processes


def ssh_command(
    machine: LabMachine, command: Sequence[str] = (), *, root: bool = False, terminal: bool = False
) -> list[str]:
    """Arguments for OpenSSH's client that use nothing in ~/.ssh."""
    require_lab()
    if not is_running(machine):
        fix = f"Start it with `paictl lab restart {machine.name}`."
        raise PaiError(Problem("It is stopped.", fix, where=machine.name))
    if not os.access(SSH_KEY, os.R_OK):
        raise PaiError(Problem("Another user started this lab.", "Run this as them, or as root."))
    options = (
        f"UserKnownHostsFile={KNOWN_HOSTS}",
        "StrictHostKeyChecking=yes",
        "IdentitiesOnly=yes",
        "ConnectTimeout=10",
        "LogLevel=error",
        f"RequestTTY={'yes' if terminal else 'no'}",
    )
    login = ("-F", "none", "-i", str(SSH_KEY), "-l", "root" if root else USER)
    return ["ssh", *login, *(f"-o{option}" for option in options), "--", machine.address, *command]


def expose(machine: LabMachine, port: int, preferred_port: int = 9286) -> int:
    """A port of 127.0.0.1 that leads to the machine's port until `lab down`."""
    require_lab()
    known = exposed_ports().get((machine.address, port))
    return known or forwarder.start_forwarder(machine.address, port, preferred_port, HOST_LINK)


def exposed_ports() -> dict[tuple[str, int], int]:
    """The local port for each machine's address and port."""
    found = (process.arguments[4:7] for process in processes() if is_forwarder(process))
    return {(address, int(port)): int(local_port) for address, port, local_port in found}


def is_forwarder(process: Process) -> bool:
    match process.arguments:
        case (_, "-I", _, forwarder.MARK, _, _, _, link):
            return link == HOST_LINK
    return False


def refuse_stale_lab(addresses: Iterable[str]) -> None:
    """Call it before connecting to the machines of a cluster whose id is `lab`.

    With the lab down, its addresses lead out of the default route, to a stranger's machines.
    """
    lab = current_lab()
    gone = [network for network in RANGES if not lab or network != lab.network]
    for address in addresses:
        with suppress(ValueError):  # A host name is never the lab's.
            if any(IPv4Address(address) in network for network in gone):
                cause = f"{address} is a machine of a lab that is down, so paictl did not connect."
                fix = "Run `paictl lab up`, and generate the configuration from its quick-start."
                raise PaiError(Problem(cause, fix))
